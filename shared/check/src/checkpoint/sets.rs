//! Shard sets such as `model-00003-of-00048.safetensors`, and grouping files into models.

use std::collections::HashMap;

use super::{ExpectedFiles, Model};
use crate::container::ranks::Layout;
use crate::format::Format;
use crate::manifest::{Index, Role};
use crate::source::split_name;

/// More shards than this in a name are a date or an id.
const MOST_SHARDS: u32 = 100_000;

/// The parts of an N-of-M name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Numbered<'a> {
    before: &'a str,
    digits: usize,
    pub number: u32,
    pub of: u32,
    /// From `-of-` on.
    after: &'a str,
}

impl<'a> Numbered<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let at = name.rfind("-of-").or(name.rfind("_of_"))?;
        let (numbered, after) = name.split_at(at);
        let before = numbered.trim_end_matches(|c: char| c.is_ascii_digit());
        // With more than extensions after it, the other shards' names cannot be derived.
        let total = after[4..].split('.').next().filter(|_| !after.contains('/'))?;
        let (number, of) = (numbered[before.len()..].parse().ok()?, total.parse().ok()?);
        (number <= of && of <= MOST_SHARDS).then_some(Self { before, digits: at - before.len(), number, of, after })
    }

    /// The name of the whole set.
    pub fn set(&self) -> String {
        format!("{}*{}", self.before, self.after)
    }

    pub fn sibling(&self, number: u32) -> String {
        format!("{}{number:0digits$}{}", self.before, self.after, digits = self.digits)
    }

    /// The names that the set must have. Weights count from one and datasets from zero, unless
    /// the files that are `present` show otherwise.
    pub fn members(&self, present: impl Fn(&str) -> bool) -> impl Iterator<Item = String> {
        let from_one = Format::of_name(self.after).is_some() || present(&self.sibling(self.of));
        let numbers = if from_one && !present(&self.sibling(0)) { 1..self.of + 1 } else { 0..self.of };
        numbers.map(|number| self.sibling(number))
    }
}

/// The name that a file would have if it were not sharded: `dir/model.safetensors`.
pub fn unsharded(name: &str) -> String {
    let Some(Numbered { before, after, .. }) = Numbered::parse(name) else { return name.to_owned() };
    format!("{}{}", before.trim_end_matches(['-', '_', '.']), after.find('.').map_or("", |dot| &after[dot..]))
}

/// How many files the name of one of them says that there are.
pub fn set_size(name: &str) -> usize {
    Numbered::parse(name).map_or(1, |shard| shard.of as usize)
}

/// Whether `name` is that of one shard among several.
pub fn is_part_of_set(name: &str) -> bool {
    set_size(name) > 1
}

/// Whether `name` is one that libraries give the weights of every model, or their index, perhaps as
/// a variant such as `model.fp16.safetensors`.
pub fn has_usual_name(name: &str) -> bool {
    const STEMS: [&str; 5] = ["model", "pytorch_model", "diffusion_pytorch_model", "adapter_model", "consolidated"];
    STEMS.contains(&unsharded(split_name(name).1).split('.').next().unwrap_or_default())
}

/// The folder and the rank in a name such as `shard-00002-model-00001-of-00004.safetensors`, which
/// the Hugging Face writer of PyTorch's distributed checkpoints gives.
pub fn split_rank(name: &str) -> Option<(&str, u32)> {
    let (folder, file) = split_name(name);
    let (rank, rest) = file.strip_prefix("shard-")?.split_once('-')?;
    let rank = rank.parse().ok().filter(|&rank| rank <= MOST_SHARDS)?;
    (rest.starts_with("model-") && rest.ends_with(".safetensors")).then_some((folder, rank))
}

/// The files of all ranks of a distributed checkpoint are one set.
fn set_of(name: &str) -> String {
    if let Some((_, save)) = Layout::find(name) {
        return save;
    }
    if name.ends_with(".distcp") {
        return format!("{}*.distcp", split_name(name).0);
    }
    if let Some((folder, _)) = split_rank(name) {
        return format!("{folder}shard-*.safetensors");
    }
    Numbered::parse(name).map_or_else(|| name.to_owned(), |numbered| numbered.set())
}

