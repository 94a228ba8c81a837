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
    /// One for each of those.
    pub numbers: Vec<u64>,
    pub numbering: Numbering,
}

/// What the number in an array's name is known to count.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Numbering {
    /// It could also be that of a layer.
    Bare,
    /// It has many digits, so it counts shards or single samples.
    Padded,
    /// A word in the name, or a manifest, says that it counts shards.
    Shards,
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
        self.numbering > Numbering::Bare || self.shards.len() > 1
    }
}

impl Checkpoint {
    pub fn data_caches(&self) -> Vec<DataCache<'_>> {
        let has_manifest = self.expected.document().is_some_and(|it| matches!(it.manifest.detail, Detail::Cache(_)));
        let is_array = |tensor: &TensorRef| {
            tensor.holds == Holds::Data && tensor.role.kind != Kind::Weight && !tensor.shape.is_empty()
        };
        let mut caches: IndexMap<_, (Numbering, Vec<(u64, TensorRef)>)> = IndexMap::new();
        for tensor in self.tensors(Side::Base).filter(is_array) {
            let weight = tensor.weight();
            let (name, number, numbering) = match ShardNumber::in_path(&weight.file) {
                Some(found) if has_manifest => (found.pattern, found.number, Numbering::Shards),
                Some(found) => (found.pattern, found.number, found.numbering),
                None => (weight.file.to_string(), 0, Numbering::Bare),
            };
            let key = (name, weight.format.as_str(), &weight.shape[1..]);
            caches.entry(key).or_insert((numbering, Vec::new())).1.push((number, tensor));
        }
        let mut all = Vec::new();
        for ((name, ..), (numbering, mut shards)) in caches {
            shards.sort_by_key(|(number, _)| *number);
            let (numbers, shards) = shards.into_iter().unzip();
            all.push(DataCache { name, shards, numbers, numbering });
        }
        all
    }
}

#[derive(Debug, PartialEq)]
struct ShardNumber {
    pattern: String,
    number: u64,
    numbering: Numbering,
}

impl ShardNumber {
    /// A number in the file's name, or else one that its folder's name calls a shard's.
    fn in_path(path: &str) -> Option<Self> {
        let file = split_name(path).0.len();
        let folder = split_name(path[..file].trim_end_matches('/')).0.len();
        Self::after(path, file).or_else(|| Self::after(path, folder).filter(|it| it.numbering == Numbering::Shards))
    }

    /// From `start` on, the first number that is called a shard's, or else a bare one that ends the stem.
    fn after(path: &str, mut start: usize) -> Option<Self> {
        let mut bare = None;
        for run in path.as_bytes()[start..].chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            let (before, digits, after) = (&path[..start], &path[start..][..run.len()], &path[start + run.len()..]);
            start += run.len();
            let Ok(number) = digits.parse() else { continue };
            let word = last_word(before);
            let found = |numbering| Some(Self { pattern: format!("{before}*{after}"), number, numbering });
            if SHARD_WORDS.contains(&word.as_str()) || after.trim_start_matches(['-', '_']).starts_with("of") {
                return found(Numbering::Shards);
            }
            let is_padded = digits.len() >= PADDED_DIGITS;
            let stands_alone = before.is_empty() || before.ends_with(['-', '_', '.', '/']) || is_padded;
            if stands_alone && after.starts_with('.') && !OTHER_WORDS.contains(&word.as_str()) {
                bare = found(if is_padded { Numbering::Padded } else { Numbering::Bare });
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
    use super::Numbering::{Bare, Padded, Shards};
    use super::ShardNumber;

    #[test]
    fn only_the_number_of_a_shard_may_differ_within_a_cache() {
        let found = |name| ShardNumber::in_path(name).map(|it| (it.pattern, it.number, it.numbering));
        assert_eq!(found("d2/mu_s2.shard3of8.u16.npy"), Some(("d2/mu_s2.shard*of8.u16.npy".into(), 3, Shards)));
        assert_eq!(found("layer_4-00002-of-00009.npy"), Some(("layer_4-*-of-00009.npy".into(), 2, Shards)));
        assert_eq!(found("shard_2/mu.npy"), Some(("shard_*/mu.npy".into(), 2, Shards)));
        assert_eq!(found("größe00017.npy"), Some(("größe*.npy".into(), 17, Padded)));
        assert_eq!(found("hidden_3.f16.npy"), Some(("hidden_*.f16.npy".into(), 3, Bare)));
        for name in ["layer_12.npy", "conv1.npy", "step_035000.npy", "x.u16.npy", "labels.npy"] {
            assert_eq!(found(name), None, "{name}");
        }
    }
}
