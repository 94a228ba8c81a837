//! The result of any job: a verdict, and a row for each file or weight.

mod conversion;
mod diff;
mod fingerprint;
mod reading;
mod scan;
mod verify;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use conversion::{Cause, ConversionDetails, WrongWeight};
pub use diff::{Change, Compared, Counts, DiffDetails, Form, Metrics, Sizes};
pub use fingerprint::FingerprintDetails;
pub use scan::{ScanDetails, Scanned};
pub use verify::{Aspect, FileResult, Outcome, SizeMeaning, VerifyDetails};

use crate::checkpoint::{Document, ExpectedFiles};
use crate::request::JobKind;
use crate::verdict::{CheckDepth, Code, Finding, Status, Verdict};

/// Links, saved reports and job state hold this as JSON, so fields may be added but not changed.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Report {
    #[serde(flatten)]
    pub verdict: Verdict,
    /// RFC 3339, in UTC.
    pub checked_at: String,
    /// The release that made it.
    pub version: String,
    #[serde(flatten)]
    pub details: Details,
}

/// What only one kind of report has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Details {
    Verify(VerifyDetails),
    Scan(ScanDetails),
    Diff(DiffDetails),
    CheckMerge(DiffDetails),
    CheckConversion(ConversionDetails),
    Fingerprint(FingerprintDetails),
}

/// The kinds of row that reports have.
pub(crate) enum Rows<'a> {
    Verified(&'a VerifyDetails),
    Scanned(&'a ScanDetails),
    Compared(&'a DiffDetails),
    Digested(&'a FingerprintDetails),
}

impl Details {
    pub(crate) fn rows(&self) -> Rows<'_> {
        match self {
            Self::Verify(details) => Rows::Verified(details),
            Self::Scan(details) => Rows::Scanned(details),
            Self::Diff(details) | Self::CheckMerge(details) => Rows::Compared(details),
            Self::CheckConversion(details) => Rows::Compared(&details.comparison),
            Self::Fingerprint(details) => Rows::Digested(details),
        }
    }

    /// What every check of two checkpoints has.
    pub fn comparison(&self) -> Option<&DiffDetails> {
        if let Rows::Compared(details) = self.rows() { Some(details) } else { None }
    }
}

impl Report {
    pub(crate) fn new(verdict: Verdict, details: Details, checked_at: String) -> Self {
        Self { verdict, checked_at, version: crate::VERSION.to_owned(), details }
    }

    pub fn kind(&self) -> JobKind {
        match self.details {
            Details::Verify(_) => JobKind::Verify,
            Details::Scan(_) => JobKind::Scan,
            Details::Diff(_) => JobKind::Diff,
            Details::CheckMerge(_) => JobKind::CheckMerge,
            Details::CheckConversion(_) => JobKind::CheckConversion,
            Details::Fingerprint(_) => JobKind::Fingerprint,
        }
    }

    pub fn status(&self) -> Status {
        self.verdict.status()
    }

    pub fn findings(&self) -> &[Finding] {
        self.verdict.findings()
    }

    /// The files or weights that it has a row for.
    pub fn row_count(&self) -> usize {
        match self.details.rows() {
            Rows::Verified(details) => details.files.len(),
            Rows::Scanned(details) => details.tensors.len(),
            Rows::Compared(details) => details.tensors.len(),
            Rows::Digested(details) => details.receipt.tensors().count(),
        }
    }

    /// The source that was checked; in a comparison, its base.
    fn source(&self) -> &str {
        match self.details.rows() {
            Rows::Verified(VerifyDetails { source, .. }) | Rows::Scanned(ScanDetails { source, .. }) => source,
            Rows::Compared(details) => &details.base,
            Rows::Digested(details) => &details.source,
        }
    }

    /// What it is about.
    pub fn name(&self) -> String {
        match self.details.rows() {
            Rows::Compared(details) => format!("{} → {}", details.base, details.other),
            Rows::Verified(_) | Rows::Scanned(_) | Rows::Digested(_) => self.source().to_owned(),
        }
    }

    /// Whether it is of `subject`, and of its manifest as that is now.
    pub fn is_about(&self, subject: &ExpectedFiles) -> bool {
        if let Details::Verify(details) = &self.details
            && details.manifest_id != subject.document().map(Document::id)
        {
            return false;
        }
        // The server makes a relative path absolute, so only the ends of the two can be compared.
        let relative = subject.name.trim_start_matches("./").trim_end_matches(['/', '.']);
        self.source().trim_end_matches('/').ends_with(relative)
    }

    /// Whether its job has work left that resuming would try again.
    pub fn is_unfinished(&self) -> bool {
        self.findings().iter().any(|finding| finding.code == Code::Unfinished)
    }

    /// The verdict in a sentence.
    pub fn summary(&self) -> String {
        match self.details.rows() {
            Rows::Verified(details) => details.summary(),
            Rows::Scanned(details) => details.summary(),
            Rows::Compared(details) => details.summary.clone(),
            Rows::Digested(details) => details.summary(),
        }
    }

    /// When, by which release and to what depth it was checked.
    pub fn provenance(&self) -> String {
        let depth = match (self.verdict.coverage(), self.details.rows()) {
            (Some(coverage), _) => coverage.depth.to_string(),
            // Version 1 reports have only the depth that was asked for.
            (None, Rows::Verified(details)) => format!("depth: {}", details.depth),
            (None, Rows::Scanned(_)) => CheckDepth::Values.to_string(),
            (None, Rows::Compared(details)) => details.depth.to_string(),
            (None, Rows::Digested(_)) => CheckDepth::Digests.to_string(),
        };
        format!("Checked {} by Shardlens {} ({depth}).", self.checked_at, self.version)
    }
}
