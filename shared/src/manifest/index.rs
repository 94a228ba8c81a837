//! Weight indexes such as `model.safetensors.index.json`, which map tensors to shards.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use super::{Claim, Detail, Family, Manifest, whole_number};
use crate::finding::Finding;
use crate::human;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Index {
    /// The names of the tensors in each shard.
    #[serde(skip)]
    pub shards: IndexMap<String, Vec<String>>,
    pub tensor_count: usize,
    /// Bytes of tensor data, not of files.
    pub total_size: Option<u64>,
}

pub(super) fn read(root: &Value) -> Option<Manifest> {
    let map = root["weight_map"].as_object()?;
    let mut shards: IndexMap<String, Vec<String>> = IndexMap::new();
    let mut unplaced = Vec::new();
    for (tensor, file) in map {
        match file.as_str() {
            Some(file) => match shards.get_mut(file) {
                Some(tensors) => tensors.push(tensor.clone()),
                None => _ = shards.insert(file.to_owned(), vec![tensor.clone()]),
            },
            None => unplaced.push(tensor),
        }
    }
    let columns =
        [("weight_map.*", "the shard that holds this tensor"), ("metadata.total_size", "bytes of tensor data")];
    let mut manifest = Manifest::new(Family::WeightIndex, shards.keys().map(Claim::named).collect(), &columns);
    if !unplaced.is_empty() {
        manifest
            .findings
            .push(Finding::unusable(format!("weight_map gives no file name for {}", human::some(&unplaced))));
    }
    let index = Index { shards, tensor_count: map.len(), total_size: whole_number(&root["metadata"]["total_size"]) };
    Some(Manifest { detail: Detail::Index(index), ..manifest })
}
