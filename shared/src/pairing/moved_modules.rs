//! Transformers renames some modules inside each layer from one release to the next.

use foldhash::HashMap;

use super::{Match, Pair, Pairing};
use crate::ids::Side;
use crate::model::TensorRef;

/// Each earlier name, and the later one.
pub const MOVED: [(&str, &str); 5] = [
    // Mixtral's blocks got this name when its experts were fused.
    (".block_sparse_moe.", ".mlp."),
    // The first BERT checkpoints have TensorFlow's names.
    ("LayerNorm.gamma", "LayerNorm.weight"),
    ("LayerNorm.beta", "LayerNorm.bias"),
    // PyTorch's weight norm, as in wav2vec 2.0.
    (".weight_g", ".parametrizations.weight.original0"),
    (".weight_v", ".parametrizations.weight.original1"),
];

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
