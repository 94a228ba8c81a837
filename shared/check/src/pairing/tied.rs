//! A head that is tied to the embedding may be saved on one side only.

use super::{Match, Pair, Pairing};
use crate::ids::Side;
use crate::model::{TensorRef, Tie};
use crate::name::layouts;

fn is_head_or_embedding(tensor: TensorRef) -> bool {
    let is_other_head = layouts::is_other_head(tensor.name()) && tensor.role.layer.is_none();
    tensor.role.is_head() || tensor.role.is_embedding() || is_other_head
}

pub fn apply(pairing: &mut Pairing) {
    for side in Side::BOTH {
        tie(pairing, side, is_head_or_embedding);
        tie(pairing, side, |tensor| layouts::is_bias_of_head(tensor.name()));
    }
}

/// Guesses that each unpaired weight of `side` that `may_be_tied` repeats a paired one that may be.
fn tie(pairing: &mut Pairing, side: Side, may_be_tied: fn(TensorRef) -> bool) {
    for copy in pairing.unpaired(side).into_iter().filter(|&tensor| may_be_tied(tensor)) {
        // What the opposite side has left over of this size may be the weight itself, under a name that is not known.
        let may_be_it = |other: &TensorRef| other.parameters == copy.parameters && !may_be_tied(*other);
        if copy.shape.len() > 1 && pairing.unpaired(side.opposite()).iter().any(may_be_it) {
            continue;
        }
        let is_twin = |both: &&Match| {
            let twin = both.operand(side).tensor;
            twin.shape == copy.shape && twin.model() == copy.model() && may_be_tied(twin)
        };
        let Some(both) = pairing.matches().find(is_twin) else { continue };
        // It is the side without the copy that has to tie the two when it loads.
        let tie = both.operand(side.opposite()).tensor.tie();
        let twin = both.operand(side).tensor;
        if tie != Tie::Untied {
            pairing.add(Pair::Tied { copy, twin, doubt: tie.doubt() });
        }
    }
}
