//! Libraries disagree on whether each matrix in a stack of experts is stored transposed.

use super::{Match, Pair, Pairing};
use crate::name::path;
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
        [experts, rows, columns] => both.other.tensor.shape == [experts, columns, rows],
        _ => false,
    };
    has_swapped_axes && expert_storage(both.base.tensor.name()) == Some(Storage::Stacked)
}

/// How a weight holds the experts of its layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Storage {
    /// All of them, as `mlp.experts.down_proj` and GGUF's `ffn_down_exps.weight` do.
    Stacked,
    /// One, whose number is in its name.
    Single,
}

/// `None` unless `name` is that of routed experts. A whole segment must say so: `expand` does not.
pub(super) fn expert_storage(name: &str) -> Option<Storage> {
    let names_experts = |segment: &str| {
        let is_experts = segment == "experts" || segment.ends_with("_experts") || segment.ends_with("_exps");
        is_experts && segment != "shared_experts"
    };
    let segments: Vec<&str> = name.split('.').collect();
    let after = &segments[segments.iter().rposition(|segment| names_experts(segment))? + 1..];
    Some(if after.iter().any(|segment| path::is_number(segment)) { Storage::Single } else { Storage::Stacked })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_segment_names_experts() {
        for name in ["layers.0.mlp.experts.down_proj", "blk.3.ffn_down_exps.weight"] {
            assert_eq!(expert_storage(name), Some(Storage::Stacked), "{name}");
        }
        assert_eq!(expert_storage("layers.0.mlp.experts.7.w1.weight"), Some(Storage::Single));
        for name in ["decoder.expand.weight", "exp_proj.weight", "mlp.shared_experts.up_proj.weight"] {
            assert_eq!(expert_storage(name), None, "{name}");
        }
    }
}
