//! The findings that readers leave in manifests, headers and weights.
//!
//! Those types are released with this closed set of codes in them, so it cannot grow. Checks raise
//! the open set in [`crate::verdict`], which also has all the behaviour: this module only converts.

use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StringDeserializer};
use serde::{Deserialize, Serialize};

use crate::verdict;
pub use crate::verdict::{Severity, Status};

/// What kind of thing was found. Each alias is a later code that is read as the nearest one here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    TotalMismatch,
    #[serde(alias = "unused-claim")]
    NotChecked,
    Resharded,
    SizeChanged,
    MissingFile,
    SizeMismatch,
    CountMismatch,
    DigestMismatch,
    LfsPointer,
    #[serde(alias = "pickle-imports")]
    WrongFormat,
    Truncated,
    TrailingBytes,
    InvalidHeader,
    IndexMissingTensor,
    IndexUnlistedTensor,
    DuplicateTensor,
    #[serde(alias = "strict", alias = "failed")]
    UnusableInput,
    NoFileList,
    DuplicateEntry,
    GuessedDigest,
    SizeMeaning,
    #[serde(alias = "assumed-dtype", alias = "config-mismatch", alias = "empty-tensor", alias = "wrapper-prefix")]
    LayoutMismatch,
    UnknownDtype,
    #[serde(alias = "ambiguous-model")]
    StaleIndex,
    PartialDownload,
    PartialCopy,
    Reused,
    Unfinished,
    ReportedUnchanged,
    WindowMismatch,
    WindowsAgree,
    NextStep,
    ScaleMissing,
    #[serde(alias = "quant-config-mismatch")]
    ScaleShape,
    UnknownPacking,
    NonFinite,
    AllZero,
    ZeroScale,
    ActivationScale,
    #[serde(alias = "implausible-values")]
    Outlier,
    TensorAdded,
    TensorRemoved,
    #[serde(alias = "conversion-mismatch")]
    TensorChanged,
    FormatChanged,
    Renamed,
    Tied,
    SizeExplained,
    #[serde(alias = "setting-changed", alias = "unlisted-file")]
    FileChanged,
    UnusedPattern,
    MergeUnchanged,
    MergeTargetUnchanged,
    MergeDeltaMismatch,
    MergeRoundedAway,
    AdapterUnmatched,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// The code of the other set that has the same name.
fn same_code<T: DeserializeOwned>(code: impl fmt::Display) -> T {
    T::deserialize(StringDeserializer::<Error>::new(code.to_string())).expect("both sets know every code's name")
}

/// A [`verdict::Finding`] with one of the readers' codes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub message: String,
    /// The file concerned; the first of them in a folded finding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The tensor concerned; the first, if the message speaks of several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tensor: Option<String>,
    /// Every file that a folded finding stands for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
}

impl From<Finding> for verdict::Finding {
    fn from(Finding { code, severity, message, file, tensor, files }: Finding) -> Self {
        Self { code: same_code(code), severity, message, file, tensor, files }
    }
}

impl From<verdict::Finding> for Finding {
    fn from(verdict::Finding { code, severity, message, file, tensor, files }: verdict::Finding) -> Self {
        Self { code: same_code(code), severity, message, file, tensor, files }
    }
}

/// Findings of one set as findings of the other.
pub(crate) fn convert<A: Clone + Into<B>, B>(findings: &[A]) -> Vec<B> {
    findings.iter().cloned().map(Into::into).collect()
}

impl Finding {
    pub fn new(code: Code, severity: Severity, message: impl Into<String>) -> Self {
        Self { code, severity, message: message.into(), file: None, tensor: None, files: Vec::new() }
    }

    pub fn error(code: Code, message: impl Into<String>) -> Self {
        Self::new(code, Severity::Error, message)
    }

    pub fn warning(code: Code, message: impl Into<String>) -> Self {
        Self::new(code, Severity::Warning, message)
    }

