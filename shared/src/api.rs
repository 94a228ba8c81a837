//! What the viewer and the server say to each other. `docs/server.md` lists the routes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::check::{Depth, Extent, Report};
use crate::checkpoint::{Input, Placement};
use crate::finding::Status;
use crate::human;
use crate::source::Location;
use crate::table::{Cell, Table, Tone};

/// The request header that carries the access token. `Authorization: Bearer` does too.
pub const TOKEN_HEADER: &str = "x-shardlens-token";

/// Response headers of `api/read`, which carry the fields of a [`crate::source::Reading`].
pub mod read_headers {
    pub const START: &str = "x-start";
    pub const SIZE: &str = "x-size";
    pub const VERSION: &str = "x-version";
}

/// How the server was started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    pub version: String,
    pub sources: Vec<String>,
    /// The folders that may be browsed.
    pub folders: Vec<String>,
    pub placement: Placement,
    pub hub_endpoint: String,
    /// Where shared links should point, if not at this server.
    pub viewer_url: Option<String>,
    /// Whether `sbatch` is there.
    pub slurm: bool,
}

/// How to spread hashing over a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SlurmChoice {
    pub partition: Option<String>,
    pub account: Option<String>,
    pub time: Option<String>,
    /// Tasks in the job array; by default, one for every few gigabytes.
    pub tasks: Option<usize>,
}

/// What to verify.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VerifyRequest {
    pub source: Input,
    #[serde(flatten)]
    pub placement: Placement,
    #[serde(default)]
    pub depth: Depth,
}

/// What to scan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScanRequest {
    pub source: Input,
    #[serde(flatten)]
    pub placement: Placement,
}

/// What to compare.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DiffRequest {
    pub base: Location,
    pub other: Location,
    #[serde(default)]
    pub depth: Extent,
    /// Patterns for the only weights that may differ.
    #[serde(default)]
    pub only_changed: Vec<String>,
}

/// Which merge to check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MergeRequest {
    pub base: Location,
    pub merged: Location,
    pub adapter: Location,
}

/// What a job is to find out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Task {
    Verify(VerifyRequest),
    Scan(ScanRequest),
    Diff(DiffRequest),
    CheckMerge(MergeRequest),
}

/// A task, and how to go about it. Job state holds this, so fields may be added but not changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    #[serde(flatten)]
    pub task: Task,
    /// Take results from earlier jobs for files that have not changed.
    #[serde(default)]
    pub reuse: bool,
    #[serde(default)]
    pub slurm: Option<SlurmChoice>,
}

impl Task {
    /// The command that does the same.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Verify(_) => "verify",
            Self::Scan(_) => "scan",
            Self::Diff(_) => "diff",
            Self::CheckMerge(_) => "check-merge",
        }
    }

    /// What it is about.
    pub fn name(&self) -> String {
        match self {
            Self::Verify(VerifyRequest { source, .. }) | Self::Scan(ScanRequest { source, .. }) => source.name(),
            Self::Diff(DiffRequest { base, other, .. })
            | Self::CheckMerge(MergeRequest { base, merged: other, .. }) => format!("{base} → {other}"),
        }
    }

    /// Every place that it names.
    pub fn places(&mut self) -> Vec<&mut Location> {
        match self {
            Self::Verify(VerifyRequest { source, placement, .. }) | Self::Scan(ScanRequest { source, placement }) => {
                source.at_mut().into_iter().chain(placement.places()).collect()
            }
            Self::Diff(DiffRequest { base, other, .. }) => vec![base, other],
            Self::CheckMerge(MergeRequest { base, merged, adapter }) => vec![base, merged, adapter],
        }
    }
}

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
pub struct Job {
    pub id: String,
    pub kind: String,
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

impl Job {
    pub fn table(jobs: &[Self]) -> Table {
        let row = |job: &Self| {
            let tone = match job.state {
                JobState::Finished { status } => status.into(),
                _ => Tone::Neutral,
            };
            [
                Cell::of_name(&job.id),
                Cell::of_text(&job.kind),
                Cell::of_name(&job.source),
                Cell::Verdict(tone, job.state.label()),
            ]
        };
        Table::new(["job", "kind", "source", "state"], jobs.iter().map(row))
    }
}

/// A report that the server keeps for anyone who has its address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Saved {
    /// Unguessable.
    pub id: String,
    pub name: String,
    pub saved_at: String,
    pub status: Status,
}

impl Saved {
    pub fn table(all: &[Self]) -> Table {
        let row = |saved: &Self| {
            [
                Cell::of_name(&saved.name),
                Cell::Verdict(saved.status.into(), saved.status.to_string()),
                Cell::of_text(&saved.saved_at),
                Cell::of_name(&saved.id),
            ]
        };
        Table::new(["report", "status", "saved", "id"], all.iter().map(row))
    }
}

/// A name in a folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Child {
    pub name: String,
    /// `None` for a folder.
    pub size: Option<u64>,
}
