//! The result of any job.

use serde::{Deserialize, Serialize};

use super::VerifyReport;
use crate::finding::{Finding, Status};
use crate::table::Table;

/// Links and job state hold this, so kinds and fields may be added but not changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Report {
    Verify(VerifyReport),
}

impl Report {
    pub fn status(&self) -> Status {
        Status::of(self.findings())
    }

    pub fn findings(&self) -> &[Finding] {
        match self {
            Self::Verify(report) => &report.findings,
        }
    }

    pub fn table(&self) -> Table {
        match self {
            Self::Verify(report) => report.table(),
        }
    }

    /// The verdict in a sentence.
    pub fn summary(&self) -> String {
        match self {
            Self::Verify(report) => report.summary(),
        }
    }
}
