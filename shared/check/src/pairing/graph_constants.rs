//! An ONNX graph has constants that are no weights, and drops the weights that none of its outputs needs.

use super::{Pair, Pairing};
use crate::container::Holds;
use crate::dtype::DType;
use crate::ids::Side;
use crate::model::TensorRef;
use crate::name::{Kind, Module};

const CONSTANT: &str = "a shape, a mask or a factor of the graph, and no weight";
const POOLER: &str = "the graph has no pooler, as exports of a model's hidden states do not";

pub fn apply(pairing: &mut Pairing) {
    for side in Side::BOTH {
        let graph = &pairing.checkpoint(side).weights.all;
        if graph.is_empty() || graph.iter().any(|weight| weight.holds != Holds::Graph) {
            continue;
        }
        for constant in pairing.unpaired(side).into_iter().filter(is_constant) {
            pairing.add(Pair::Excluded(constant, CONSTANT.to_owned()));
        }
        if graph.iter().all(|weight| weight.role.module != Module::Pooler) {
            for pooler in pairing.unpaired(side.opposite()).into_iter().filter(|it| it.role.module == Module::Pooler) {
                pairing.add(Pair::Excluded(pooler, POOLER.to_owned()));
            }
        }
    }
}

fn is_constant(tensor: &TensorRef) -> bool {
    tensor.role.kind == Kind::Mask || matches!(tensor.dtype, DType::I64 | DType::I32 | DType::Bool)
}
