//! GPTQ: the transpose is stored, with codes packed along the inputs.

use crate::dtype::DType;
use crate::quant::module::{Decodable, Module, Reading, Recognised, Refusal, Stored, misfit};
use crate::quant::{Axis, Groups, Layout, Levels, Recipe, Scaling};

pub fn recognise(module: &Module) -> Option<Recognised> {
    if module.codes.role() != "qweight" || !module.codes.is(DType::I32) {
        return None;
    }
    let is_gptq = matches!(module.config().text("quant_method").as_deref(), None | Some("gptq" | "auto-round"));
    is_gptq.then(|| module.is("GPTQ", || decode(module)))?
}

fn decode(module: &Module) -> Reading<Decodable> {
    let (config, index) = (module.config(), module.take("g_idx"));
    let [scales, zeros] = module.need(["scales", "qzeros"])?;
    // Version 1 stores each zero point less one.
    let offset = match config.text("checkpoint_format").or(config.text("format")).as_deref() {
        None | Some("gptq") => 1,
        Some("gptq_v2") => 0,
        Some(other) => return Err(Refusal::Unknown(format!("its checkpoint_format is {other}"))),
    };
    let (&[words, rows], &[_, zero_words]) = (&module.codes.shape[..], &zeros.shape[..]) else {
        return Err(misfit("qweight and qzeros are not both matrices"));
    };
    let is_possible = |bits: &u64| [2, 3, 4, 8].contains(bits) && (words * 32).is_multiple_of(*bits);
    let bits = Some(zero_words * 32 / rows).filter(is_possible).or(config.number("", "bits").filter(is_possible));
    let bits = bits.ok_or_else(|| zeros.wrong_shape(&format!("zero points for {rows} outputs")))?;
    let columns = words * 32 / bits;
    let (count, length) = group_count(module, scales, columns, index.is_some())?;
    scales.expect_shape(&[count, rows])?;
    zeros.expect_shape(&[count, (rows * bits).div_ceil(32)])?;
    let groups = match index {
        Some(index) => index
            .expect_shape(&[columns])
            .and_then(|()| index.values([1, columns]))
            .map(|index| Groups::Indexed(index.into()))?,
        None => Groups::in_rows(length),
    };
    let bits = bits as u8;
    let across = Axis::in_words(bits, rows * 32).ok_or_else(|| misfit("it has too many outputs"))?;
    let codes = Recipe::new(
        [rows, columns],
        module.codes.part(),
        Layout::new(bits, Axis::every(32), across),
        Levels::Unsigned(0),
    );
    let zero = zeros.codes(&[count, rows], bits, Levels::Unsigned(offset)).transposed();
    let scaling = Scaling { zero: Some(zero), ..Scaling::new(groups, scales.values([count, rows])?.transposed()) };
    Ok(Decodable { recipe: codes.scaled(scaling), shape: vec![rows, columns] })
}

/// How many groups there are along `columns` inputs, and how long each is.
pub(super) fn group_count(module: &Module, scales: &Stored, columns: u64, is_indexed: bool) -> Reading<(u64, u64)> {
    let stored = scales.shape.first().copied().unwrap_or(1);
    match module.config().number("", "group_size") {
        Some(length) if !module.config().varies_by_module() => Ok((columns.div_ceil(length), length)),
        _ if is_indexed || columns.is_multiple_of(stored) => Ok((stored, columns.div_ceil(stored))),
        _ => Err(scales.wrong_shape(&format!("a number of groups that divides its {columns} inputs"))),
    }
}
