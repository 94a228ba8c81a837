//! Weight indexes such as `model.safetensors.index.json`, which map tensors to shards.

use std::fmt;
use std::sync::Arc;

use foldhash::HashSet;
use indexmap::IndexMap;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{Claim, Detail, Family, Manifest, parts, whole_number};
use crate::human;
use crate::verdict::Finding;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Index {
    /// The names of the tensors in each shard.
    #[serde(skip)]
    pub shards: IndexMap<String, Arc<[String]>>,
    pub tensor_count: usize,
    /// Bytes of tensor data, not of files.
    pub total_size: Option<u64>,
}

pub(super) fn read(root: &Value) -> Option<Manifest> {
    let map = root["weight_map"].as_object()?;
    let pairs: Vec<_> = map.iter().filter_map(|(tensor, file)| Some((tensor.as_str(), file.as_str()?))).collect();
    let mut manifest = of_pairs(&pairs, &root["metadata"]);
    let unplaced: Vec<&String> = map.iter().filter(|(_, file)| !file.is_string()).map(|(tensor, _)| tensor).collect();
    if !unplaced.is_empty() {
        manifest
            .findings
            .push(Finding::unusable(format!("weight_map gives no file name for {}", human::short_list(&unplaced))));
    }
    Some(manifest)
}

/// An index exactly as libraries write it. Those reach tens of megabytes, and a tree of one would
/// take longer to build than all its shards' headers take to read.
pub(super) fn read_strict(text: &str) -> Option<Manifest> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Strict<'a> {
        #[serde(default)]
        metadata: Value,
        #[serde(borrow, deserialize_with = "pairs")]
        weight_map: Vec<(&'a str, &'a str)>,
    }
    let Strict { metadata, weight_map } =
        serde_json::from_str(text).ok().filter(|_| text.trim_start().starts_with('{'))?;
    let mut seen = HashSet::default();
    let is_each_once =
        weight_map.is_sorted_by(|a, b| a.0 < b.0) || weight_map.iter().all(|(tensor, _)| seen.insert(*tensor));
    let mut manifest = is_each_once.then(|| of_pairs(&weight_map, &metadata))?;
    // Some writers keep the shards' digests in the metadata.
    parts::join(&mut manifest, parts::read_rest(&serde_json::json!({ "metadata": metadata })), false);
    Some(manifest)
}

/// An index in strict JSON, less its weight map, which is skipped without building a tree.
pub(super) fn without_weight_map(text: &str) -> Option<Value> {
    #[derive(Deserialize)]
    struct Parts {
        #[serde(rename = "weight_map")]
        _skipped: IgnoredAny,
        #[serde(flatten)]
        rest: serde_json::Map<String, Value>,
    }
    serde_json::from_str(text).ok().map(|parts: Parts| parts.rest.into())
}

fn pairs<'de, D: Deserializer<'de>>(map: D) -> Result<Vec<(&'de str, &'de str)>, D::Error> {
    struct Pairs;

    impl<'de> Visitor<'de> for Pairs {
        type Value = Vec<(&'de str, &'de str)>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("file names by tensor")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| entries.next_entry().transpose()).collect()
        }
    }
    map.deserialize_map(Pairs)
}

/// Of each tensor and its file.
fn of_pairs(pairs: &[(&str, &str)], metadata: &Value) -> Manifest {
    let mut shards: IndexMap<&str, Vec<String>, foldhash::fast::RandomState> = IndexMap::default();
    for neighbours in pairs.chunk_by(|a, b| a.1 == b.1) {
        shards.entry(neighbours[0].1).or_default().extend(neighbours.iter().map(|(tensor, _)| (*tensor).to_owned()));
    }
    let columns =
        [("weight_map.*", "the shard that holds this tensor"), ("metadata.total_size", "bytes of tensor data")];
    let manifest = Manifest::new(Family::WeightIndex, shards.keys().copied().map(Claim::named).collect(), &columns);
    let (tensor_count, total_size) = (shards.values().map(Vec::len).sum(), whole_number(&metadata["total_size"]));
    let shards = shards.into_iter().map(|(file, tensors)| (file.to_owned(), tensors.into())).collect();
    Manifest { detail: Detail::Index(Index { shards, tensor_count, total_size }), ..manifest }
}
