//! Transformers renames some modules inside each layer from one release to the next.

use foldhash::HashMap;

use super::{Match, Pair, Pairing};
use crate::ids::Side;
use crate::model::TensorRef;
use crate::name::layouts::MOVED;

pub fn apply(pairing: &mut Pairing) {
    for side in Side::BOTH {
        let opposite: HashMap<&str, TensorRef> =
            pairing.unpaired(side.opposite()).into_iter().map(|tensor| (tensor.name(), tensor)).collect();
        for tensor in pairing.unpaired(side) {
            let names = pairing.names_opposite(tensor);
            let mut later_names =
                names.iter().flat_map(|name| MOVED.map(|(earlier, later)| name.replace(earlier, later)));
            if let Some(&partner) = later_names.find_map(|name| opposite.get(name.as_str())) {
                pairing.add(Pair::Matched(Match::new(tensor, partner)));
            }
        }
    }
}
