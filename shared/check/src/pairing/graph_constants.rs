//! An ONNX graph has constants that are no weights, and drops the weights that none of its outputs needs.

use foldhash::HashSet;

use super::{Doubt, Pair, Pairing};
use crate::container::Holds;
use crate::dtype::DType;
use crate::ids::Side;
use crate::model::TensorRef;
use crate::name::{Kind, Module, path};

const CONSTANT: &str = "a shape, a mask or a factor of the graph, and no weight";
const POOLER: &str = "the graph has no pooler, as exports of a model's hidden states do not";
const UNDECODED: &str = "the graph quantizes it in a form that is not decoded";
const FOLDED: &str = "the graph has folded its batch norms into its convolutions, which is not computed";

pub fn apply(pairing: &mut Pairing) {
    for side in Side::BOTH {
        let graph = &pairing.checkpoint(side).weights.all;
        if graph.is_empty() || graph.iter().any(|weight| weight.holds != Holds::Graph) {
            continue;
        }
        doubt_undecoded(pairing, side);
        doubt_folded_norms(pairing, side.opposite());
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
    let is_index = matches!(tensor.dtype, DType::I64 | DType::I32 | DType::Bool);
    is_index || matches!(tensor.role.kind, Kind::Mask | Kind::Scale) || tensor.parameters == Some(1)
}

/// Codes that are still called `X_quantized` were not decoded, and stand for the source's `X`.
fn doubt_undecoded(pairing: &mut Pairing, graph: Side) {
    for codes in pairing.unpaired(graph) {
        let Some(name) = codes.name().strip_suffix("_quantized") else { continue };
        let sources = pairing.unpaired(graph.opposite()).into_iter().filter(|source| source.name().ends_with(name));
        for tensor in sources.chain([codes]) {
            pairing.add(Pair::Unsure(tensor, UNDECODED.to_owned()));
        }
    }
}

/// Exporters fold a batch norm into the convolution before it, which changes that and gives it a bias.
fn doubt_folded_norms(pairing: &mut Pairing, source: Side) {
    let unpaired = pairing.unpaired(source);
    let norms: HashSet<&str> =
        unpaired.iter().filter_map(|tensor| tensor.name().strip_suffix(".running_var")).collect();
    if norms.is_empty() {
        return;
    }
    let of_norms = unpaired.into_iter().filter(|tensor| norms.contains(path::parent(tensor.name())));
    let biases = pairing.unpaired(source.opposite()).into_iter().filter(|tensor| tensor.shape.len() == 1);
    for tensor in of_norms.chain(biases) {
        pairing.add(Pair::Unsure(tensor, FOLDED.to_owned()));
    }
    let convolutions = pairing.checkpoint(source).tensors(source).filter(|tensor| tensor.shape.len() > 2);
    let convolutions: HashSet<&str> = convolutions.map(|tensor| path::parent(tensor.name())).collect();
    for pair in &mut pairing.pairs {
        if let Pair::Matched(both) = pair
            && convolutions.contains(path::parent(both.operand(source).tensor.name()))
        {
            both.doubt = Some(Doubt::UnknownConverter);
        }
    }
}
