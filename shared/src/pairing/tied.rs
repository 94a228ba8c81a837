//! A head that is tied to the embedding may be saved on one side only.

use super::{Match, Pair, Pairing};
use crate::ids::Side;
use crate::model::{Tie, is_embedding, is_head};
use crate::name::family;

/// How the heads of BERT, RoBERTa, DistilBERT and Whisper are named.
const OTHER_HEADS: [&str; 4] =
    ["predictions.decoder.weight", "lm_head.decoder.weight", "vocab_projector.weight", "proj_out.weight"];

fn is_head_or_embedding(name: &str) -> bool {
    let is_other_head = OTHER_HEADS.iter().any(|head| name.ends_with(head)) && family::layer(name).is_none();
    is_head(name) || is_embedding(name) || is_other_head
}

/// BERT and RoBERTa hold the bias of their head twice: in its decoder, and beside that.
fn is_bias_of_head(name: &str) -> bool {
    let head = name.strip_suffix(".decoder.bias").or(name.strip_suffix(".bias"));
    head.is_some_and(|head| head.ends_with("predictions") || head.ends_with("lm_head"))
}

pub fn apply(pairing: &mut Pairing) {
    for side in Side::BOTH {
        tie(pairing, side, is_head_or_embedding);
        tie(pairing, side, is_bias_of_head);
    }
}

/// Guesses that each unpaired weight of `side` that `may_be_tied` repeats a paired one that may be.
fn tie(pairing: &mut Pairing, side: Side, may_be_tied: fn(&str) -> bool) {
    for copy in pairing.unpaired(side).into_iter().filter(|tensor| may_be_tied(tensor.name())) {
        let is_twin = |both: &&Match| {
            let twin = both.operand(side).tensor;
            twin.shape == copy.shape && twin.model() == copy.model() && may_be_tied(twin.name())
        };
        let Some(both) = pairing.matches().find(is_twin) else { continue };
        // It is the side without the copy that has to tie the two when it loads.
        let (twin, tie) = (both.operand(side).tensor, pairing.ties.of(both.operand(side.opposite()).tensor));
        if *tie != Tie::Untied {
            pairing.add(Pair::Tied { copy, twin, doubt: tie.doubt() });
        }
    }
}
