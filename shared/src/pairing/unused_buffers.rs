//! Old checkpoints hold tensors that libraries now ignore when they load, and so do not save again.
//!
//! Each kind is known by its name and its shape together, so that no trained weight is taken for one.

use super::{Pair, Pairing};
use crate::dtype::DType;
use crate::ids::Side;
use crate::model::TensorRef;

const UNUSED: &str = "only one side has this buffer, which libraries ignore when they load";

pub fn apply(pairing: &mut Pairing) {
    for side in Side::BOTH {
        for tensor in pairing.unpaired(side) {
            if is_unused(tensor) {
                pairing.add(Pair::Excluded(tensor, UNUSED.to_owned()));
            } else if let Some(twin) = shared_embedding(pairing, tensor) {
                pairing.add(Pair::Tied { copy: tensor, twin, doubt: None });
            }
        }
    }
}

fn is_unused(tensor: TensorRef) -> bool {
    let is_square_mask = matches!(tensor.shape[..], [1, 1, rows, columns] if rows == columns && rows > 1);
    let is_integer = matches!(DType::named(&tensor.format), DType::I32 | DType::I64);
    match tensor.name().rsplit('.').collect::<Vec<_>>()[..] {
        // The causal mask of GPT-2 and its kin, and the constant that it was filled with.
        ["bias" | "causal_mask", "attn" | "attention" | "crossattention", ..] => is_square_mask,
        ["masked_bias", "attn" | "attention" | "crossattention", ..] => tensor.parameters == Some(1),
        ["inv_freq" | "original_inv_freq", "rotary_emb", ..] => tensor.shape.len() == 1,
        ["position_ids", ..] => is_integer && matches!(tensor.shape[..], [_] | [1, _]),
        // T5 has a position bias only in self-attention, but its first checkpoints hold one more.
        ["weight", "relative_attention_bias", "EncDecAttention", "1", "layer", "0", "block", "decoder", ..] => true,
        _ => false,
    }
}

/// T5's encoder and decoder both use `shared`, even where its config does not tie the head to that.
fn shared_embedding<'a>(pairing: &Pairing<'a>, copy: TensorRef<'a>) -> Option<TensorRef<'a>> {
    let owner = copy.name().strip_suffix(".embed_tokens.weight")?;
    let model = owner.strip_suffix("encoder").or(owner.strip_suffix("decoder"))?;
    let matched = |name: String| {
        pairing.matches().map(|both| both.operand(copy.id.side).tensor).find(|tensor| tensor.name() == name)
    };
    // Only T5 and its kin name their layers so.
    matched(format!("{owner}.block.0.layer.0.layer_norm.weight"))?;
    matched(format!("{model}shared.weight")).filter(|twin| twin.shape == copy.shape)
}
