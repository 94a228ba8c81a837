//! A model as its GGUF metadata describes it.

use super::Description;
use super::dimensions::Dimensions;

/// `None` without an architecture, as in all parts of a split file but the first.
pub(super) fn describe(metadata: &[&(String, String)]) -> Option<Description> {
    let text = |key: &str| metadata.iter().find(|(own, _)| own == key).map(|(_, value)| value.trim());
    let architecture = text("general.architecture")?;
    // A setting that differs by layer is an array, which does not parse and so is left out.
    let setting = |key: &str| text(&format!("{architecture}.{key}"))?.parse().ok().filter(|&value: &u64| value > 0);
    let dimensions = Dimensions {
        layers: setting("block_count"),
        hidden_size: setting("embedding_length"),
        feed_forward_size: setting("feed_forward_length"),
        heads: setting("attention.head_count"),
        key_value_heads: setting("attention.head_count_kv"),
        experts: setting("expert_count"),
        active_experts: setting("expert_used_count"),
        shared_experts: setting("expert_shared_count"),
        expert_size: setting("expert_feed_forward_length"),
        vocabulary: setting("vocab_size").or_else(|| crate::header::cut_array_length(text("tokenizer.ggml.tokens")?)),
        context: setting("context_length"),
    };
    let is_adapter = text("general.type") == Some("adapter");
    Some(Description {
        name: text("general.name").filter(|name| !name.is_empty()).map(str::to_owned),
        architecture: Some(if is_adapter { format!("adapter for {architecture}") } else { architecture.to_owned() }),
        facts: dimensions.facts(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_those_of_the_architecture_and_lists_are_left_out() {
        let metadata = [
            ("general.architecture", "qwen3moe"),
            ("general.name", "Tiny"),
            ("llama.block_count", "99"),
            ("qwen3moe.block_count", "48"),
            ("qwen3moe.feed_forward_length", "[128, 256]"),
            ("qwen3moe.expert_count", "128"),
            ("qwen3moe.expert_used_count", "8"),
            ("tokenizer.ggml.tokens", "[a, b, … 151,936 in all]"),
        ];
        let metadata = metadata.map(|(key, value)| (key.to_owned(), value.to_owned()));
        let description = describe(&metadata.each_ref()).unwrap();
        let facts: Vec<String> = description.facts.iter().map(|(label, value)| format!("{label} {value}")).collect();
        assert_eq!(description.name.as_deref(), Some("Tiny"));
        assert_eq!(facts, ["Layers 48", "Experts 128 (8 active)", "Vocabulary 151,936"]);
    }
}
