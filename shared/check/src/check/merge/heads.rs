//! A model that is loaded for another task, such as classifying, has no use for the head that it was trained with.

use super::adapter::LoraAdapter;
use crate::check::CheckpointPair;
use crate::ids::Side;
use crate::model::TensorRef;
use crate::name::{Module, layouts, path};

pub const REASON: &str = "the adapter is for a task whose model has no such head";

/// The weights of the base that the merge rightly lacks.
pub fn dropped<'a>(adapter: &LoraAdapter, checkpoints: &'a CheckpointPair) -> Vec<TensorRef<'a>> {
    let [before, after] = checkpoints.sides().map(|side| side.config(0)?.architecture.as_deref());
    let is_of_adapters_class = after.is_some() && after == adapter.config.model_class() && before.is_some();
    let is_declared = adapter.config.is_for_other_task() || is_of_adapters_class && before != after;
    if !is_declared || after.is_some_and(layouts::class_predicts_tokens) {
        return Vec::new();
    }
    let merged: Vec<&str> = checkpoints.other.tensors(Side::Other).map(|tensor| tensor.name()).collect();
    let drops_pooler =
        after.is_some_and(layouts::class_has_no_pooler) || merged.iter().any(|name| layouts::pools_by_itself(name));
    let is_optional = |tensor: &TensorRef| {
        layouts::is_of_pretraining_head(tensor.name()) || drops_pooler && tensor.role.module == Module::Pooler
    };
    let is_kept = |name: &str| merged.iter().any(|kept| path::ends_with(kept, name) || path::ends_with(name, kept));
    checkpoints.base.tensors(Side::Base).filter(|tensor| is_optional(tensor) && !is_kept(tensor.name())).collect()
}
