//! The result of any job: a verdict, and a row for each file or weight.

mod check;
mod conversion;
mod diff;
mod fingerprint;
mod map;
mod proof;
mod ranking;
mod run;
mod scan;
mod tables;
mod verify;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

pub use check::CheckDetails;
pub use conversion::{Cause, ConversionDetails, WrongWeight};
pub use diff::{Change, Compared, Counts, DiffDetails, Form, Metrics, Sizes};
pub use fingerprint::FingerprintDetails;
pub use map::{Map, Spot};
pub use proof::{DeltaSurvival, Proof, ProofCounts};
pub use ranking::sort_keys;
pub use run::{Run, RunCheckpoint, RunLines, RunMeasure};
pub use scan::{ScanDetails, Scanned, ScannedWeights};
pub use verify::{Aspect, FileResult, Outcome, SizeMeaning, VerifyDetails};

use crate::checkpoint::{Document, ExpectedFiles};
use crate::human;
use crate::json::Tree;
use crate::request::{Depth, DiffDepth, Kind};
use crate::tab::SourceTab;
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
    pub kind: Kind,
    #[serde(flatten)]
    pub details: Details,
}

/// The rows of a report, with what belongs to them.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Details {
    Check(CheckDetails),
    Verify(VerifyDetails),
    Scan(ScanDetails),
    Comparison(DiffDetails),
    Fingerprint(FingerprintDetails),
}

/// What a report has a row for in its main table.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    Files(&'a VerifyDetails),
    Scanned(&'a ScannedWeights),
    Compared(&'a DiffDetails),
    Digests(&'a FingerprintDetails),
}

impl Details {
    pub fn rows(&self) -> Rows<'_> {
        match self {
            Self::Check(CheckDetails { weights: Some(weights), .. }) | Self::Scan(ScanDetails { weights, .. }) => {
                Rows::Scanned(weights)
            }
            Self::Check(CheckDetails { verification, .. }) | Self::Verify(verification) => Rows::Files(verification),
            Self::Comparison(details) => Rows::Compared(details),
            Self::Fingerprint(details) => Rows::Digests(details),
        }
    }

    pub fn verification(&self) -> Option<&VerifyDetails> {
        match self {
            Self::Check(CheckDetails { verification, .. }) | Self::Verify(verification) => Some(verification),
            _ => None,
        }
    }

    /// The training run that was scanned, with the rows of all its weights.
    pub fn run(&self) -> Option<(&Run, &[Scanned])> {
        let Rows::Scanned(weights) = self.rows() else { return None };
        Some((weights.run.as_ref()?, &weights.tensors))
    }

    pub fn digests(&self) -> Option<&FingerprintDetails> {
        match self {
            Self::Check(details) => details.receipt.as_ref(),
            Self::Fingerprint(details) => Some(details),
            _ => None,
        }
    }

    pub fn comparison(&self) -> Option<&DiffDetails> {
        if let Self::Comparison(details) = self { Some(details) } else { None }
    }
}

/// Written by hand, since the kind says which details to read.
impl<'de> Deserialize<'de> for Report {
    fn deserialize<D: Deserializer<'de>>(report: D) -> Result<Self, D::Error> {
        Self::from_json(&Tree::deserialize(report)?).map_err(D::Error::custom)
    }
}

impl Report {
    /// A comparison other than `diff` sets its own kind afterwards.
    pub(crate) fn new(verdict: Verdict, details: Details, checked_at: String) -> Self {
        let kind = match &details {
            Details::Check(_) => Kind::Check,
            Details::Verify(_) => Kind::Verify,
            Details::Scan(_) => Kind::Scan,
            Details::Comparison(_) => Kind::Diff,
            Details::Fingerprint(_) => Kind::Fingerprint,
        };
        Self { verdict, checked_at, version: crate::VERSION.to_owned(), kind, details }
    }

