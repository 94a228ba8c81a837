//! The result of any job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DiffReport, ScanReport, VerifyReport};
use crate::checkpoint::{Document, Subject};
use crate::family::Map;
use crate::finding::{Code, Finding, Status};
use crate::table::Table;

/// Links, saved reports and job state hold this, so kinds and fields may be added but not changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Report {
    Verify(VerifyReport),
    Scan(ScanReport),
    Diff(DiffReport),
    CheckMerge(DiffReport),
}

impl Report {
    pub fn status(&self) -> Status {
        Status::of(self.findings())
    }

    /// What it is about.
    pub fn name(&self) -> String {
        match self {
            Self::Verify(VerifyReport { source, .. }) | Self::Scan(ScanReport { source, .. }) => source.clone(),
            Self::Diff(report) | Self::CheckMerge(report) => format!("{} → {}", report.base, report.other),
        }
    }

    /// Whether it is of `subject`, and of its manifest as that is now.
    pub fn is_about(&self, subject: &Subject) -> bool {
        let (Self::Verify(VerifyReport { source, .. })
        | Self::Scan(ScanReport { source, .. })
        | Self::Diff(DiffReport { base: source, .. })
        | Self::CheckMerge(DiffReport { base: source, .. })) = self;
        let is_stale =
            matches!(self, Self::Verify(report) if report.manifest_id != subject.document().map(Document::id));
        // The server makes a relative path absolute.
        !is_stale
            && source
                .trim_end_matches('/')
                .ends_with(subject.name.trim_start_matches("./").trim_end_matches(['/', '.']))
    }

    pub fn findings(&self) -> &[Finding] {
        match self {
            Self::Verify(VerifyReport { findings, .. })
            | Self::Scan(ScanReport { findings, .. })
            | Self::Diff(DiffReport { findings, .. })
            | Self::CheckMerge(DiffReport { findings, .. }) => findings,
        }
    }

    /// Says that `pieces` of a check of values were not read again.
    pub fn note_reuse(&mut self, pieces: usize) {
        if let Self::Scan(ScanReport { findings, .. })
        | Self::Diff(DiffReport { findings, .. })
        | Self::CheckMerge(DiffReport { findings, .. }) = self
            && pieces > 0
        {
            let message = format!(
                "the results of {} were reused from an earlier run, as their files are unchanged",
                crate::human::count(pieces, "piece")
            );
            findings.push(Finding::note(Code::Reused, message));
        }
    }

    /// The verdict in a sentence.
    pub fn summary(&self) -> String {
        match self {
            Self::Verify(report) => report.summary(),
            Self::Scan(report) => report.summary(),
            Self::Diff(report) | Self::CheckMerge(report) => report.summary.clone(),
        }
    }

    /// When, by which release and to what depth it was checked.
    pub fn provenance(&self) -> String {
        let (at, version, depth) = match self {
            Self::Verify(report) => (&report.checked_at, &report.version, format!("depth: {}", report.depth)),
            Self::Scan(report) => (&report.checked_at, &report.version, "values in full".to_owned()),
            Self::Diff(report) | Self::CheckMerge(report) => {
                (&report.checked_at, &report.version, report.depth.to_string())
            }
        };
        format!("Checked {at} by Shardlens {version} ({depth}).")
    }

    /// A row for each file or tensor.
    pub fn table(&self) -> Table {
        match self {
            Self::Verify(report) => report.table(),
            Self::Scan(report) => report.table(),
            Self::Diff(report) | Self::CheckMerge(report) => report.table(),
        }
    }

    /// For reports on tensors, a row for each family, and their map by layer.
    pub fn families(&self) -> Option<(Table, Map)> {
        match self {
            Self::Verify(_) => None,
            Self::Scan(report) => Some((report.family_table(), report.map())),
            Self::Diff(report) | Self::CheckMerge(report) => Some((report.family_table(), report.map())),
        }
    }
}
