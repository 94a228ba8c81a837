//! AWQ's GEMM form: the transpose is stored, with codes packed along the outputs and interleaved.

use super::gptq::group_count;
use crate::dtype::DType;
use crate::quant::module::{Decodable, Module, Reading, Recognised, Refusal, Stored, misfit};
use crate::quant::{Axis, Field, Groups, Layout, Levels, Recipe, Scaling};

/// The nibble of a word that holds each of its eight outputs.
const NIBBLES: [u32; 8] = [0, 4, 1, 5, 2, 6, 3, 7];

pub fn recognise(module: &Module) -> Option<Recognised> {
    let codes = module.codes;
    if codes.role() != "qweight" || !codes.is(DType::I32) {
        return None;
    }
    // AWQ packs eight outputs into a word, so its scales have eight times as many columns.
    let outputs = codes.shape.last().map(|words| words * 8);
    let has_awq_shapes = module.has("scales").is_some_and(|scales| scales.shape.last().copied() == outputs);
    let is_awq = match module.config().text("quant_method").as_deref() {
        Some("awq") => true,
        Some("gptq") => false,
        _ => has_awq_shapes,
    };
    is_awq.then(|| module.is("AWQ", || decode(module)))?
}

fn decode(module: &Module) -> Reading<Decodable> {
    if let Some(version) = module.config().text("version").filter(|version| !version.ends_with("gemm")) {
        return Err(Refusal::Unknown(format!("it is in AWQ's {version} layout")));
    }
    let [scales, zeros] = module.need(["scales", "qzeros"])?;
    let [columns, words] = module.codes.shape[..] else { return Err(misfit("qweight is not a matrix")) };
    let (rows, (count, length)) = (words * 8, group_count(module, scales, columns, false)?);
    scales.expect_shape(&[count, rows])?;
    zeros.expect_shape(&[count, words])?;
    let unpack = |stored: &Stored, columns| {
        let down = Axis::repeating(32, 8, |output| Field::new(NIBBLES[output as usize] * 4, 4));
        Recipe::new([rows, columns], stored.part(), Layout::new(4, down, Axis::every(words * 32)), Levels::Unsigned(0))
    };
    let scaling = Scaling {
        zero: Some(unpack(zeros, count)),
        ..Scaling::new(Groups::in_rows(length), scales.values([count, rows])?.transposed())
    };
    Ok(Decodable { recipe: unpack(module.codes, columns).scaled(scaling), shape: vec![rows, columns] })
}
