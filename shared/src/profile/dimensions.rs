//! The numbers that size a transformer, whichever file states them, and their wording.

use crate::human::number;

#[derive(Debug, Default)]
pub(super) struct Dimensions {
    pub layers: Option<u64>,
    pub hidden_size: Option<u64>,
    pub feed_forward_size: Option<u64>,
    pub heads: Option<u64>,
    pub key_value_heads: Option<u64>,
    pub experts: Option<u64>,
    pub active_experts: Option<u64>,
    pub shared_experts: Option<u64>,
    pub expert_size: Option<u64>,
    pub vocabulary: Option<u64>,
    pub context: Option<u64>,
}

impl Dimensions {
    /// A label and a value for each that is known.
    pub fn facts(&self) -> Vec<(String, String)> {
        // Dense models often keep the expert settings of their family, with one expert or none.
        let experts = self.experts.filter(|&count| count > 1);
        let key_value_heads = self.key_value_heads.filter(|&count| Some(count) != self.heads);
        let facts = [
            ("Layers", self.layers.map(number)),
            ("Hidden size", self.hidden_size.map(number)),
            ("Feed-forward size", self.feed_forward_size.map(number)),
            ("Attention heads", with_details(self.heads, &[(key_value_heads, "key-value")])),
            ("Experts", with_details(experts, &[(self.active_experts, "active"), (self.shared_experts, "shared")])),
            ("Expert size", experts.and(self.expert_size).map(number)),
            ("Vocabulary", self.vocabulary.map(number)),
            ("Context", self.context.map(number)),
        ];
        facts.into_iter().filter_map(|(label, value)| Some((label.to_owned(), value?))).collect()
    }
}

/// `256 (8 active, 1 shared)`.
fn with_details(count: Option<u64>, details: &[(Option<u64>, &str)]) -> Option<String> {
    let count = number(count?);
    let known: Vec<String> =
        details.iter().filter_map(|(detail, word)| Some(format!("{} {word}", number((*detail)?)))).collect();
    Some(if known.is_empty() { count } else { format!("{count} ({})", known.join(", ")) })
}
