//! The files of a comparison by digests that are more than the tensors in them.

use foldhash::HashSet;
use indexmap::IndexSet;

use super::DigestSide;
use crate::checkpoint::{Content, is_list};
use crate::human;
use crate::ids::{FileId, Side};
use crate::model::Checkpoint;
use crate::receipt::ModelDigests;
use crate::verdict::{Code, Finding, Inventory, State};

/// Lists and records the weights files whose tensors are not read. Only their own digests can tell of them.
pub(super) fn compare_unread<'a>(
    sides: [&'a DigestSide; 2],
    inventory: &mut Inventory<'a>,
    may_differ: bool,
) -> Vec<Finding> {
    let names: IndexSet<&str> = sides.iter().flat_map(|side| &side.receipt.unread).map(String::as_str).collect();
    inventory.list_files(Side::Base, names.iter().copied());
    let mut findings = Vec::new();
    for (index, name) in names.into_iter().enumerate() {
        let fault = match sides.map(|side| side.file_digests.get(name)) {
            [Some(base), Some(other)] if base == other => None,
            [Some(_), Some(_)] if !may_differ => Some(Finding::error(Code::FileChanged, "its digest differs")),
            _ => Some(Finding::not_checked("its tensors are not read, and the two sides have no equal digest of it")),
        };
        let faults = Vec::from_iter(fault.map(|fault| fault.about(name)));
        inventory.record(FileId { side: Side::Base, index }, State::after(&faults));
        findings.extend(faults);
    }
    findings
}

/// Configs and tokenizers decide what weights mean, but a digest does not tell whether a change to one matters.
pub(super) fn compare_others(sides: [&DigestSide; 2]) -> Option<Finding> {
    if sides.iter().any(|side| side.file_digests.is_empty()) {
        return Some(Finding::note(Code::NotChecked, "only tensors are compared with a receipt, and no configs"));
    }
    let unread = sides.iter().flat_map(|side| &side.receipt.unread).map(String::as_str);
    let told_elsewhere: HashSet<&str> = sides.into_iter().flat_map(only_tensors).chain(unread).collect();
    let [base, other] = sides.map(|side| &side.file_digests);
    let differs = |name: &&String| {
        !told_elsewhere.contains(name.as_str()) && !is_about_files(name) && base.get(*name) != other.get(*name)
    };
    let changed = Vec::from_iter(base.keys().chain(other.keys()).filter(differs).collect::<IndexSet<&String>>());
    (!changed.is_empty()).then(|| {
        let names = human::short_list(&changed);
        let message = format!("files differ that hold more than these tensors, and digests do not tell how: {names}");
        Finding::warning(Code::FileChanged, message)
    })
}

/// The files of the folder `opposite` that [`compare_unread`] and [`compare_others`] need the digests of.
pub(super) fn to_hash(receipt: &DigestSide, opposite: &Checkpoint) -> Vec<(String, u64)> {
    if opposite.expected.content != Content::Folder {
        return Vec::new();
    }
    let of_tensors: HashSet<&str> = only_tensors(receipt).collect();
    let is_needed =
        |name: &str| receipt.file_digests.contains_key(name) && !of_tensors.contains(name) && !is_about_files(name);
    let entries = opposite.expected.entries.iter().filter(|entry| is_needed(&entry.name));
    entries.map(|entry| (entry.name.clone(), entry.claim.size.unwrap_or(0))).collect()
}

/// The files that hold nothing but tensors. A GGUF file also has its model's settings and tokenizer.
fn only_tensors(side: &DigestSide) -> impl Iterator<Item = &str> {
    side.receipt.models.iter().filter(|model| !model.is_gguf()).flat_map(ModelDigests::files)
}

/// Indexes and lists of digests change with the sharding.
fn is_about_files(name: &str) -> bool {
    name.ends_with(".index.json") || is_list(name)
}
