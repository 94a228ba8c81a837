//! The arrays of data in a checkpoint, gathered into caches by their names.

use indexmap::IndexMap;

use super::{Checkpoint, TensorRef};
use crate::container::Holds;
use crate::ids::Side;
use crate::manifest::Detail;
use crate::name::Kind;
use crate::source::split_name;

/// A number after one of these words counts shards.
const SHARD_WORDS: [&str; 8] = ["shard", "part", "chunk", "rank", "split", "batch", "piece", "worker"];

/// A number after one of these counts something else, whose arrays need not be alike.
#[rustfmt::skip]
const OTHER_WORDS: [&str; 14] = [
    "layer", "layers", "block", "head", "level", "stage", "step", "epoch", "iter", "ckpt", "checkpoint", "seed", "fold",
    "class",
];

/// Layers are seldom padded to as many digits as this.
const PADDED_DIGITS: usize = 4;

/// Arrays of one dtype and sample shape, whose files' names differ only in a shard's number. It may be just one.
pub struct DataCache<'a> {
    /// With `*` in place of that number.
    pub name: String,
    /// In the order of their numbers.
    pub shards: Vec<TensorRef<'a>>,
    /// Whether the names or a manifest say that these are shards. A bare number could also be that of a layer.
    pub is_declared: bool,
}

impl DataCache<'_> {
    pub fn rows(&self) -> u64 {
        self.shards.iter().map(|shard| shard.shape[0]).fold(0, u64::saturating_add)
    }

    pub fn row_shape(&self) -> &[u64] {
        &self.shards[0].shape[1..]
    }

    /// Whether it is more than an array on its own, which could be anything.
    pub fn is_sharded(&self) -> bool {
        self.is_declared || self.shards.len() > 1
    }
}

impl Checkpoint {
    pub fn data_caches(&self) -> Vec<DataCache<'_>> {
        let has_manifest = self.expected.document().is_some_and(|it| matches!(it.manifest.detail, Detail::Cache(_)));
        let is_array = |tensor: &TensorRef| {
            tensor.holds == Holds::Data && tensor.role.kind != Kind::Weight && !tensor.shape.is_empty()
        };
        let mut caches: IndexMap<_, (bool, Vec<(u64, TensorRef)>)> = IndexMap::new();
        for tensor in self.tensors(Side::Base).filter(is_array) {
            let weight = tensor.weight();
            let (name, number, is_declared) = match ShardNumber::in_name(&weight.file) {
                Some(found) => (found.pattern, found.number, found.is_declared || has_manifest),
                None => (weight.file.to_string(), 0, false),
            };
            let key = (name, weight.format.as_str(), &weight.shape[1..]);
            caches.entry(key).or_insert((is_declared, Vec::new())).1.push((number, tensor));
        }
        let mut all = Vec::new();
        for ((name, ..), (is_declared, mut shards)) in caches {
            shards.sort_by_key(|(number, _)| *number);
            all.push(DataCache { name, shards: shards.into_iter().map(|(_, shard)| shard).collect(), is_declared });
        }
        all
    }
}

#[derive(Debug, PartialEq)]
struct ShardNumber {
    pattern: String,
    number: u64,
    is_declared: bool,
}

impl ShardNumber {
    /// The first number that the file's name calls a shard's, or else a bare one that ends its stem.
    fn in_name(path: &str) -> Option<Self> {
        let (folder, file) = split_name(path);
        let mut bare = None;
        let mut start = 0;
        for run in file.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            let (before, digits, after) = (&file[..start], &file[start..][..run.len()], &file[start + run.len()..]);
            start += run.len();
            let Ok(number) = digits.parse() else { continue };
            let word = last_word(before);
            let is_counted_of = after.trim_start_matches(['-', '_']).starts_with("of");
            let is_named = SHARD_WORDS.contains(&word.as_str()) || is_counted_of;
            let is_declared = is_named || digits.len() >= PADDED_DIGITS;
            let found = Self { pattern: format!("{folder}{before}*{after}"), number, is_declared };
            if is_named {
                return Some(found);
            }
            let stands_alone = before.is_empty() || before.ends_with(['-', '_', '.']) || is_declared;
            if stands_alone && after.starts_with('.') && !OTHER_WORDS.contains(&word.as_str()) {
                bare = Some(found);
            }
        }
        bare
    }
}

fn last_word(text: &str) -> String {
    let mut words = text.trim_end_matches(['-', '_', '.', '=']).rsplit(|letter: char| !letter.is_alphabetic());
    words.next().unwrap_or_default().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::ShardNumber;

    #[test]
    fn only_the_number_of_a_shard_may_differ_within_a_cache() {
        let found = |name| ShardNumber::in_name(name).map(|it| (it.pattern, it.number, it.is_declared));
        assert_eq!(found("d2/mu_s2.shard3of8.u16.npy"), Some(("d2/mu_s2.shard*of8.u16.npy".into(), 3, true)));
        assert_eq!(found("layer_4-00002-of-00009.npy"), Some(("layer_4-*-of-00009.npy".into(), 2, true)));
        assert_eq!(found("größe00017.npy"), Some(("größe*.npy".into(), 17, true)));
        assert_eq!(found("hidden_3.f16.npy"), Some(("hidden_*.f16.npy".into(), 3, false)));
        for name in ["layer_12.npy", "conv1.npy", "step_035000.npy", "x.u16.npy", "labels.npy"] {
            assert_eq!(found(name), None, "{name}");
        }
    }
}
