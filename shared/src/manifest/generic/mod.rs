//! The general reader: finds the records that describe files, wherever they lie.
//!
//! Records are judged together with their siblings. `{"name": "LICENSE", "size": 9}` is a file
//! among other files, but `{"name": "train", "num_bytes": 9}` among dataset splits is not.

mod facts;
mod flat;
mod names;
mod record;
mod search;
mod spelling;
mod totals;

use serde_json::Value;

pub(super) use self::facts::{add_digests, add_size};
pub(crate) use self::names::looks_like_file;
use self::search::{Reach, Search};
use super::{Family, Manifest};

/// Reads any JSON. The manifest has no files if none were found.
pub(super) fn read(root: &Value) -> Manifest {
    let mut found = Search::run(root, Reach::Listed);
    if found.lists.is_empty() {
        found = Search::run(root, Reach::Described);
    }
    if found.files.is_empty() {
        found = Search::run(root, Reach::Named);
    }
    let family = if found.files.is_empty() { Family::Document } else { family(root) };
    Manifest { totals: totals::check(root, &found.lists), ..found.into_manifest(family) }
}

/// Families that the general reader reads whole, and only has to name.
fn family(root: &Value) -> Family {
    // `dataset_infos.json` has one for each config.
    let mut infos = std::iter::once(root).chain(root.as_object().into_iter().flat_map(|configs| configs.values()));
    match root {
        _ if root["records"][0]["dataPath"].is_string() => Family::Mlc,
        _ if root["shardlist"].is_array() => Family::WebDataset,
        _ if infos.any(|info| info["download_checksums"].is_object()) => Family::DatasetInfo,
        _ => Family::FileList,
    }
}

fn dotted(path: &str, key: &str) -> String {
    if path.is_empty() || key.is_empty() { format!("{path}{key}") } else { format!("{path}.{key}") }
}
