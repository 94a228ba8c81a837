//! A rank's slice of a weight that could not be joined is compared with nothing but the same slice.

use super::{Pair, Pairing};
use crate::container::ranks::slice_of;
use crate::ids::Side;

const SLICE: &str = "it is one rank's slice, and nothing proves how the ranks' slices fit together";
const MAY_BE_SLICED: &str = "it may be among the other side's slices, which could not be joined";

pub fn apply(pairing: &mut Pairing) {
    for side in Side::BOTH {
        for slice in pairing.unpaired(side).into_iter().filter(|tensor| slice_of(tensor.name()).is_some()) {
            pairing.add(Pair::Unsure(slice, SLICE.to_owned()));
        }
    }
}

/// Once the other rules are done: what is left over opposite such slices is not known to be lost.
pub fn doubt_the_rest(pairing: &mut Pairing) {
    let has_slices = |side: Side| {
        pairing.pairs.iter().any(|pair| matches!(pair, Pair::Unsure(it, why) if it.id.side == side && why == SLICE))
    };
    let sliced: Vec<Side> = Side::BOTH.into_iter().filter(|&side| has_slices(side)).collect();
    for side in sliced {
        for tensor in pairing.unpaired(side.opposite()) {
            pairing.add(Pair::Unsure(tensor, MAY_BE_SLICED.to_owned()));
        }
    }
}
