//! MLX: codes in 32-bit words, as integers with a scale and a bias for each group, or as small floats.

use super::{Format, declared};
use crate::dtype::DType;
use crate::quant::module::{Module, Recognised};
use crate::quant::stored::{Decodable, Reading, unknown};
use crate::quant::{Bias, Codebook, Recipe, Scaling};

/// Its config has no `quant_method`, and its loader goes by the tensors, so there are no rules to break.
pub const FORMAT: Format = Format { scales: &["biases"], by_tensors, ..Format::NONE };

fn by_tensors(module: &Module) -> Option<Recognised> {
    if module.role != "weight" || !module.codes.is(DType::U32) {
        return None;
    }
    let (config, scales) = (module.config(), module.has("scales"));
    let looks_affine = module.has("biases").is_some() || scales.is_some_and(|scales| !scales.is(DType::U8));
    // A module's own settings replace the general ones, and may leave the usual mode unsaid.
    let own = &config[module.name()];
    let general = config["mode"].as_str().filter(|_| !(own.is_object() && looks_affine));
    match own["mode"].as_str().or(general).or(looks_affine.then_some("affine"))? {
        "affine" => module.is("MLX affine", affine(module)),
        "mxfp4" => module.is("MXFP4 (MLX)", floats(module, (Codebook::E2M1, 4), (Codebook::E8M0, 32))),
        "mxfp8" => module.is("MXFP8 (MLX)", floats(module, (Codebook::E4M3, 8), (Codebook::E8M0, 32))),
        "nvfp4" => module.is("NVFP4 (MLX)", floats(module, (Codebook::E2M1, 4), (Codebook::E4M3, 16))),
        other => module.has_unknown("mode", other),
    }
}

fn affine(module: &Module) -> Reading<Decodable> {
    let [scales, biases] = module.need(["scales", "biases"])?;
    let setting = |key| module.config().number(module.name(), key);
    // The shapes give only the product of these two.
    let (Some(bits @ ..=8), Some(length)) = (setting("bits"), setting("group_size")) else {
        return Err(unknown("no config.json gives its bits and group size"));
    };
    let shape = module.codes.unpacked(bits as u8)?;
    let ((groups, scale), (_, bias)) = (scales.per_run(&shape, length)?, biases.per_run(&shape, length)?);
    let scaling = Scaling { bias: Some(Bias::Matrix(bias)), ..Scaling::new(groups, scale) };
    Ok(Decodable { recipe: module.codes.codes(&shape, bits as u8, Codebook::Unsigned(0)).scaled(scaling), shape })
}

/// Codes of `bits`, with a byte to scale each run of `length`.
fn floats(
    module: &Module,
    (levels, bits): (Codebook, u8),
    (scale_levels, length): (Codebook, u64),
) -> Reading<Decodable> {
    let [scales] = module.need(["scales"])?;
    if !scales.is(DType::U8) {
        return Err(unknown(format!("its scales are {}, where its mode has bytes", scales.dtype_name())));
    }
    let shape = module.codes.unpacked(bits)?;
    let (groups, scale) = declared::check_run_length(module, length, scales.per_run(&shape, length))?;
    let scaling = Scaling::new(groups, Recipe { levels: scale_levels, ..scale });
    Ok(Decodable { recipe: module.codes.codes(&shape, bits, levels).scaled(scaling), shape })
}
