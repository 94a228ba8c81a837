//! Saves in which each rank writes a file of its own.
//!
//! A [`Layout`] rewrites the listings of such files, so that they hold chunks of tensors under the model's own names.
//! From there on they are one model like any other. To add one, write it in a file here, and name it in [`ALL`].

pub(super) mod dtensor;
mod save;
mod slices;
mod zero;

use futures::future::LocalBoxFuture;
use serde_json::{Map, Value};

pub use self::save::{RankFile, Save, is_optimizer_state, slice_of};
use super::pickle::Node;
use crate::limits;

const ALL: [&Layout; 3] = [&zero::LAYOUT, &dtensor::LAYOUT, &slices::LAYOUT];

pub struct Layout {
    /// For the name of one rank's file, that of its whole save, which has a `*` in it.
    save_of: fn(&str) -> Option<String>,
    /// The dotted paths of the values in a pickle that it needs in full.
    record_keys: &'static [&'static str],
    pub join: for<'s> fn(&'s mut Save<'_>) -> LocalBoxFuture<'s, ()>,
}

impl Layout {
    /// The layout that has files of this `name`, and the name of that file's save.
    pub fn find(name: &str) -> Option<(&'static Self, String)> {
        ALL.into_iter().find_map(|layout| Some((layout, (layout.save_of)(name)?)))
    }
}

/// All that any layout needs of the saved object `root`.
pub(super) fn record(root: Node) -> Map<String, Value> {
    const DEEPEST: usize = 5;
    let mut budget = limits::RECORD_VALUES;
    let entry = |path: &&str| {
        let value = path.split('.').try_fold(root, |object, key| object.get(key).or(object.attribute(key)))?;
        Some(((*path).to_owned(), value.to_json(DEEPEST, &mut budget)))
    };
    ALL.into_iter().flat_map(|layout| layout.record_keys).filter_map(entry).collect()
}

/// The number that `text` has between `before` and `after`.
fn number_between(text: &str, before: &str, after: &str) -> Option<u64> {
    let digits = text.strip_prefix(before)?.strip_suffix(after)?;
    digits.parse().ok().filter(|&number| number <= limits::RANKS)
}
