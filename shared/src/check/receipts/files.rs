//! The files of a comparison by digests that are more than the tensors in them.

use foldhash::HashSet;
use indexmap::IndexSet;

use super::DigestSide;
use crate::human;
use crate::ids::{FileId, Side};
use crate::verdict::{Code, Finding, Inventory, State};

/// Lists and records the weights files whose tensors are not read. Only their own digests can tell of them.
pub fn compare_unread<'a>(sides: [&'a DigestSide; 2], inventory: &mut Inventory<'a>, may_differ: bool) -> Vec<Finding> {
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
pub fn compare_others(sides: [&DigestSide; 2]) -> Option<Finding> {
    if sides.iter().any(|side| side.file_digests.is_empty()) {
        return Some(Finding::note(Code::NotChecked, "only tensors are compared with a receipt, and no configs"));
    }
    let receipts = sides.iter().map(|side| &side.receipt);
    let of_models = receipts.clone().flat_map(|receipt| &receipt.models).flat_map(|model| model.files());
    let of_weights: HashSet<&str> = of_models.chain(receipts.flat_map(|it| &it.unread).map(String::as_str)).collect();
    let [base, other] = sides.map(|side| &side.file_digests);
    let differs = |name: &&String| {
        !of_weights.contains(name.as_str()) && !name.ends_with(".index.json") && base.get(*name) != other.get(*name)
    };
    let changed = Vec::from_iter(base.keys().chain(other.keys()).filter(differs).collect::<IndexSet<&String>>());
    (!changed.is_empty()).then(|| {
        let message = format!("other files differ, and digests do not tell how: {}", human::short_list(&changed));
        Finding::warning(Code::FileChanged, message)
    })
}
