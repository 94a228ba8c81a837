//! The configs that say only FP8 or INT8, as DeepSeek's, Qwen's and GPTQModel's do.

use super::{Format, scaled_bytes};
use crate::quant::config::Config;
use crate::quant::module::{Module, Recognised};
use crate::quant::patterns::Syntax;
use crate::quant::rules::Rules;

pub const FORMAT: Format = Format {
    codes: &["weight"],
    owns_config: |config| config.has_method(&["fp8", "mxfp8", "w8a8_fp8", "w8a8_int8"]),
    by_config,
    rules,
    ..Format::NONE
};

/// Only GPTQModel writes this key.
const SEMANTICS: &str = "weight_scale_semantics";

fn rules(config: &Config) -> Option<Rules<'_>> {
    if !config.has_method(&["fp8", "mxfp8"]) || config["dequantize"] == true {
        return None;
    }
    // DeepSeek-V4's config says FP8 of experts that are MXFP4.
    let rules = Rules::of_method(config, &["FP8", "MXFP4"]);
    // GPTQModel lists no exclusions, as it has each architecture's built in.
    if config.has(SEMANTICS) {
        return Some(rules);
    }
    let keys = ["modules_to_not_convert", "ignored_layers", "ignore", "exclude_modules"];
    let is_static = config["activation_scheme"] == "static";
    Some(Rules {
        expects_input_scale: Box::new(move |_| is_static),
        ..rules.all_but(config, &keys, Syntax::Transformers)
    })
}

fn by_config(module: &Module) -> Option<Recognised> {
    let config = module.config();
    let names_fp8 =
        |format: &str| ["fp8", "float8", "float-quantized", "e4m3", "e5m2"].iter().any(|word| format.contains(word));
    for key in ["fmt", "format"] {
        if let Some(format) = config.text(key).filter(|format| !names_fp8(format)) {
            return module.has_unknown(key, &format);
        }
    }
    match config.text(SEMANTICS)?.as_str() {
        // Here `weight_scale_inv` does what its name says.
        "inverse" => {
            let mut recognised = scaled_bytes::scaled_by(module, "weight_scale_inv")?;
            if let Some(scaling) = recognised.reading.as_mut().ok().and_then(|weight| weight.recipe.scaling.as_mut()) {
                scaling.is_inverse = true;
            }
            Some(recognised)
        }
        other => module.has_unknown(SEMANTICS, other),
    }
}
