//! MXFP4: E2M1 codes, and a power of two for every 32.

use super::{Format, declared};
use crate::dtype::DType;
use crate::quant::config::Config;
use crate::quant::module::{Module, Recognised};
use crate::quant::patterns::Syntax;
use crate::quant::rules::Rules;
use crate::quant::stored::{Decodable, Reading, Stored, missing};
use crate::quant::{Codebook, Scaling};

pub const FORMAT: Format = Format {
    codes: &["weight"],
    owns_config: |config| config.has_method(&["mxfp4"]),
    by_tensors,
    rules,
    ..Format::NONE
};

/// The codes that share a scale.
const RUN: u64 = 32;

/// Only experts are quantized, whatever the list leaves out.
fn rules(config: &Config) -> Option<Rules<'_>> {
    let rules = Rules::of_method(config, &["MXFP4"]).all_but(config, &["modules_to_not_convert"], Syntax::Transformers);
    (config["dequantize"] != true).then(|| Rules { expects_codes: Box::new(|_| false), ..rules })
}

fn by_tensors(module: &Module) -> Option<Recognised> {
    let codes = module.codes;
    if let Some(stem) =
        codes.name.strip_suffix("blocks").filter(|stem| stem.ends_with(['_', '.']) && codes.is(DType::U8))
    {
        let reading = in_blocks(codes, module.take_named(stem, "scales"));
        return Some(Recognised::new("MXFP4 (gpt-oss)", stem[..stem.len() - 1].to_owned(), reading));
    }
    if codes.is(DType::U8) && module.role == "weight_packed" && module.has("weight_scale").is_some_and(is_power) {
        return module.is("MXFP4 (compressed-tensors)", beside(module, "weight_scale", Codebook::E2M1));
    }
    // Here I8 is two floats, not an integer.
    let is_deepseek = (codes.is(DType::I8) || codes.is(DType::F4))
        && module.has("scale").is_some_and(|scale| scale.is(DType::F8E8M0));
    is_deepseek.then(|| module.is("MXFP4 (DeepSeek-V4)", beside(module, "scale", Codebook::E2M1)))?
}

/// Whether `scale` may hold powers of two.
pub fn is_power(scale: &Stored) -> bool {
    scale.is(DType::U8) || scale.is(DType::F8E8M0)
}

/// Four-bit codes with these `levels`, whose powers of two are in the neighbour called `role`.
pub fn beside(module: &Module, role: &str, levels: Codebook) -> Reading<Decodable> {
    let [scales] = module.need([role])?;
    declared::check_run_length(module, RUN, decode(module.codes, module.codes.unpacked(4)?, scales, levels))
}

/// gpt-oss gives each block of 16 bytes a dimension of its own.
fn in_blocks(codes: &Stored, scales: Option<&Stored>) -> Reading<Decodable> {
    let scales = scales.ok_or_else(|| missing("scales"))?;
    match &codes.shape[..] {
        [leading @ .., blocks, 16] if matches!(leading.len(), 1 | 2) => {
            decode(codes, [leading, &[blocks * 32]].concat(), scales, Codebook::E2M1)
        }
        _ => Err(codes.wrong_shape("blocks of 16 bytes")),
    }
}

fn decode(codes: &Stored, shape: Vec<u64>, scales: &Stored, levels: Codebook) -> Reading<Decodable> {
    let (groups, scale) = scales.per_run(&shape, RUN)?;
    let scale = scales.values_or_bytes(scale.size, Codebook::E8M0)?;
    Ok(Decodable { recipe: codes.codes(&shape, 4, levels).scaled(Scaling::new(groups, scale)), shape })
}
