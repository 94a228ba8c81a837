//! Weights of one name are the same weight.

use foldhash::{HashMap, HashMapExt};

use super::{Match, Pair, Pairing};
use crate::ids::Side;
use crate::model::TensorRef;

pub fn apply(pairing: &mut Pairing) {
    // A damaged model may repeat a name. Each further round pairs the next of each such name.
    while pair_first_of_each_name(pairing) {}
}

/// Returns whether a name was repeated, and some weights were paired.
fn pair_first_of_each_name(pairing: &mut Pairing) -> bool {
    let others = pairing.unpaired(Side::Other);
    let mut by_name: HashMap<&str, TensorRef> = HashMap::with_capacity(others.len());
    for &other in &others {
        by_name.entry(other.name()).or_insert(other);
    }
    let (has_repeats, paired_before) = (by_name.len() < others.len(), pairing.pairs.len());
    for base in pairing.unpaired(Side::Base) {
        if let Some(other) = by_name.remove(base.name()) {
            pairing.add(Pair::Matched(Match::new(base, other)));
        }
    }
    has_repeats && pairing.pairs.len() > paired_before
}
