//! The predecessors of [`report::Report`], which have no coverage and only the readers' codes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::request::Kind;
use crate::checkpoint::Subject;
use crate::family::Map;
use crate::finding::{Code, Finding, Status, convert};
use crate::manifest::Manifest;
use crate::report::{
    self, Compared, ConversionDetails, Counts, Details, DiffDetails, FileResult, ScanDetails, Scanned, SizeMeaning,
    Sizes, VerifyDetails,
};
use crate::request::{Depth, Extent, JobKind};
use crate::table::Table;
use crate::verdict::Verdict;

/// The result of any job. Prefer [`report::Report`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Report {
    Verify(VerifyReport),
    Scan(ScanReport),
    Diff(DiffReport),
    CheckMerge(DiffReport),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VerifyReport {
    pub status: Status,
    pub findings: Vec<Finding>,
    pub source: String,
    /// Changes when the text of the manifest does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest_id: Option<String>,
    pub depth: Depth,
    /// RFC 3339, in UTC.
    pub checked_at: String,
    pub version: String,
    pub size_meaning: Option<SizeMeaning>,
    /// Bytes read for digests in this run.
    pub bytes_hashed: u64,
    pub files: Vec<FileResult>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScanReport {
    pub status: Status,
    pub findings: Vec<Finding>,
    pub source: String,
    pub checked_at: String,
    pub version: String,
    pub device: String,
    /// Values that were read.
    pub values: u64,
    pub tensors: Vec<Scanned>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DiffReport {
    pub status: Status,
    /// The verdict in a sentence.
    pub summary: String,
    pub findings: Vec<Finding>,
    pub base: String,
    pub other: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adapter: Option<String>,
    pub depth: Extent,
    pub checked_at: String,
    pub version: String,
    pub counts: Counts,
    /// `None` if a file's size is unknown, or a shard is absent or damaged.
    pub sizes: Option<Sizes>,
    pub tensors: Vec<Compared>,
}

impl From<Report> for report::Report {
    fn from(old: Report) -> Self {
        let verdict = Verdict::of_version_1(convert(old.findings()));
        let wrap_comparison = if old.kind() == Kind::Diff { Details::Diff } else { Details::CheckMerge };
        let (details, checked_at, version) = match old {
            Report::Verify(old) => {
                let VerifyReport { source, manifest_id, depth, size_meaning, bytes_hashed, files, .. } = old;
                let damaged_tensors = Vec::new();
                let details =
                    VerifyDetails { source, manifest_id, depth, size_meaning, bytes_hashed, files, damaged_tensors };
                (Details::Verify(details), old.checked_at, old.version)
            }
            Report::Scan(old) => {
                let ScanReport { source, device, values, tensors, .. } = old;
                (Details::Scan(ScanDetails { source, device, values, tensors }), old.checked_at, old.version)
            }
            Report::Diff(old) | Report::CheckMerge(old) => {
                let DiffReport { summary, base, other, adapter, depth, counts, sizes, tensors, .. } = old;
                let details = DiffDetails { summary, base, other, adapter, depth, counts, sizes, tensors };
                (wrap_comparison(details), old.checked_at, old.version)
            }
        };
        Self { verdict, checked_at, version, details }
    }
}

/// An inventory explains its status with findings, so dropping the coverage keeps the status.
impl From<report::Report> for Report {
    fn from(new: report::Report) -> Self {
        let (status, findings) = (new.status(), convert(new.findings()));
        let wrap_comparison = if new.kind() == JobKind::CheckMerge { Self::CheckMerge } else { Self::Diff };
        let report::Report { checked_at, version, details, .. } = new;
        match details {
            Details::Verify(VerifyDetails {
                source, manifest_id, depth, size_meaning, bytes_hashed, files, ..
            }) => Self::Verify(VerifyReport {
                status,
                findings,
                source,
                manifest_id,
                depth,
                checked_at,
                version,
                size_meaning,
                bytes_hashed,
                files,
            }),
            // The released type has no place for digests, so only the verdict is kept.
            Details::Fingerprint(details) => {
                let (source, device, tensors) = (details.source, crate::values::CPU.to_owned(), Vec::new());
                Self::Scan(ScanReport { status, findings, source, checked_at, version, device, values: 0, tensors })
            }
            Details::Scan(ScanDetails { source, device, values, tensors }) => {
                Self::Scan(ScanReport { status, findings, source, checked_at, version, device, values, tensors })
            }
            Details::Diff(details)
            | Details::CheckMerge(details)
            | Details::CheckConversion(ConversionDetails { comparison: details, .. }) => {
                let DiffDetails { summary, base, other, adapter, depth, counts, sizes, tensors } = details;
                wrap_comparison(DiffReport {
                    status,
                    summary,
                    findings,
                    base,
                    other,
                    adapter,
                    depth,
                    checked_at,
                    version,
                    counts,
                    sizes,
                    tensors,
                })
            }
        }
    }
}

impl Report {
    fn successor(&self) -> report::Report {
        self.clone().into()
    }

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
        self.successor().name()
    }

    /// Whether it is of `subject`, and of its manifest as that is now.
    pub fn is_about(&self, subject: &Subject) -> bool {
        self.successor().is_about(subject)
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
        self.successor().summary()
    }

    /// When, by which release and to what depth it was checked.
    pub fn provenance(&self) -> String {
        self.successor().provenance()
    }

    /// A row for each file or tensor.
    pub fn table(&self) -> Table {
        self.successor().table()
    }

    /// For reports on tensors, a row for each family, and their map by layer.
    pub fn families(&self) -> Option<(Table, Map)> {
        self.successor().families()
    }
}

impl VerifyReport {
    /// The result for each file of `manifest`. A name that is listed twice has two.
    pub fn results_for(&self, manifest: &Manifest) -> Vec<Option<&FileResult>> {
        report::results_for(&self.files, manifest)
    }

    pub fn table(&self) -> Table {
        Report::Verify(self.clone()).table()
    }

    /// The verdict in a sentence.
    pub fn summary(&self) -> String {
        Report::Verify(self.clone()).summary()
    }
}

impl ScanReport {
    pub fn table(&self) -> Table {
        Report::Scan(self.clone()).table()
    }

    pub fn family_table(&self) -> Table {
        Report::Scan(self.clone()).families().unwrap_or_default().0
    }

    /// Of each tensor's deviation.
    pub fn map(&self) -> Map {
        Report::Scan(self.clone()).families().unwrap_or_default().1
    }

    pub fn summary(&self) -> String {
        Report::Scan(self.clone()).summary()
    }
}

impl DiffReport {
    pub fn table(&self) -> Table {
        Report::Diff(self.clone()).table()
    }

    pub fn family_table(&self) -> Table {
        Report::Diff(self.clone()).families().unwrap_or_default().0
    }

    /// Of each tensor's relative error.
    pub fn map(&self) -> Map {
        Report::Diff(self.clone()).families().unwrap_or_default().1
    }
}
