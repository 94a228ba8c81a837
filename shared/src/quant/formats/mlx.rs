//! MLX's affine format: unsigned codes, with a scale and a bias for each group.

use crate::dtype::DType;
use crate::quant::module::{Decodable, Module, Reading, Recognised, Refusal};
use crate::quant::{Bias, Levels, Scaling};

pub fn recognise(module: &Module) -> Option<Recognised> {
    let is_affine = module.has("biases").is_some() || module.has("scales").is_some_and(|scales| !scales.is(DType::U8));
    (module.codes.role() == "weight" && module.codes.is(DType::U32) && is_affine)
        .then(|| module.is("MLX affine", || decode(module)))?
}

fn decode(module: &Module) -> Reading<Decodable> {
    let [scales, biases] = module.need(["scales", "biases"])?;
    let setting = |key| module.config().number(module.name(), key);
    // The shapes give only the product of these two.
    let (Some(bits @ ..=8), Some(length)) = (setting("bits"), setting("group_size")) else {
        return Err(Refusal::Unknown("no config.json gives its bits and group size".to_owned()));
    };
    let shape = module.codes.unpacked(bits as u8)?;
    let ((groups, scale), (_, bias)) = (scales.per_run(&shape, length)?, biases.per_run(&shape, length)?);
    let scaling = Scaling { bias: Some(Bias::Matrix(bias)), ..Scaling::new(groups, scale) };
    Ok(Decodable { recipe: module.codes.codes(&shape, bits as u8, Levels::Unsigned(0)).scaled(scaling), shape })
}
