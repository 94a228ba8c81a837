//! What the viewer and the server say to each other. `docs/server.md` lists the routes.

use serde::{Deserialize, Serialize};

use crate::check::{Depth, VerifyReport};
use crate::checkpoint::{Input, Placement};
use crate::finding::Status;
use crate::human;

/// Response headers of `api/read`, which carry the fields of a [`crate::source::Reading`].
pub mod read_headers {
    pub const START: &str = "x-start";
    pub const SIZE: &str = "x-size";
    pub const VERSION: &str = "x-version";
}

/// How the server was started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub version: String,
    pub sources: Vec<String>,
    pub placement: Placement,
    pub hub_endpoint: String,
    /// Where shared links should point, if not at this server.
    pub viewer_url: Option<String>,
    /// Whether `sbatch` is there.
    pub slurm: bool,
}

/// How to spread hashing over a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SlurmChoice {
    pub partition: Option<String>,
    pub account: Option<String>,
    pub time: Option<String>,
    /// Tasks in the job array; by default, one for every few gigabytes.
    pub tasks: Option<usize>,
}

/// What to verify.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VerifyRequest {
    pub source: Input,
    #[serde(flatten)]
    pub placement: Placement,
    #[serde(default)]
    pub depth: Depth,
    /// Take digests from earlier jobs for files that have not changed.
    #[serde(default)]
    pub reuse: bool,
    #[serde(default)]
    pub slurm: Option<SlurmChoice>,
}

/// How far a job has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// What is being done, in a few words.
    pub stage: String,
    pub files_done: usize,
    pub files: usize,
    pub bytes_done: u64,
    pub bytes: u64,
    /// Since hashing began.
    pub seconds: f64,
}

impl Progress {
    /// Between zero and one.
    pub fn share(&self) -> f64 {
        let share = match self.bytes {
            0 => self.files_done as f64 / self.files.max(1) as f64,
            bytes => self.bytes_done as f64 / bytes as f64,
        };
        share.min(1.0)
    }

    /// `hashing: 3 of 48 files, 12.0 GB of 176 GB, 2.1 GB/s, 1 min 18 s left`.
    pub fn line(&self) -> String {
        let mut line = self.stage.clone();
        if self.files > 0 {
            line += &format!(": {} of {}", human::number(self.files_done as u64), human::count(self.files, "file"));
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub source: String,
    pub created_at: String,
    #[serde(flatten)]
    pub state: JobState,
    /// Left out of the history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<VerifyReport>,
    /// The manifest's text, if the job was given that instead of an address. Left out of the history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<String>,
}
