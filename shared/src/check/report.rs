//! The result of any job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DiffReport, ScanReport, VerifyReport};
use crate::api::Kind;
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
    pub fn kind(&self) -> Kind {
        match self {
            Self::Verify(_) => Kind::Verify,
            Self::Scan(_) => Kind::Scan,
            Self::Diff(_) => Kind::Diff,
            Self::CheckMerge(_) => Kind::CheckMerge,
        }
    }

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

    /// Adds what was learnt outside the check itself.
    pub fn add(&mut self, more: impl IntoIterator<Item = Finding>) {
        let (Self::Verify(VerifyReport { findings, status, .. })
        | Self::Scan(ScanReport { findings, status, .. })
        | Self::Diff(DiffReport { findings, status, .. })
        | Self::CheckMerge(DiffReport { findings, status, .. })) = self;
        findings.extend(more);
        *status = Status::of(findings);
    }

    /// Whether its job has work left that resuming would try again.
    pub fn is_unfinished(&self) -> bool {
        self.findings().iter().any(|finding| finding.code == Code::Unfinished)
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
