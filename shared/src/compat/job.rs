//! The predecessor of [`JobInfo`].

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reports::Report;
use crate::api::{JobInfo, JobState, Kind, Task};
use crate::table::Table;

/// A job with a report that has no coverage. Prefer [`JobInfo`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    pub id: String,
    pub kind: Kind,
    pub source: String,
    pub created_at: String,
    #[serde(flatten)]
    pub state: JobState,
    /// Left out of the history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<Report>,
    /// Left out of the history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<Task>,
}

impl From<Job> for JobInfo {
    fn from(Job { id, kind, source, created_at, state, report, task }: Job) -> Self {
        Self {
            id,
            kind: kind.into(),
            source,
            created_at,
            state,
            strict: false,
            report: report.map(Into::into),
            task: task.map(Into::into),
        }
    }
}

impl Job {
    /// Whether `text` has the form of a job's id, and so is safe in a path or a route.
    pub fn is_id(text: &str) -> bool {
        JobInfo::is_id(text)
    }

    pub fn table(jobs: &[Self]) -> Table {
        let jobs: Vec<JobInfo> = jobs.iter().cloned().map(Into::into).collect();
        JobInfo::table(&jobs)
    }
}