    fn from_json(fields: &Tree) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Stamp {
            kind: Kind,
            checked_at: String,
            version: String,
            #[serde(default)]
            source: String,
            /// A check has this only if it scanned the weights.
            values: Option<u64>,
            receipt: Option<FingerprintDetails>,
        }
        let Stamp { kind, checked_at, version, source, values, receipt } = Stamp::deserialize(fields)?;
        let details = match kind {
            Kind::Check => Details::Check(CheckDetails {
                verification: Deserialize::deserialize(fields)?,
                weights: values.map(|_| Deserialize::deserialize(fields)).transpose()?,
                receipt,
            }),
            Kind::Verify => Details::Verify(Deserialize::deserialize(fields)?),
            Kind::Scan => Details::Scan(ScanDetails { source, weights: Deserialize::deserialize(fields)? }),
            Kind::Fingerprint => Details::Fingerprint(Deserialize::deserialize(fields)?),
            _ => Details::Comparison(Deserialize::deserialize(fields)?),
        };
        Ok(Self { verdict: Deserialize::deserialize(fields)?, checked_at, version, kind, details })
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
            Rows::Files(details) => details.files.len(),
            Rows::Scanned(details) => details.tensors.len(),
            Rows::Compared(details) => details.tensors.len(),
            Rows::Digests(details) => details.receipt.tensors().count(),
        }
    }

    /// The source that was checked; in a comparison, its base.
    fn source(&self) -> &str {
        match &self.details {
            Details::Verify(VerifyDetails { source, .. }) | Details::Scan(ScanDetails { source, .. }) => source,
            Details::Check(details) => &details.verification.source,
            Details::Comparison(details) => &details.base,
            Details::Fingerprint(details) => &details.source,
        }
    }

    /// What it is about.
    pub fn name(&self) -> String {
        match &self.details {
            Details::Comparison(details) => format!("{} → {}", details.base, details.other),
            _ => self.source().to_owned(),
        }
    }

    /// Whether it is of `subject`, and of its manifest as that is now.
    pub fn is_about(&self, subject: &ExpectedFiles) -> bool {
        if let Some(details) = self.details.verification()
            && details.manifest_id != subject.document().map(Document::id)
        {
            return false;
        }
        is_same_place(self.source(), &subject.name)
    }

    /// Whether its job has work left that resuming would try again.
    pub fn is_unfinished(&self) -> bool {
        self.findings().iter().any(|finding| finding.code == Code::Unfinished)
    }

    /// The verdict in a sentence.
    pub fn summary(&self) -> String {
        if let Some((run, _)) = self.details.run() {
            return run.summary();
        }
        let of_rows = match &self.details {
            Details::Check(details) => details.summary(),
            Details::Verify(details) => details.summary(),
            Details::Scan(details) => details.weights.summary(),
            Details::Comparison(details) => return details.summary.clone(),
            Details::Fingerprint(details) => return details.summary(),
        };
        // Otherwise "failed" would stand before a count in which all have passed.
        let has_failed_rows = self.verdict.coverage().is_none_or(|it| it.files.failed + it.tensors.failed > 0);
        let is_fault = |finding: &&Finding| finding.status() == Status::Failed && finding.code != Code::Strict;
        match self.findings().iter().filter(is_fault).count() {
            faults @ 1.. if !has_failed_rows => format!("The whole has {}. {of_rows}", human::count(faults, "fault")),
            _ => of_rows,
        }
    }

    /// Whether the page `tab` shows its rows. A verification stands in on pages that have no job of their own.
    pub fn is_shown_on(&self, tab: SourceTab) -> bool {
        match tab {
            SourceTab::Scan => matches!(self.details.rows(), Rows::Scanned(_)),
            SourceTab::Run => self.details.run().is_some(),
            SourceTab::Diff => self.details.comparison().is_some(),
            SourceTab::Fingerprint => self.details.digests().is_some(),
            _ => self.details.verification().is_some(),
        }
    }

    /// The depth that it reached. A report of version 1 says only which depth was asked for.
    pub fn depth(&self) -> CheckDepth {
        if let Some(coverage) = self.verdict.coverage() {
            return coverage.depth;
        }
        match &self.details {
            Details::Verify(VerifyDetails { depth: Depth::Headers, .. })
            | Details::Comparison(DiffDetails { depth: DiffDepth::Headers, .. }) => CheckDepth::Headers,
            Details::Comparison(DiffDetails { depth: DiffDepth::Sample, .. }) => CheckDepth::SampledValues,
            Details::Verify(_) | Details::Fingerprint(_) => CheckDepth::Digests,
            Details::Check(_) | Details::Scan(_) | Details::Comparison(_) => CheckDepth::Values,
        }
    }
}

/// The server makes a relative path absolute, so such a `name` is held against the last parts of `checked`.
fn is_same_place(checked: &str, name: &str) -> bool {
    fn parts(path: &str) -> Vec<&str> {
        path.split('/').filter(|part| !matches!(*part, "" | ".")).collect()
    }
    let checked = parts(checked);
    let named = parts(name);
    if name.starts_with('/') || name.contains("://") {
        return checked == named;
    }
    let after_climbing = named.rsplit(|part| *part == "..").next().unwrap_or_default();
    checked.ends_with(after_climbing)
}

#[cfg(test)]
mod tests {
    use super::is_same_place;

    #[test]
    fn places_are_compared_by_whole_parts() {
        for name in ["model", "./model/", "data/model", "../data/model", ".", "/data/model/"] {
            assert!(is_same_place("/data/model", name), "{name}");
        }
        for (checked, name) in [("/data/old-model", "model"), ("/old/data/model", "/data/model"), ("/v1", "v1.")] {
            assert!(!is_same_place(checked, name), "{name}");
        }
    }
}
