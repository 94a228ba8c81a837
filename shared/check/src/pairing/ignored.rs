//! `--ignore`: weights that the user leaves out.

use super::{Pair, Pairing};
use crate::ids::Side;
use crate::name::family;

pub fn apply(pairing: &mut Pairing) {
    for pattern in &pairing.options.ignore {
        let all = Side::BOTH.into_iter().flat_map(|side| pairing.checkpoint(side).tensors(side));
        let matching: Vec<_> = all.filter(|tensor| family::matches_start(pattern, tensor.name())).collect();
        if matching.is_empty() {
            pairing.unused_ignores.push(pattern);
        }
        for tensor in matching {
            pairing.add(Pair::Excluded(tensor, format!("ignored, as {pattern:?} asks")));
        }
    }
}
