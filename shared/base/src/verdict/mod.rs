//! A check's verdict: its status, its findings, and what it covered.
//!
//! A pass is earned. A check lists every file, tensor and claim in its scope in an inventory, and
//! records how each one ends. Only a finished inventory gives a [`Verdict`] that passes, and an
//! item that the check forgot leaves it incomplete.

mod code;
mod coverage;
mod finding;
mod fold;
mod inventory;

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use code::Code;
pub use coverage::{CheckDepth, Coverage, ItemKind, Skipped, Tally};
pub use finding::{Finding, Severity, Status};
pub use fold::{fold_files, fold_tensors};
pub use inventory::{Inventory, State};

use crate::human;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Stored")]
pub struct Verdict {
    status: Status,
    findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<Coverage>,
}

/// A verdict as it was stored or sent. Its status is worked out again, and not taken on trust.
#[derive(Deserialize, JsonSchema)]
struct Stored {
    findings: Vec<Finding>,
    coverage: Option<Coverage>,
}

impl From<Stored> for Verdict {
    fn from(Stored { findings, coverage }: Stored) -> Self {
        Self::new(findings, coverage)
    }
}

impl Verdict {
    fn new(findings: Vec<Finding>, coverage: Option<Coverage>) -> Self {
        let of_items = coverage.as_ref().map_or(Status::Passed, Coverage::status);
        Self { status: Status::allowed_by(&findings).max(of_items), findings, coverage }
    }

    /// The verdict of a check that could not start.
    pub fn unusable(message: impl Into<String>) -> Self {
        Self::new(vec![Finding::unusable(message)], Some(Coverage::nothing()))
    }

    pub fn status(&self) -> Status {
        self.status
    }

    /// The gravest first.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// `None` only in reports of format version 1.
    pub fn coverage(&self) -> Option<&Coverage> {
        self.coverage.as_ref()
    }

    /// For rewording. The status stays as it is.
    pub fn findings_mut(&mut self) -> &mut [Finding] {
        &mut self.findings
    }

    pub fn skipped_mut(&mut self) -> impl Iterator<Item = &mut Skipped> {
        self.coverage.iter_mut().flat_map(|coverage| coverage.not_checked.iter_mut().chain(&mut coverage.excluded))
    }

    /// Adds what was learnt outside the check itself. That can only make the status worse.
    pub fn add(&mut self, more: impl IntoIterator<Item = Finding>) {
        self.findings.extend(more);
        self.findings.sort_by_key(|finding| finding.severity);
        self.status = self.status.max(Status::allowed_by(&self.findings));
    }

    /// Makes this verdict on files one on their weights too. What both found is told once.
    pub fn add_weights(&mut self, weights: Self) {
        let told: HashSet<&str> = self.findings.iter().map(|finding| finding.message.as_str()).collect();
        let of_files = self.findings.iter().filter(|finding| finding.tensor.is_none());
        let faults: HashSet<_> = of_files.filter_map(|it| Some((it.code, it.severity, it.file.as_ref()?))).collect();
        let is_new = |finding: &&Finding| {
            let of_file = finding.file.as_ref().filter(|_| finding.tensor.is_none() && !finding.code.is_doubt());
            let is_same_fault = of_file.is_some_and(|file| faults.contains(&(finding.code, finding.severity, file)));
            !is_same_fault && !told.contains(finding.message.as_str())
        };
        let new: Vec<Finding> = weights.findings.iter().filter(is_new).cloned().collect();
        self.add(new);
        self.status = self.status.max(weights.status);
        if let Some((own, of_weights)) = self.coverage.as_mut().zip(weights.coverage) {
            own.add_weights(of_weights);
        }
    }

    /// `summary`, after the reason if this has failed only for being strict.
    pub fn headline(&self, summary: &str) -> String {
        let mut errors = self.findings.iter().filter(|finding| finding.severity == Severity::Error).peekable();
        let is_only_strict = errors.peek().is_some() && errors.all(|error| error.code == Code::Strict);
        if is_only_strict {
            format!("It has warnings, and this check is strict. {summary}")
        } else {
            summary.to_owned()
        }
    }

    /// Fails the verdict if it has warnings. Those that only say what was not checked still leave
    /// it incomplete, since they show no fault.
    pub fn strict(&mut self) {
        // A strict verification also promises that no file was added. A note says that this is unknown.
        if self.status == Status::Passed
            && self.findings.iter().any(|it| (it.code, it.severity) == (Code::UnlistedFile, Severity::Note))
        {
            self.add([Finding::not_checked("this check is strict, and cannot tell whether files were added")]);
        }
        let is_tolerated = |finding: &&Finding| finding.severity == Severity::Warning && !finding.code.is_doubt();
        let warnings = self.findings.iter().filter(is_tolerated).count();
        let is_strict_already = self.findings.iter().any(|finding| finding.code == Code::Strict);
        if warnings > 0 && !is_strict_already {
            let message = format!("this check is strict, and fails for its {}", human::count(warnings, "warning"));
            self.add([Finding::error(Code::Strict, message)]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strictness_fails_warnings_but_not_doubts() {
        let strictly = |finding: Finding| {
            let mut verdict = Verdict::new(vec![finding], None);
            verdict.strict();
            verdict.status()
        };
        assert_eq!(strictly(Finding::warning(Code::Outlier, "")), Status::Failed);
        assert_eq!(strictly(Finding::not_checked("")), Status::Incomplete);
        assert_eq!(strictly(Finding::note(Code::Renamed, "")), Status::Passed);
    }

    #[test]
    fn a_stored_status_is_not_taken_on_trust() {
        let mut stored = serde_json::to_value(Verdict::unusable("no such file")).unwrap();
        stored["status"] = "passed".into();
        stored["findings"] = serde_json::json!([]);
        assert_eq!(serde_json::from_value::<Verdict>(stored).unwrap().status(), Status::Incomplete);
    }
}
