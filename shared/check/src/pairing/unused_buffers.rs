//! Old checkpoints hold tensors that libraries now ignore when they load, and so do not save again.

use super::{Pair, Pairing};
use crate::dtype::DType;
use crate::ids::Side;
use crate::model::TensorRef;
use crate::name::layouts;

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
    let is_integer = matches!(tensor.dtype, DType::I32 | DType::I64);
    layouts::is_unused_buffer(tensor.name(), &tensor.shape, is_integer)
}

/// T5's encoder and decoder both use `shared`, even where its config does not tie the head to that.
fn shared_embedding<'a>(pairing: &Pairing<'a>, copy: TensorRef<'a>) -> Option<TensorRef<'a>> {
    let (shared, sign_of_t5) = layouts::shared_embedding(copy.name())?;
    let matched = |name: String| {
        pairing.matches().map(|both| both.operand(copy.id.side).tensor).find(|tensor| tensor.name() == name)
    };
    matched(sign_of_t5)?;
    matched(shared).filter(|twin| twin.shape == copy.shape)
}
