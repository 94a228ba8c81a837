//! Which norm of a layer each block reads. Only names that always stand before their block are listed.

use super::Block;
use super::path::segments;

const BEFORE_ATTENTION: [&str; 3] = ["input_layernorm", "attn_norm", "attention_norm"];
const BEFORE_FEED_FORWARD: [&str; 3] = ["pre_feedforward_layernorm", "pre_mlp_layernorm", "ffn_norm"];

/// It stands before the feed-forward block, unless the layer has a norm that says so, or has none before attention.
const AFTER_ATTENTION: [&str; 1] = ["post_attention_layernorm"];

/// Among the names of all `norms` of one layer, the position of the one whose output `block` reads.
pub fn norm_before(block: Block, norms: &[&str]) -> Option<usize> {
    let all_called = |known: &[&str]| -> Vec<usize> {
        (0..norms.len()).filter(|&n| segments(norms[n]).any(|segment| known.contains(&segment))).collect()
    };
    let [before_attention] = all_called(&BEFORE_ATTENTION)[..] else { return None };
    match (block, &all_called(&BEFORE_FEED_FORWARD)[..], &all_called(&AFTER_ATTENTION)[..]) {
        (Block::Attention, ..) => Some(before_attention),
        (Block::FeedForward, &[own], _) | (Block::FeedForward, [], &[own]) => Some(own),
        // The two blocks run side by side.
        (Block::FeedForward, [], []) if norms.len() == 1 => Some(before_attention),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_by_blocks(norms: &[&str]) -> [Option<usize>; 2] {
        [Block::Attention, Block::FeedForward].map(|block| norm_before(block, norms))
    }

    #[test]
    fn a_norm_after_attention_feeds_the_mlp_only_in_a_plain_layer() {
        let [input, after, before] = ["0.input_layernorm", "0.post_attention_layernorm", "0.pre_feedforward_layernorm"];
        assert_eq!(read_by_blocks(&[input, after]), [Some(0), Some(1)]);
        assert_eq!(read_by_blocks(&[input, after, before]), [Some(0), Some(2)]);
        assert_eq!(read_by_blocks(&[input]), [Some(0), Some(0)]);
        assert_eq!(read_by_blocks(&[after, "0.post_feedforward_layernorm"]), [None, None]);
        assert_eq!(read_by_blocks(&[input, "0.ln_mlp"]), [Some(0), None]);
    }
}
