//! NVFP4: E2M1 codes, an E4M3 scale for every 16, and one global scale.

use crate::dtype::DType;
use crate::quant::module::{Decodable, Module, Reading, Recognised, slices};
use crate::quant::{Levels, Scaling};

pub fn recognise(module: &Module) -> Option<Recognised> {
    let is_packed = module.codes.role() == "weight_packed";
    let global = if is_packed { "weight_global_scale" } else { "weight_scale_2" };
    let has_blocks = module.has("weight_scale").is_some_and(|scale| scale.is(DType::F8E4M3));
    let is_nvfp4 =
        (module.codes.is(DType::U8) || module.codes.is(DType::F4)) && (has_blocks || module.has(global).is_some());
    let format = if is_packed { "NVFP4 (compressed-tensors)" } else { "NVFP4 (ModelOpt)" };
    // compressed-tensors stores the reciprocal of the global scale.
    is_nvfp4.then(|| module.is(format, || decode(module, global, is_packed)))?
}

fn decode(module: &Module, global: &str, is_inverse: bool) -> Reading<Decodable> {
    let [blocks, global] = module.need(["weight_scale", global])?;
    let shape = module.codes.unpacked(4)?;
    let (groups, mut blocks) = blocks.per_run(&shape, 16)?;
    // Some exporters label the block scales as plain bytes.
    if blocks.levels == Levels::Unsigned(0) && blocks.layout.bits == 8 {
        blocks.levels = Levels::E4M3;
    }
    let (whole, global) = global.per_slice(blocks.size, slices(&shape))?;
    let scale = blocks.scaled(Scaling { is_inverse, ..Scaling::new(whole, global) });
    Ok(Decodable { recipe: module.codes.codes(&shape, 4, Levels::E2M1).scaled(Scaling::new(groups, scale)), shape })
}
