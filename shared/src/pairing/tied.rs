//! A head that is tied to the embedding may be saved on one side only.

use super::{Match, Pair, Pairing};
use crate::ids::Side;
use crate::model::{TensorRef, Tie, is_embedding, is_head};

fn may_be_tied(tensor: TensorRef) -> bool {
    is_head(tensor.name()) || is_embedding(tensor.name())
}

pub fn apply(pairing: &mut Pairing) {
    for side in Side::BOTH {
        for copy in pairing.unpaired(side).into_iter().filter(|&tensor| may_be_tied(tensor)) {
            let is_twin = |both: &&Match| {
                let twin = both.operand(side).tensor;
                twin.shape == copy.shape && twin.model() == copy.model() && may_be_tied(twin)
            };
            let Some(both) = pairing.matches().find(is_twin) else { continue };
            // It is the side without the copy that has to tie the two when it loads.
            let (twin, tie) = (both.operand(side).tensor, pairing.ties.of(both.operand(side.opposite()).tensor));
            if *tie != Tie::Untied {
                pairing.add(Pair::Tied { copy, twin, doubt: tie.doubt() });
            }
        }
    }
}
