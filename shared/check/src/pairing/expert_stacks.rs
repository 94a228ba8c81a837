//! Libraries disagree on whether each matrix in a stack of experts is stored transposed.

use super::{Match, Pair, Pairing};
use crate::name::Expert;
use crate::tensor::Step;

/// Turns stacks that earlier rules matched, so that their axes agree.
pub fn apply(pairing: &mut Pairing) {
    // A stack of square matrices cannot show its order, and is taken to have that of the others.
    let shows_transposition =
        |both: &Match| may_be_transposed(both) && both.base.tensor.shape != both.other.tensor.shape;
    if !pairing.matches().any(shows_transposition) {
        return;
    }
    for pair in &mut pairing.pairs {
        if let Pair::Matched(both) = pair
            && may_be_transposed(both)
        {
            // Plain values are cheaper to gather than quantized ones.
            let turns_base = both.other.tensor.is_quantized() && !both.base.tensor.is_quantized();
            let operand = if turns_base { &mut both.base } else { &mut both.other };
            operand.steps.push(Step::Transpose(1, 2));
            both.layout = Some("each expert is transposed");
        }
    }
}

fn may_be_transposed(both: &Match) -> bool {
    let has_swapped_axes = match both.base.tensor.shape[..] {
        [experts, rows, columns] => *both.other.tensor.shape == [experts, columns, rows],
        _ => false,
    };
    // llama.cpp takes one order only.
    let has_gguf = [&both.base, &both.other].iter().any(|it| it.tensor.config().is_some_and(|config| config.is_gguf));
    has_swapped_axes && !has_gguf && both.base.tensor.role.expert == Expert::Stacked
}
