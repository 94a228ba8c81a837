//! Lists whose names count from the folder above their own, as after `sha256sum models/* > models/SHA256SUMS`.

use futures::{StreamExt, stream};

use super::place::is_absolute;
use super::{Entry, ExpectedFiles, PathMapping};
use crate::manifest::Role;
use crate::source::{Location, Source, Span};
use crate::verdict::{Code, Finding};

const AT_ONCE: usize = 32;

pub(super) fn note(list: &str) -> Finding {
    Finding::note(Code::Renamed, "its names are found from the folder above its own, so they are taken from there")
        .about(list)
}

/// Moves the places of the files that the list `at` names, if none is beside it and they are in the folder above.
pub(super) async fn place(source: &dyn Source, expected: &mut ExpectedFiles, at: &Location, mapping: &PathMapping) {
    if *mapping != PathMapping::default() {
        return;
    }
    let folder = at.parent();
    let is_own = |entry: &Entry| entry.claim.role != Role::Pinned && !is_absolute(&slashed(entry));
    let own: Vec<&Entry> = expected.entries.iter().filter(|entry| is_own(entry)).collect();
    // Such names lead back into the list's own folder, so one that is missing there is a fault of that folder.
    let own_start = format!("{}/", folder.file_name());
    let lead_back = own.iter().all(|entry| slashed(entry).trim_start_matches("./").starts_with(&own_start));
    // To ask a server on the chance would cost every sound list a request.
    if own.is_empty() || !(lead_back || at.is_local()) {
        return;
    }
    let above = if lead_back { folder.parent() } else { folder.join("..") };
    let is_there = async |at: Location| source.open(&at, Span { start: 0, end: Some(1) }).await.is_ok();
    let look_from = |folder: &Location| {
        let places = Vec::from_iter(own.iter().map(|entry| folder.join(&slashed(entry))));
        stream::iter(places).map(is_there).buffered(AT_ONCE)
    };
    let is_found = async |is_found: bool| is_found;
    let is_first_beside = is_there(folder.join(&slashed(own[0]))).await;
    if is_first_beside || look_from(&folder).any(is_found).await {
        return;
    }
    let are_above =
        if lead_back { look_from(&above).any(is_found).await } else { look_from(&above).all(is_found).await };
    if are_above {
        for entry in expected.entries.iter_mut().filter(|entry| is_own(entry)) {
            entry.places = vec![above.join(&slashed(entry))];
        }
        expected.findings.push(note(&at.file_name()));
    }
}

fn slashed(entry: &Entry) -> String {
    entry.name.replace('\\', "/")
}
