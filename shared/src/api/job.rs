//! How a job is getting on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Kind, Task};
use crate::human;
use crate::report::Report;
use crate::table::{Cell, Table, Tone};
use crate::verdict::Status;

/// How far a job has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// What is being done, in a few words.
    pub stage: String,
    /// What `done` and `total` count, such as `file`.
    pub unit: String,
    pub done: usize,
    pub total: usize,
    pub bytes_done: u64,
    pub bytes: u64,
    /// Since reading began.
    pub seconds: f64,
}

impl Progress {
    pub fn new(stage: &str, unit: &str, total: usize) -> Self {
        Self { stage: stage.to_owned(), unit: unit.to_owned(), total, ..Self::default() }
    }

    pub fn of_headers(done: usize, total: usize) -> Self {
        Self { done, ..Self::new("reading headers", "file", total) }
    }

    /// Between zero and one.
    pub fn share(&self) -> f64 {
        let share = match self.bytes {
            0 => self.done as f64 / self.total.max(1) as f64,
            bytes => self.bytes_done as f64 / bytes as f64,
        };
        share.min(1.0)
    }

    /// `hashing: 3 of 48 files, 12.0 GB of 176 GB, 2.1 GB/s, 1 min 18 s left`.
    pub fn line(&self) -> String {
        let mut line = self.stage.clone();
        if self.total > 0 {
            line += &format!(": {} of {}", human::number(self.done as u64), human::count(self.total, &self.unit));
        }
        if self.bytes > 0 {
            line += &format!(", {} of {}", human::bytes(self.bytes_done), human::bytes(self.bytes));
        }
        if self.bytes_done > 0 && self.seconds > 0.0 {
            let rate = self.bytes_done as f64 / self.seconds;
            let left = self.bytes.saturating_sub(self.bytes_done) as f64 / rate;
            line += &format!(", {}/s, {} left", human::bytes(rate as u64), human::duration(left));
        }
        line
    }
}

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
        Self { id, kind: task.kind(), source: task.name(), created_at, state, strict: false, report: None, task: None }
    }

    /// Whether `text` has the form of a job's id, and so is safe in a path or a route.
    pub fn is_id(text: &str) -> bool {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
    }

    pub fn table(jobs: &[Self]) -> Table {
        let row = |job: &Self| {
            let tone = match job.state {
                JobState::Finished { status } => status.into(),
                _ => Tone::Neutral,
            };
            [
                Cell::of_name(&job.id),
                Cell::of_text(job.kind),
                Cell::of_name(&job.source),
                Cell::Verdict(tone, job.state.label()),
            ]
        };
        Table::new(["job", "kind", "source", "state"], jobs.iter().map(row))
    }
}
