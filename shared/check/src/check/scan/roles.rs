//! What a weight's role and shape say about the values that are sound for it.

use crate::dtype::DType;
use crate::name::{Expert, Kind};
use crate::quant::Weight;

/// Whether training must have given it values. That holds of every matrix whose role does not excuse it.
pub fn is_learned_matrix(weight: &Weight) -> bool {
    let is_matrix = weight.shape.iter().filter(|&&length| length > 1).count() > 1;
    let is_array_of_data = is_data(weight) && weight.role.kind == Kind::Unknown;
    is_matrix && !is_integer(weight) && !weight.role.may_be_zero() && !is_array_of_data
}

/// Whether it holds a matrix for each expert.
pub fn is_expert_stack(weight: &Weight) -> bool {
    weight.shape.len() == 3 && weight.role.expert == Expert::Stacked
}

/// Whether it is an array of data, such as cached activations, and no part of a model.
pub fn is_data(weight: &Weight) -> bool {
    weight.holds.may_be_data()
}

pub fn is_integer(weight: &Weight) -> bool {
    use DType::{Bool, I8, I16, I32, I64, U8, U16, U32, U64};
    matches!(weight.dtype, Bool | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64)
}
