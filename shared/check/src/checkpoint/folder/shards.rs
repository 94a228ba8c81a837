//! The shards that a folder must have, going by its indexes and by names such as `3-of-8`.

use std::collections::HashSet;

use super::{Folder, beside};
use crate::checkpoint::sets::{self, Numbered, holds_model};
use crate::manifest::Index;
use crate::source::{SourceError, split_name};
use crate::verdict::{Code, Finding};
use crate::{human, limits};

/// Diffusers puts a variant before the extension: `….safetensors.index.fp16.json`.
pub(super) fn is_index(name: &str) -> bool {
    name.ends_with(".json") && split_name(name).1.contains(".index.")
}

/// Whether the index is named after a weights file, as `model.safetensors.index.json` is.
pub(super) fn is_weight_index(name: &str) -> bool {
    name.rsplit_once(".index.").is_some_and(|(weights, _)| sets::has_weights_name(weights))
}

/// Whether the file `other` may hold the same model as `shard`, in another format or precision.
fn is_other_form(other: &str, shard: &str) -> bool {
    let (other, shard) = (sets::unsharded(split_name(other).1), sets::unsharded(split_name(shard).1));
    let is_other_format = other.rsplit('.').next() != shard.rsplit('.').next();
    let is_variant = other.split('.').next() == shard.split('.').next();
    let is_whole_model = !other.starts_with("adapter") && (other.contains("model") || other.ends_with(".safetensors"));
    is_variant || other.starts_with("consolidated") || is_other_format && is_whole_model
}

impl Folder {
    /// Returns the index with its shards under their names in the folder, unless it is out of use.
    pub(super) fn add_index(&mut self, name: &str, mut index: Index) -> Option<Index> {
        index.shards = index.shards.into_iter().map(|(shard, tensors)| (beside(name, &shard), tensors)).collect();
        let has_no_shard = !index.shards.keys().any(|shard| self.present.contains(shard));
        if has_no_shard && !self.present.contains(name) {
            // The copy has neither the index nor its shards.
            return None;
        }
        if has_no_shard && let Some(finding) = self.why_out_of_use(name, &index) {
            self.findings.push(finding.about(name));
            return None;
        }
        index.shards.keys().for_each(|shard| self.need(shard, name));
        Some(index)
    }

    /// For an index that has none of its shards, whether other weights have taken their place.
    fn why_out_of_use(&self, name: &str, index: &Index) -> Option<Finding> {
        let Some(first_shard) = index.shards.keys().next() else {
            return Some(Finding::unusable("its weight_map is empty; write or download it again"));
        };
        let is_neighbour = |other: &&String| split_name(other).0 == split_name(name).0 && holds_model(other);
        let mut weights = self.present.iter().filter(is_neighbour);
        if let Some(successor) = weights.clone().find(|other| sets::unsharded(other) == sets::unsharded(first_shard)) {
            let message = format!(
                "this index is stale: it lists {}, none of which is here, while the weights are in {successor}; \
                 delete it or write it again",
                human::count(index.shards.len(), "shard"),
            );
            return Some(Finding::error(Code::StaleIndex, message));
        }
        let message = "none of its shards is here, but the model is in another format, so it is ignored";
        weights.any(|other| is_other_form(other, first_shard)).then(|| Finding::warning(Code::StaleIndex, message))
    }

    /// Needs every member of each N-of-M set that has one here. An index does not excuse a gap, as
    /// it may have been rebuilt from the shards that were left.
    pub(super) fn complete_sets(&mut self, indexes: &[(String, Index)]) -> Result<(), SourceError> {
        let indexed: HashSet<&str> =
            indexes.iter().flat_map(|(_, index)| index.shards.keys()).map(String::as_str).collect();
        let indexed_sets: HashSet<String> =
            indexed.iter().filter_map(|name| Some(Numbered::parse(name)?.set())).collect();
        let here: Vec<String> = self.claims.keys().filter(|name| self.present.contains(*name)).cloned().collect();
        let mut done = HashSet::new();
        for name in &here {
            let Some(set) = Numbered::parse(name).filter(|set| done.insert(set.set())) else { continue };
            let members: Vec<String> =
                set.members(|name| self.present.contains(name) || indexed.contains(name)).collect();
            let has_gap = members.iter().any(|member| !self.present.contains(member));
            let is_unused = has_gap && !indexed_sets.contains(&set.set());
            if is_unused && let Some(index) = self.whole_index_like(name, indexes) {
                let message = format!(
                    "its set of {} is incomplete, and {index} lists another set, which is whole; \
                     delete what is left of the earlier save",
                    set.of
                );
                self.findings.push(Finding::warning(Code::PartialCopy, message).about(name));
                continue;
            }
            members.iter().for_each(|member| self.need(member, &format!("its set of {}", set.of)));
            if self.claims.len() > limits::FILES {
                return Err(SourceError::too_many_files());
            }
        }
        Ok(())
    }

    /// An index that has all its shards, whose names differ from `shard` only in their numbers.
    fn whole_index_like<'a>(&self, shard: &str, indexes: &'a [(String, Index)]) -> Option<&'a str> {
        let unsharded = sets::unsharded(shard);
        let is_like = |other: &String| self.present.contains(other) && sets::unsharded(other) == unsharded;
        indexes.iter().find(|(_, index)| index.shards.keys().all(is_like)).map(|(name, _)| name.as_str())
    }
}
