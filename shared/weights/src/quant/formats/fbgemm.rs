//! FBGEMM's FP8, which has one scale for each output.

use super::{Format, scaled_bytes};
use crate::quant::module::{Module, Recognised};
use crate::quant::patterns::Syntax;
use crate::quant::rules::Rules;

pub const FORMAT: Format = Format {
    codes: &["weight"],
    owns_config: |config| config.has_method(&["fbgemm_fp8"]),
    by_config,
    rules: |config| {
        Some(Rules::of_method(config, &["FP8"]).all_but(config, &["modules_to_not_convert"], Syntax::Transformers))
    },
    ..Format::NONE
};

/// Llama-4's stacks have their outputs last, although the scales of `down_proj` are stored as a column.
fn by_config(module: &Module) -> Option<Recognised> {
    if !module.is_parameter || module.codes.shape.len() != 3 || !module.codes.dtype.is_fp8() {
        return None;
    }
    module.is("FP8 (channel)", module.need(["scale"]).and_then(|[scale]| scaled_bytes::by_last_axis(module, scale)))
}
