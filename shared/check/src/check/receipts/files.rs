//! The files of a comparison by digests that are more than the tensors in them.

use foldhash::HashSet;
use indexmap::{IndexMap, IndexSet};

use super::DigestSide;
use crate::checkpoint::{Content, Entry, FileLookup, is_config, is_list};
use crate::format::Format;
use crate::human;
use crate::ids::{FileId, Side};
use crate::model::Checkpoint;
use crate::receipt::ModelDigests;
use crate::source::{Fault, Source};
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
        let fault = match sides.map(|side| side.file_digests.as_ref()?.get(name)) {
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
    let [Some(base), Some(other)] = sides.map(|side| side.file_digests.as_ref()) else {
        return Some(Finding::note(Code::NotChecked, "only tensors are compared with a receipt, and no configs"));
    };
    let unread = sides.iter().flat_map(|side| &side.receipt.unread).map(String::as_str);
    let gguf = sides.into_iter().flat_map(|side| files_of_models(side, true)).collect::<HashSet<&str>>();
    let only_tensors =
        sides.into_iter().flat_map(|side| files_of_models(side, false)).filter(|file| !gguf.contains(file));
    let told_elsewhere: HashSet<&str> = only_tensors.chain(unread).collect();

    let mut changed = IndexSet::new();
    for (own, opposite, opposite_side) in [(base, other, sides[1]), (other, base, sides[0])] {
        for (name, digest) in
            own.iter().filter(|(name, _)| !told_elsewhere.contains(name.as_str()) && !is_about_files(name))
        {
            // A GGUF file also has its model's settings and tokenizer, under any name.
            let is_gguf = gguf.contains(name.as_str());
            let differs = match opposite.get(name) {
                _ if is_gguf && opposite.values().any(|other| other == digest) => false,
                Some(other) => other != digest,
                None => is_gguf || opposite_side.is_whole_folder,
            };
            if differs {
                changed.insert(name);
            }
        }
    }
    (!changed.is_empty()).then(|| {
        let names = human::short_list(&Vec::from_iter(changed));
        let message = format!("files differ that hold more than these tensors, and digests do not tell how: {names}");
        Finding::warning(Code::FileChanged, message)
    })
}

/// The files of `opposite` that [`compare_unread`] and [`compare_others`] need the digests of, each with its rough size.
pub(super) async fn to_hash(source: &dyn Source, receipt: &DigestSide, opposite: &Checkpoint) -> Vec<(String, u64)> {
    let expected = &opposite.expected;
    let Some(folder) = expected.folder() else { return Vec::new() };
    let listed: Vec<&String> = receipt.file_digests.iter().flat_map(IndexMap::keys).collect();
    let mut needed: HashSet<&str> =
        listed.iter().map(|name| name.as_str()).filter(|name| !is_about_files(name)).collect();
    files_of_models(receipt, false).for_each(|name| _ = needed.remove(name));
    let is_gguf = |file: &&FileLookup| file.inspection().is_some_and(|found| found.format == Format::Gguf);
    needed.extend(opposite.survey.files.iter().filter(is_gguf).map(|file| file.entry.name.as_str()));

    let is_needed = |entry: &&Entry| {
        (needed.contains(entry.name.as_str()) || is_config(&entry.name))
            && entry.places.contains(&folder.join(&entry.name))
    };
    let mut files: Vec<(String, u64)> = expected
        .entries
        .iter()
        .filter(is_needed)
        .map(|entry| (entry.name.clone(), entry.claim.size.unwrap_or(0)))
        .collect();
    if expected.content != Content::Folder {
        // Loaders read the configs beside a file that is named on its own.
        for name in listed.into_iter().filter(|name| is_config(name) && !name.contains('/')) {
            let is_absent =
                source.read(&folder.join(name), 0..1).await.is_err_and(|error| error.fault == Fault::Missing);
            if !is_absent && !files.iter().any(|(known, _)| known == name) {
                files.push((name.clone(), 0));
            }
        }
    }
    files
}

/// The files of the GGUF models of `side`, or of its other models.
fn files_of_models(side: &DigestSide, is_gguf: bool) -> impl Iterator<Item = &str> {
    side.receipt.models.iter().filter(move |model| model.is_gguf() == is_gguf).flat_map(ModelDigests::files)
}

/// Indexes and lists of digests change with the sharding.
fn is_about_files(name: &str) -> bool {
    name.ends_with(".index.json") || is_list(name)
}
