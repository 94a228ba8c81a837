//! The general reader: finds the records that describe files, wherever they lie.
//!
//! Records are judged together with their siblings. `{"name": "LICENSE", "size": 9}` is a file
//! among other files, but `{"name": "train", "num_bytes": 9}` among dataset splits is not.

mod facts;
pub(super) mod fields;
mod flat;
pub(super) mod names;
mod object;
mod record;
mod search;
pub(super) mod spelling;
mod totals;

use serde_json::Value;

pub(super) use self::facts::{add_digests, add_size};
use self::fields::{Field, Object};
use self::record::Record;
use self::search::{Reach, Search};
use super::{Claim, Family, Manifest};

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

/// Reads what is left of a document whose main list a family's reader has taken.
pub(super) fn read_beside_list(rest: &Value) -> Manifest {
    let found = Search::run(rest, Reach::Listed);
    Manifest { totals: totals::check(rest, &found.lists), ..found.into_manifest(Family::FileList) }
}

/// Gives `claim` the size and digests in `record`, under any of their usual spellings.
pub(super) fn with_facts(claim: Claim, record: &Value) -> Claim {
    let Some(object) = record.as_object() else { return claim };
    with_fields(claim, &fields::of_record(object), object)
}

/// Gives `claim` the size and digests whose keys start with words of `key`, as `mu_sha256` does for
/// `posterior_mu_pattern`. The last word of `key` is not part of any prefix.
pub(super) fn with_prefixed_facts(claim: Claim, key: &str, record: &Object) -> Claim {
    let mut words = spelling::words(key);
    words.pop();
    let mut by_prefix = (0..words.len()).map(|start| fields::with_prefix(&words[start..], record));
    with_fields(claim, &by_prefix.find(|facts| !facts.is_empty()).unwrap_or_default(), record)
}

fn with_fields(claim: Claim, facts: &[Field], record: &Object) -> Claim {
    let count = claim.count;
    Claim { count, ..Record::of_fields(claim, "", facts, spelling::stated_algorithm(record)).claim }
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