    pub fn note(code: Code, message: impl Into<String>) -> Self {
        Self::new(code, Severity::Note, message)
    }

    /// Something asked for was left undone, which makes the report incomplete.
    pub fn not_checked(message: impl Into<String>) -> Self {
        verdict::Finding::not_checked(message).into()
    }

    /// The input could not be used, which makes the report incomplete.
    pub fn unusable(message: impl Into<String>) -> Self {
        verdict::Finding::unusable(message).into()
    }

    /// Names the file, in its field and at the start of the message.
    pub fn about(self, file: &str) -> Self {
        verdict::Finding::from(self).about(file).into()
    }

    /// Names the tensor, in its field and at the start of the message.
    pub fn about_tensor(self, tensor: &str) -> Self {
        verdict::Finding::from(self).about_tensor(tensor).into()
    }

    pub fn on_tensor(self, tensor: &str) -> Self {
        verdict::Finding::from(self).on_tensor(tensor).into()
    }

    /// The message without the file name that [`Finding::about`] put before it.
    pub fn cause(&self) -> &str {
        verdict::without_file_name(&self.message, self.file.as_deref())
    }

    /// The best verdict that a report with this finding can have.
    pub fn status(&self) -> Status {
        verdict::Finding::new(same_code(self.code), self.severity, "").status()
    }
}

impl Status {
    /// The best status that `findings` allow. A check's own status is that of its [`verdict::Verdict`].
    pub fn of(findings: &[Finding]) -> Self {
        findings.iter().map(Finding::status).max().unwrap_or(Self::Passed)
    }
}

/// Folds like findings about `total` files into one each, and puts the gravest first.
pub fn fold(findings: Vec<Finding>, total: usize) -> Vec<Finding> {
    convert(&verdict::fold_files(convert(&findings), total))
}

/// Folds like findings about tensors into one each, once there are too many to read.
pub fn fold_tensors(findings: Vec<Finding>) -> Vec<Finding> {
    convert(&verdict::fold_tensors(convert(&findings)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_like_findings_fold_and_keep_their_files() {
        let pointer = |n| Finding::error(Code::LfsPointer, format!("points to {n} bytes")).about(&format!("s{n}"));
        let mut findings = vec![Finding::note(Code::Reused, "a note")];
        findings.extend((0..5).map(pointer));
        let folded = fold(findings, 6);
        assert_eq!(folded.len(), 2);
        assert!(folded[0].message.starts_with("5 of 6 files are Git LFS pointers; run `git lfs pull`"));
        assert_eq!(folded[0].files, ["s0", "s1", "s2", "s3", "s4"]);
    }

    #[test]
    fn only_unchecked_work_makes_a_warning_count() {
        assert_eq!(Status::of(&[Finding::warning(Code::Resharded, "")]), Status::Passed);
        assert_eq!(Status::of(&[Finding::not_checked("")]), Status::Incomplete);
        assert_eq!(Status::of(&[Finding::not_checked(""), Finding::error(Code::Truncated, "")]), Status::Failed);
    }

    fn all_codes<T: JsonSchema + DeserializeOwned>() -> Vec<T> {
        let names = schemars::schema_for!(T).get("enum").unwrap().clone();
        serde_json::from_value(names).unwrap()
    }

    #[test]
    fn every_code_converts_and_keeps_its_status() {
        for severity in [Severity::Error, Severity::Warning, Severity::Note] {
            for code in all_codes::<verdict::Code>() {
                // These two are only ever errors.
                let is_error_only = matches!(code, verdict::Code::Strict | verdict::Code::Failed);
                let finding = verdict::Finding::new(code, if is_error_only { Severity::Error } else { severity }, "");
                assert_eq!(Finding::from(finding.clone()).status(), finding.status(), "{code}");
            }
        }
        for code in all_codes::<Code>() {
            assert_eq!(same_code::<Code>(same_code::<verdict::Code>(code)), code);
        }
    }
}
