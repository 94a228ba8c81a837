//! `show`: a manifest as it was understood, checked against itself.

use serde::Serialize;

use super::unused;
use crate::checkpoint::Document;
use crate::digest::Digest;
use crate::human;
use crate::manifest::{Column, Count, Detail, Family, Manifest, Role, Total, UnusedClaim};
use crate::receipt::Receipt;
use crate::verdict::{CheckDepth, Inventory, State, Status, Verdict};

#[derive(Serialize)]
struct ShownFile<'a> {
    name: Option<&'a str>,
    size: Option<u64>,
    sha256: Option<&'a str>,
    digests: &'a [Digest],
    count: Option<Count>,
    role: Role,
}

#[derive(Serialize)]
pub struct ShowCheck<'a> {
    #[serde(flatten)]
    pub verdict: Verdict,
    source: &'a str,
    kind: Family,
    files: Vec<ShownFile<'a>>,
    columns: &'a [Column],
    totals: &'a [Total],
    detail: &'a Detail,
    #[serde(flatten)]
    pub receipt: Option<Receipt>,
    #[serde(skip)]
    manifest: &'a Manifest,
}

impl<'a> ShowCheck<'a> {
    /// `source` is the document's name.
    pub fn new(source: &'a str, document: &'a Document) -> Self {
        let of_files = Self::of_manifest(source, &document.manifest, &document.unused_claims());
        Self { receipt: document.receipt().and_then(Result::ok), ..of_files }
    }

    pub(crate) fn of_manifest(source: &'a str, manifest: &'a Manifest, unused: &[UnusedClaim]) -> Self {
        let files = manifest.files.iter().map(|claim| ShownFile {
            name: claim.name.as_deref(),
            size: claim.size,
            sha256: claim.sha256(),
            digests: &claim.digests,
            count: claim.count,
            role: claim.role,
        });
        Self {
            verdict: verdict(manifest, unused),
            source,
            kind: manifest.family,
            files: files.collect(),
            columns: &manifest.columns,
            totals: &manifest.totals,
            detail: &manifest.detail,
            receipt: None,
            manifest,
        }
    }

    /// The verdict in a sentence.
    pub fn summary(&self) -> String {
        if self.manifest.status() == Status::Passed && self.verdict.status() == Status::Incomplete {
            let files = human::count(self.manifest.files.len(), "file");
            return format!("Lists {files}, but also has claims that belong to none of them.");
        }
        self.manifest.summary()
    }
}

/// With no file open, the claims are each listed file's record, and each declared total.
fn verdict(manifest: &Manifest, unused: &[UnusedClaim]) -> Verdict {
    let mut inventory = Inventory::default();
    for claim in &manifest.files {
        let id = inventory.list_claim();
        inventory.record(id, claim.unusable.first().cloned().map_or(State::Passed, State::NotChecked));
    }
    record_totals(&mut inventory, manifest);
    let mut findings = manifest.findings.clone();
    findings.extend(unused::record(&mut inventory, unused, false));
    inventory.finish(CheckDepth::Manifest, findings)
}

pub(super) fn record_totals(inventory: &mut Inventory, manifest: &Manifest) {
    for total in &manifest.totals {
        let state = match (total.agrees(), total.binding) {
            (true, _) => State::Passed,
            (false, true) => State::Failed,
            (false, false) => State::Excluded("it may describe something other than the list".to_owned()),
        };
        let id = inventory.list_claim();
        inventory.record(id, state);
    }
}
