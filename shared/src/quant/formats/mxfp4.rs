//! MXFP4: E2M1 codes, and a power of two for every 32.

use crate::dtype::DType;
use crate::quant::module::{Decodable, Module, Reading, Recognised, Stored, missing};
use crate::quant::{Levels, Recipe, Scaling};

pub fn recognise(module: &Module) -> Option<Recognised> {
    let codes = module.codes;
    let beside = |role| decode(codes, codes.unpacked(4)?, module.need([role])?[0]);
    if let Some(stem) =
        codes.name.strip_suffix("blocks").filter(|stem| stem.ends_with(['_', '.']) && codes.is(DType::U8))
    {
        let reading = in_blocks(codes, module.take_named(&format!("{stem}scales")));
        return Some(Recognised { format: "MXFP4 (gpt-oss)", name: stem[..stem.len() - 1].to_owned(), reading });
    }
    let is_power = |scale: &Stored| scale.is(DType::U8) || scale.is(DType::F8E8M0);
    if codes.is(DType::U8) && codes.role() == "weight_packed" && module.has("weight_scale").is_some_and(is_power) {
        return module.is("MXFP4 (compressed-tensors)", || beside("weight_scale"));
    }
    // Here I8 is two floats, not an integer.
    let is_deepseek = (codes.is(DType::I8) || codes.is(DType::F4))
        && module.has("scale").is_some_and(|scale| scale.is(DType::F8E8M0));
    is_deepseek.then(|| module.is("MXFP4 (DeepSeek-V4)", || beside("scale")))?
}

/// gpt-oss gives each block of 16 bytes a dimension of its own.
fn in_blocks(codes: &Stored, scales: Option<&Stored>) -> Reading<Decodable> {
    let scales = scales.ok_or_else(|| missing("scales"))?;
    match &codes.shape[..] {
        [leading @ .., blocks, 16] if matches!(leading.len(), 1 | 2) => {
            decode(codes, [leading, &[blocks * 32]].concat(), scales)
        }
        _ => Err(codes.wrong_shape("blocks of 16 bytes")),
    }
}

fn decode(codes: &Stored, shape: Vec<u64>, scales: &Stored) -> Reading<Decodable> {
    let (groups, scale) = scales.per_run(&shape, 32)?;
    let scale = if scales.is(DType::U8) { Recipe { levels: Levels::E8M0, ..scale } } else { scale };
    Ok(Decodable { recipe: codes.codes(&shape, 4, Levels::E2M1).scaled(Scaling::new(groups, scale)), shape })
}
