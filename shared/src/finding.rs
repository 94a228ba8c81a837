//! What a check found, and the verdict that follows from it.

use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::human;

/// What kind of thing was found. The kebab-case names are a stable interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    TotalMismatch,
    NotChecked,
    Resharded,
    SizeChanged,
    MissingFile,
    SizeMismatch,
    CountMismatch,
    DigestMismatch,
    LfsPointer,
    WrongFormat,
    Truncated,
    TrailingBytes,
    InvalidHeader,
    IndexMissingTensor,
    IndexUnlistedTensor,
    DuplicateTensor,
    UnusableInput,
    NoFileList,
    DuplicateEntry,
    GuessedDigest,
    SizeMeaning,
    LayoutMismatch,
    UnknownDtype,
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
    ScaleShape,
    UnknownPacking,
    NonFinite,
    AllZero,
    ZeroScale,
    ActivationScale,
    Outlier,
    TensorAdded,
    TensorRemoved,
    TensorChanged,
    FormatChanged,
    Renamed,
    Tied,
    SizeExplained,
    FileChanged,
    UnusedPattern,
    MergeUnchanged,
    MergeTargetUnchanged,
    MergeDeltaMismatch,
    MergeRoundedAway,
    AdapterUnmatched,
}

impl Code {
    /// Completes "12 of 48 files …" when findings of this code fold into one.
    fn of_many(self) -> &'static str {
        match self {
            Self::NotChecked => "were not checked",
            Self::MissingFile => "are missing",
            Self::SizeMismatch => "have the wrong size",
            Self::CountMismatch => "have the wrong number of keys or rows",
            Self::DigestMismatch => "have the wrong digest",
            Self::LfsPointer => "are Git LFS pointers; run `git lfs pull`",
            Self::WrongFormat => "are not what their names say",
            Self::Truncated => "are truncated",
            Self::TrailingBytes => "have trailing bytes",
            Self::InvalidHeader => "have an invalid header",
            Self::PartialDownload => "are leftovers of unfinished downloads",
            _ => "have this fault",
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// How much a finding matters, gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// One cause, with its numbers and, where there is one, its fix.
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
        Self::warning(Code::NotChecked, message)
    }

    /// The input could not be used, which makes the report incomplete.
    pub fn unusable(message: impl Into<String>) -> Self {
        Self::warning(Code::UnusableInput, message)
    }

    /// Names the file, in its field and at the start of the message.
    pub fn about(mut self, file: &str) -> Self {
        self.message = format!("{file}: {}", self.message);
        self.file = Some(file.to_owned());
        self
    }

    /// Names the tensor, in its field and at the start of the message.
    pub fn about_tensor(self, tensor: &str) -> Self {
        Self { message: format!("{tensor}: {}", self.message), ..self.on_tensor(tensor) }
    }

    pub fn on_tensor(mut self, tensor: &str) -> Self {
        self.tensor = Some(tensor.to_owned());
        self
    }

    /// The message without the file name that [`Finding::about`] put before it.
    pub fn cause(&self) -> &str {
        let without_name = |file: &String| self.message.strip_prefix(file.as_str())?.strip_prefix(": ");
        self.file.as_ref().and_then(without_name).unwrap_or(&self.message)
    }

    /// The best verdict that a report with this finding can have.
    pub fn status(&self) -> Status {
        match (self.severity, self.code) {
            (Severity::Error, _) => Status::Failed,
            (Severity::Warning, Code::NotChecked | Code::UnusableInput | Code::NoFileList) => Status::Incomplete,
            _ => Status::Passed,
        }
    }
}

/// The verdict of a report, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Incomplete,
    Failed,
}

impl Status {
    pub fn of(findings: &[Finding]) -> Self {
        findings.iter().map(Finding::status).max().unwrap_or(Self::Passed)
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Passed => 0,
            Self::Failed => 1,
            Self::Incomplete => 2,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// Up to this many like findings are easier to read one by one.
const KEPT_APART: usize = 3;

/// Folds like findings about `total` files into one each, and puts the gravest first.
pub fn fold(findings: Vec<Finding>, total: usize) -> Vec<Finding> {
    let share = |group: &[Finding]| {
        format!("{} of {}", human::number(group.len() as u64), human::count(total.max(group.len()), "file"))
    };
    let same_cause = fold_by(
        findings,
        |finding| finding.cause().to_owned(),
        |group| format!("{} ({}): {}", share(group), human::some(&names(group)), group[0].cause()),
    );
    let mut same_code = fold_by(
        same_cause,
        |_| String::new(),
        |group| format!("{} {}. The first is {}", share(group), group[0].code.of_many(), group[0].message),
    );
    same_code.sort_by_key(|finding| finding.severity);
    same_code
}

/// Folds like findings about tensors into one each, once there are too many to read.
pub fn fold_tensors(findings: Vec<Finding>) -> Vec<Finding> {
    const READABLE: usize = 10;
    let mut groups: IndexMap<_, Vec<Finding>> = IndexMap::new();
    findings.into_iter().for_each(|finding| groups.entry((finding.code, finding.severity)).or_default().push(finding));
    let fold = |mut group: Vec<Finding>| {
        let kept = if group[0].severity == Severity::Note { KEPT_APART } else { READABLE };
        if group.len() > kept + 1 {
            let rest: Vec<String> = group[kept..].iter().filter_map(|finding| finding.tensor.clone()).collect();
            group.truncate(kept + 1);
            group[kept].message =
                format!("likewise for {}: {}", human::count(rest.len(), "more tensor"), human::some(&rest));
        }
        group
    };
    groups.into_values().flat_map(fold).collect()
}

fn names(group: &[Finding]) -> Vec<String> {
    group.iter().filter_map(|finding| finding.file.clone()).collect()
}

fn fold_by(
    findings: Vec<Finding>,
    likeness: impl Fn(&Finding) -> String,
    message: impl Fn(&[Finding]) -> String,
) -> Vec<Finding> {
    let mut groups: IndexMap<_, Vec<Finding>> = IndexMap::new();
    for finding in findings {
        let foldable = finding.file.is_some() && finding.files.is_empty();
        let key = foldable.then(|| (finding.code, finding.severity, likeness(&finding)));
        groups.entry(key).or_default().push(finding);
    }
    let mut folded = Vec::new();
    for (key, group) in groups {
        if key.is_none() || group.len() <= KEPT_APART {
            folded.extend(group);
        } else {
            folded.push(Finding { message: message(&group), files: names(&group), ..group[0].clone() });
        }
    }
    folded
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
}
