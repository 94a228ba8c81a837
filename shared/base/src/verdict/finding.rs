//! One thing that a check found, and the best status that it allows.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Code;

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
        let after_name = self.file.as_deref().and_then(|file| self.message.strip_prefix(file));
        after_name.and_then(|rest| rest.strip_prefix(": ")).unwrap_or(&self.message)
    }

    /// The best verdict that a report with this finding can have.
    pub fn status(&self) -> Status {
        match (self.severity, self.code) {
            (Severity::Error, _) => Status::Failed,
            (Severity::Warning, code) if code.is_doubt() => Status::Incomplete,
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
    /// The best status that `findings` allow. It takes an inventory to earn it.
    pub fn allowed_by(findings: &[Finding]) -> Self {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unchecked_work_makes_a_warning_count() {
        assert_eq!(Status::allowed_by(&[Finding::warning(Code::Resharded, "")]), Status::Passed);
        assert_eq!(Status::allowed_by(&[Finding::not_checked("")]), Status::Incomplete);
        assert_eq!(
            Status::allowed_by(&[Finding::not_checked(""), Finding::error(Code::Truncated, "")]),
            Status::Failed
        );
    }
}