/// Puts each weights file in a model: that of its index, else that of its set, else its own.
/// `indexes` are named, and key their shards by entry name.
pub(super) fn group(expected: &mut ExpectedFiles, indexes: Vec<(String, Index)>, is_weights: impl Fn(&str) -> bool) {
    let mut models = HashMap::new();
    let mut hints = HashMap::new();
    for (name, index) in indexes {
        for (shard, tensors) in &index.shards {
            models.entry(set_of(shard)).or_insert(expected.models.len());
            // Beside its name, a tensor's entry in a header takes under 100 bytes.
            hints.insert(shard.clone(), tensors.iter().map(|tensor| tensor.len() as u64 + 100).sum::<u64>() + 4096);
        }
        expected.models.push(Model { name, index: Some(index) });
    }
    for entry in &mut expected.entries {
        let hint = hints.get(&entry.name).copied();
        if entry.claim.role == Role::Shard && (hint.is_some() || is_weights(&entry.name)) {
            entry.header_hint = hint.or(entry.header_hint);
            entry.model = Some(*models.entry(set_of(&entry.name)).or_insert_with_key(|name| {
                expected.models.push(Model { name: name.clone(), index: None });
                expected.models.len() - 1
            }));
        }
    }
}

/// Puts the entries at `positions` in new models, one for each set.
pub(super) fn add_models(expected: &mut ExpectedFiles, positions: Vec<usize>) {
    let mut models = HashMap::new();
    for position in positions {
        let entry = &mut expected.entries[position];
        entry.model = Some(*models.entry(set_of(&entry.name)).or_insert_with_key(|name| {
            expected.models.push(Model { name: name.clone(), index: None });
            expected.models.len() - 1
        }));
    }
}

pub(super) fn has_weights_name(name: &str) -> bool {
    Format::of_name(name).is_some()
}

/// Whether `name` is that of a file of settings that loaders read.
pub fn is_config(name: &str) -> bool {
    let file = split_name(name).1;
    file.ends_with("config.json") || matches!(file, "params.json" | "model_index.json" | "tokenizer.json")
}

/// Whether a file of this `name` can change what loads from its folder.
pub fn is_part_of_model(name: &str) -> bool {
    has_weights_name(name) || is_config(name) || name.ends_with(".index.json")
}

/// Whether `name` is that of a model's weights, and not of a trainer's state or a small side file.
pub fn holds_model(name: &str) -> bool {
    const TRAINER_STATE: [&str; 5] = ["training_args", "optimizer", "scheduler", "rng_state", "scaler"];
    const SIDE_FILES: [&str; 4] = [".pkl", ".pickle", ".npy", ".zip"];
    let is_trainer_state = TRAINER_STATE.iter().any(|start| split_name(name).1.starts_with(start));
    has_weights_name(name) && !is_trainer_state && !SIDE_FILES.iter().any(|ending| name.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(name: &str) -> Vec<String> {
        Numbered::parse(name).unwrap().members(|other| other == name).collect()
    }

    #[test]
    fn sets_count_from_zero_or_one() {
        assert_eq!(members("d/m-01-of-02.fp16.gguf"), ["d/m-01-of-02.fp16.gguf", "d/m-02-of-02.fp16.gguf"]);
        assert_eq!(members("m-0-of-2.safetensors"), ["m-0-of-2.safetensors", "m-1-of-2.safetensors"]);
        assert_eq!(members("t-1-of-2.parquet"), ["t-0-of-2.parquet", "t-1-of-2.parquet"]);
    }

    #[test]
    fn other_names_are_no_sets() {
        for name in ["t-0-of-2-9f3a.parquet", "best-of-3.pt", "1-of-2.d/m.bin", "m-3-of-2.bin", "m-1-of-99999999.bin"] {
            assert_eq!(Numbered::parse(name), None, "{name}");
        }
    }
}
