//! bitsandbytes int8: a signed byte to a weight, and the largest magnitude of each row as `SCB`.

use crate::dtype::DType;
use crate::quant::module::{Decodable, Module, Reading, Recognised, Refusal};
use crate::quant::{Groups, Levels, Scaling};

/// The tensor whose one byte says in which order the codes are stored.
pub const ORDER: &str = "weight_format";

pub fn recognise(module: &Module) -> Option<Recognised> {
    let has_neighbour = module.has("SCB").or(module.has(ORDER)).is_some();
    let is_int8 = module.codes.is(DType::I8) && module.codes.role() == "weight" && has_neighbour;
    is_int8.then(|| module.is("INT8 (bitsandbytes)", || decode(module)))?
}

fn decode(module: &Module) -> Reading<Decodable> {
    let order = module.take(ORDER);
    let [maxima] = module.need(["SCB"])?;
    if let Some(order) = order
        && module.data(order)? != [0]
    {
        return Err(Refusal::Unknown(format!("its {ORDER} says that the codes are in a GPU's tiled order")));
    }
    let [rows, columns] = module.codes.shape[..] else {
        return Err(Refusal::Unknown("it has an SCB, but is no matrix".to_owned()));
    };
    maxima.expect_shape(&[rows])?;
    let levels = Levels::Listed((0..=u8::MAX).map(|code| f32::from(code as i8) / 127.0).collect());
    let scaling = Scaling::new(Groups::in_rows(columns), maxima.values([rows, 1])?);
    Ok(Decodable {
        shape: vec![rows, columns],
        recipe: module.codes.codes(&[rows, columns], 8, levels).scaled(scaling),
    })
}
