//! How a job is getting on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Kind, Progress, Task};
use crate::report::Report;
use crate::table::{Cell, Table, Tone};
use crate::verdict::Status;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum JobState {
    Queued,
    Running {
        progress: Progress,
    },
    Finished {
        status: Status,
    },
    /// It was cancelled or killed, or its source could not be opened. It can be resumed.
    Stopped {
        reason: String,
    },
}

impl JobState {
    pub fn is_active(&self) -> bool {
        matches!(self, Self::Queued | Self::Running { .. })
    }

    pub fn label(&self) -> String {
        match self {
            Self::Queued => "queued".to_owned(),
            Self::Running { progress } => progress.line(),
            Self::Finished { status } => status.to_string(),
            Self::Stopped { reason } => format!("stopped: {reason}"),
        }
    }
}

/// A job, as the history lists it and the page follows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobInfo {
    pub id: String,
    pub kind: Kind,
    pub source: String,
    pub created_at: String,
    #[serde(flatten)]
    pub state: JobState,
    /// Whether warnings fail it.
    #[serde(default)]
    pub strict: bool,
    /// Whether it was asked to read only headers, or a sample.
    #[serde(default)]
    pub shallow: bool,
    /// Left out of the history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<Report>,
    /// Left out of the history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<Task>,
}

impl JobInfo {
    /// A job as the history lists it, without its report and task.
    pub fn new(id: String, task: &Task, created_at: String, state: JobState) -> Self {
        let (kind, source, shallow) = (task.kind(), task.name(), !task.reads_all());
        Self { id, kind, source, created_at, state, strict: false, shallow, report: None, task: None }
    }

    /// Whether `text` has the form of a job's id, and so is safe in a path or a route.
    pub fn is_id(text: &str) -> bool {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
    }

    pub fn table(jobs: &[Self]) -> Table {
        let row = |job: &Self| {
            let state = match job.state {
                JobState::Finished { status: Status::Passed } if job.shallow => {
                    Cell::Verdict(Tone::Neutral, "no faults in headers".to_owned())
                }
                JobState::Finished { status } => Cell::Verdict(status.into(), job.state.label()),
                _ => Cell::Verdict(Tone::Neutral, job.state.label()),
            };
            [Cell::of_name(&job.id), Cell::of_text(job.kind), Cell::of_name(&job.source), state]
        };
        Table::new(["job", "kind", "source", "state"], jobs.iter().map(row))
    }
}
