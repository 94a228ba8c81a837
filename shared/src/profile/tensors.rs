//! What the tensors' names and shapes tell of a model, and whether they bear out its config.

use std::collections::BTreeSet;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::Description;
use crate::human;
use crate::name::words::{self, Half, holds_layers};
use crate::name::{Expert, Role, layouts, path};

/// A model with more lists of layers than this, such as a U-Net, has no layer count to speak of.
const MOST_STACKS: usize = 3;

#[derive(Default)]
pub(super) struct Shapes<'a> {
    /// For each list of modules, such as `model.layers`, the numbers that follow its name.
    lists: IndexMap<&'a str, BTreeSet<u64>, RandomState>,
    names_experts: bool,
    expert_numbers: BTreeSet<u64>,
    /// The length of every axis of every tensor.
    lengths: HashSet<u64>,
    embeddings: Vec<&'a [u64]>,
    /// Whether any tensor belongs to a LoRA adapter, and whether any in a list of modules does not.
    has_lora: bool,
    has_own_layers: bool,
    is_partial: bool,
}

impl<'a> Shapes<'a> {
    pub fn new(tensors: impl IntoIterator<Item = (&'a str, Role, &'a [u64])>, is_partial: bool) -> Self {
        let mut shapes = Self { is_partial, ..Self::default() };
        for (name, role, shape) in tensors {
            shapes.lengths.extend(shape);
            shapes.add(name, role, shape);
        }
        shapes
    }

    fn add(&mut self, name: &'a str, role: Role, shape: &'a [u64]) {
        if let Some(item) = path::split_at_layer(name) {
            self.lists.entry(item.list).or_default().insert(item.number.into());
        }
        if let Expert::One(number) = role.expert {
            self.expert_numbers.insert(number.into());
        }
        if role.is_embedding() && shape.len() == 2 && layouts::is_sure_embedding(name) {
            self.embeddings.push(shape);
        }
        self.names_experts = self.names_experts || words::may_be_of_experts(name);
        self.has_lora |= role.is_lora();
        self.has_own_layers |= role.layer.is_some() && !role.is_lora() && shape.len() > 1;
    }

    pub fn is_adapter(&self) -> bool {
        self.has_lora && !self.has_own_layers
    }

    /// Whether a stated size can be true: some tensor has an axis of that length, or may have.
    pub fn may_have_axis(&self, length: u64) -> bool {
        self.is_partial || self.has_axis(length)
    }

    pub fn has_axis(&self, length: u64) -> bool {
        self.lengths.contains(&length)
    }

    /// Whether a stated layer count can be true. `extra` layers, which predict further tokens, may follow.
    pub fn may_have_layers(&self, count: u64, extra: u64) -> bool {
        let is_unknown = self.is_partial || self.stacks().next().is_none();
        is_unknown || self.has_list_of(count) || self.has_list_of(count.saturating_add(extra))
    }

    pub fn has_list_of(&self, count: u64) -> bool {
        self.lists.values().any(|numbers| numbers.len() as u64 == count)
    }

    /// Whether a stated number of experts can be true. A router has a row for each.
    pub fn may_have_experts(&self, count: u64) -> bool {
        self.is_partial || self.names_experts && (self.has_axis(count) || self.expert_numbers.len() as u64 == count)
    }

    /// Either half of such a model may be saved alone, with the config of both.
    pub fn has_encoder_and_decoder(&self) -> bool {
        let has = |half: Half| self.lists.keys().any(|list| words::half_of(list) == Some(half));
        self.is_partial || has(Half::Encoder) && has(Half::Decoder)
    }

    /// The name and length of each list whose name says that it holds layers.
    fn stacks(&self) -> impl Iterator<Item = (&'a str, u64)> {
        let stacks = self.lists.iter().filter(move |(name, _)| holds_layers(name));
        stacks.filter_map(|(name, numbers)| Some((*name, count_from_zero(numbers)?)))
    }

    /// `32`, or `6 in encoder.block, 6 in decoder.block`.
    pub fn layers(&self) -> Option<String> {
        let stacks: Vec<(&str, u64)> = self.stacks().collect();
        let spell = |(name, count): &(&str, u64)| format!("{} in {}", human::number(*count), human::clip(name, 60));
        match stacks[..] {
            _ if self.is_partial || self.is_adapter() => None,
            [] => None,
            [(_, count)] if self.lists.len() == 1 => Some(human::number(count)),
            _ if stacks.len() > MOST_STACKS => None,
            _ => Some(stacks.iter().map(spell).collect::<Vec<_>>().join(", ")),
        }
    }

    pub fn facts(&self) -> Vec<(String, String)> {
        let experts = count_from_zero(&self.expert_numbers).filter(|_| !self.is_partial && !self.is_adapter());
        // Its rows may be padded and its width projected, so it is not called vocabulary and hidden size.
        let embedding = match self.embeddings[..] {
            [&[rows, width]] => Some(format!("{} × {}", human::number(rows), human::number(width))),
            _ => None,
        };
        let facts =
            [("Layers", self.layers()), ("Experts", experts.map(human::number)), ("Token embedding", embedding)];
        facts.into_iter().filter_map(|(label, value)| Some((label.to_owned(), value?))).collect()
    }

    pub fn describe(&self) -> Description {
        Description {
            name: None,
            architecture: self.is_adapter().then(|| "LoRA adapter".to_owned()),
            facts: self.facts(),
        }
    }
}

/// How many `numbers` there are, if they are several and run from zero without a gap.
fn count_from_zero(numbers: &BTreeSet<u64>) -> Option<u64> {
    let count = numbers.len() as u64;
    (count > 1 && numbers.last() == Some(&(count - 1))).then_some(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(names: &[&str], is_partial: bool) -> Vec<String> {
        let shapes = Shapes::new(names.iter().map(|name| (*name, Role::from_name(name), &[100, 8][..])), is_partial);
        shapes.facts().iter().map(|(label, value)| format!("{label}: {value}")).collect()
    }

    #[test]
    fn layers_and_experts_are_counted_only_where_all_are_there() {
        let names =
            ["m.embed_tokens.weight", "m.layers.0.experts.0.w", "m.layers.1.experts.1.w", "m.layers.1.experts.2.w"];
        assert_eq!(facts(&names, false), ["Layers: 2", "Experts: 3", "Token embedding: 100 × 8"]);
        assert_eq!(facts(&names, true), ["Token embedding: 100 × 8"]);
        assert_eq!(facts(&["layers.0.w", "layers.2.w"], false), [""; 0]);
    }

    #[test]
    fn several_stacks_are_named_and_other_lists_are_no_layers() {
        let names = ["enc.block.0.w", "enc.block.1.w", "dec.block.0.w", "dec.block.1.w", "head.0.w", "head.1.w"];
        assert_eq!(facts(&names, false), ["Layers: 2 in enc.block, 2 in dec.block"]);
    }

    #[test]
    fn an_adapter_does_not_tell_how_many_layers_its_base_has() {
        assert_eq!(facts(&["layers.0.q.lora_A.weight", "layers.1.q.lora_A.weight"], false), [""; 0]);
    }
}
