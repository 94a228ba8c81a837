//! The report of `show`: a manifest as it was understood.

use serde::Serialize;

use crate::digest::Digest;
use crate::finding::{Finding, Status};
use crate::manifest::{Column, Count, Detail, Family, Manifest, Role, Total};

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
pub struct ShowReport<'a> {
    status: Status,
    findings: &'a [Finding],
    source: &'a str,
    kind: Family,
    files: Vec<ShownFile<'a>>,
    columns: &'a [Column],
    totals: &'a [Total],
    detail: &'a Detail,
}

impl<'a> ShowReport<'a> {
    pub fn new(source: &'a str, manifest: &'a Manifest) -> Self {
        let files = manifest.files.iter().map(|claim| ShownFile {
            name: claim.name.as_deref(),
            size: claim.size,
            sha256: claim.sha256(),
            digests: &claim.digests,
            count: claim.count,
            role: claim.role,
        });
        Self {
            status: manifest.status(),
            findings: &manifest.findings,
            source,
            kind: manifest.family,
            files: files.collect(),
            columns: &manifest.columns,
            totals: &manifest.totals,
            detail: &manifest.detail,
        }
    }
}
