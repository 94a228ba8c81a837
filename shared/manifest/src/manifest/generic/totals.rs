//! Finds the totals declared around a list of files, and how clearly each describes it.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::search::{List, Summed};
use super::{dotted, spelling};
use crate::format::Format;
use crate::manifest::{CountKind, Total, whole_number};

/// Objects beside a list that may describe it.
const SUMMARIES: &[&str] = &["metadata", "meta", "summary", "totals", "stats", "verification"];

#[derive(Clone, Copy, PartialEq)]
enum Quantity {
    Bytes,
    Files,
    Shards,
    Count(CountKind),
}

impl Quantity {
    fn spelled(words: &[String]) -> Option<Self> {
        let joined = words.concat();
        let summed = joined.strip_prefix("total").or(joined.strip_suffix("total")).or(joined.strip_suffix("written"));
        let counted =
            (joined.strip_prefix("num").or(joined.strip_prefix('n')).or(joined.strip_suffix("count"))).or(summed);
        match (summed, counted, joined.as_str()) {
            (Some("bytes" | "size" | "sizebytes" | "sizeinbytes" | "filesize" | "filebytes"), ..) => Some(Self::Bytes),
            (.., "downloadsize" | "parambytes") => Some(Self::Bytes),
            (_, Some("files" | "file"), _) => Some(Self::Files),
            (_, Some("shards" | "shard"), _) => Some(Self::Shards),
            (Some(noun), ..) => spelling::count_kind(noun).map(Self::Count),
            _ => None,
        }
    }

    /// The quantity over `files`, if every one of them states it.
    fn of<'a>(self, files: impl Iterator<Item = &'a Summed>) -> Option<u64> {
        let part = |file: &Summed| match self {
            Self::Bytes => file.size,
            Self::Files | Self::Shards => Some(1),
            Self::Count(kind) => file.counts.iter().find(|count| count.kind == kind).map(|count| count.value),
        };
        files.map(part).try_fold(0u64, |sum, part| Some(sum.saturating_add(part?)))
    }

    fn basis(self) -> String {
        match self {
            Self::Bytes => "the sum of the listed sizes".to_owned(),
            Self::Files | Self::Shards => "the number of files listed".to_owned(),
            Self::Count(kind) => format!("the sum of the listed {}s", kind.noun()),
        }
    }
}

pub(super) fn check(root: &Value, lists: &[List]) -> Vec<Total> {
    let mut by_parent: IndexMap<*const Map<String, Value>, Vec<&List>> = IndexMap::new();
    for list in lists {
        if let Some(parent) = list.parent {
            by_parent.entry(parent).or_default().push(list);
        }
    }
    let mut totals = Vec::new();
    for siblings in by_parent.values() {
        let (Some(parent), path) = (siblings[0].parent, &siblings[0].parent_path) else { continue };
        totals.extend(around(parent, path, siblings, true));
    }
    // Totals at the top of a document whose lists lie deeper.
    if let Some(top) =
        root.as_object().filter(|top| !lists.is_empty() && !by_parent.contains_key(&std::ptr::from_ref(*top)))
    {
        totals.extend(around(top, "", &lists.iter().collect::<Vec<_>>(), false));
    }
    totals
}

/// The totals in `object` and in its summaries. Only those right `beside` a list can bind.
fn around(object: &Map<String, Value>, path: &str, lists: &[&List], beside: bool) -> Vec<Total> {
    let own = object.iter().filter_map(|(key, value)| total(key, value, path, lists, beside));
    let summaries = SUMMARIES.iter().filter_map(|name| Some((dotted(path, name), object.get(*name)?.as_object()?)));
    let nested = summaries.flat_map(|(path, summary)| {
        summary.iter().filter_map(move |(key, value)| total(key, value, &path, lists, false))
    });
    own.chain(nested).collect()
}

fn total(key: &str, value: &Value, path: &str, lists: &[&List], beside: bool) -> Option<Total> {
    let declared = whole_number(value)?;
    let words = spelling::words(key);
    let (quantity, lists) = match Quantity::spelled(&words) {
        Some(quantity) => (quantity, lists.to_vec()),
        // `total_train_tokens` belongs to `train_shards`.
        None => lists.iter().find_map(|list| {
            let qualifier = spelling::words(list.key).into_iter().next()?;
            let rest: Vec<String> = words.iter().filter(|word| **word != qualifier).cloned().collect();
            Some((Quantity::spelled(&rest)?, vec![*list]))
        })?,
    };
    let files = || lists.iter().flat_map(|list| &list.files);
    let is_weights = |file: &&Summed| Format::of_name(&file.name).is_some();
    // A list of all files, configs included, says little about the number of shards.
    let mixed =
        quantity == Quantity::Shards && !lists.iter().all(|list| list.key.to_ascii_lowercase().contains("shard"));
    let mixed = mixed && !files().all(|file| is_weights(&file));

    let whole = quantity.of(files());
    let parts = lists.iter().map(|list| quantity.of(list.files.iter()));
    let mut readings = parts.chain(mixed.then(|| quantity.of(files().filter(is_weights)))).flatten();
    let actual = readings.find(|&reading| reading == declared).or(whole)?;
    let binding = beside && lists.len() == 1 && !mixed;
    Some(Total { field: dotted(path, key), declared, actual, basis: quantity.basis(), binding })
}
