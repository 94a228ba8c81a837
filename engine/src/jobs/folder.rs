//! A job's folder in the state: what was asked, how far it has come, and how it ended.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};
use shardlens_shared::api::{Job, JobState, Request};
use shardlens_shared::check::Report;

use crate::source::make_absolute;
use crate::{env, state};

/// How many of the latest jobs are listed, and searched for results to reuse.
const HISTORY: usize = 200;

/// A job whose owner has been silent for this many seconds is taken as killed.
const SILENCE: i64 = 60;

/// What was asked. Its paths are absolute.
#[derive(Clone, Serialize, Deserialize)]
pub struct Spec {
    pub created_at: String,
    pub request: Request,
    /// Further options for `sbatch`.
    pub sbatch: Vec<String>,
    /// The [`super::process_id`] of whoever made it.
    pub made_by: String,
}

impl Spec {
    pub fn new(mut request: Request, sbatch: Vec<String>) -> Self {
        request.task.places().into_iter().for_each(make_absolute);
        Self { created_at: state::now(), request, sbatch, made_by: super::process_id().to_owned() }
    }

    pub fn job(&self, id: &str, state: JobState) -> Job {
        let (kind, source) = (self.request.task.kind(), self.request.task.name());
        Job { id: id.to_owned(), kind, source, created_at: self.created_at.clone(), state, report: None, task: None }
    }
}

/// The last word of the process that runs a job.
#[derive(Serialize, Deserialize)]
struct Heartbeat {
    host: String,
    pid: i32,
    at: i64,
    state: JobState,
}

impl Heartbeat {
    fn is_alive(&self) -> bool {
        let exists = Pid::from_raw(self.pid).is_some_and(|pid| test_kill_process(pid).is_ok());
        jiff::Timestamp::now().as_second() - self.at < SILENCE && (exists || self.host != env::host_name())
    }
}

#[derive(Clone)]
pub struct JobFolder {
    pub id: String,
    path: PathBuf,
}

impl JobFolder {
    fn all() -> PathBuf {
        state::folder().join("jobs")
    }

    fn named(id: String) -> Self {
        Self { path: Self::all().join(&id), id }
    }

    pub fn new() -> Self {
        Self::named(state::new_id())
    }

    pub fn find(id: &str) -> Option<Self> {
        Some(Self::named(id.to_owned())).filter(|job| Job::is_id(id) && job.path.join("job.json").is_file())
    }

    pub fn named_by_user(id: &str) -> Result<Self> {
        Self::find(id).with_context(|| format!("there is no job {id}; `shardlens jobs` lists them"))
    }

    /// The latest jobs, newest first.
    pub fn history() -> impl Iterator<Item = Self> {
        state::names(&Self::all()).into_iter().rev().take(HISTORY).map(Self::named)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn results(&self) -> PathBuf {
        self.path.join("results")
    }

    /// Records a new job, or clears how an earlier run of it ended.
    pub fn begin(&self, spec: &Spec) -> Result<()> {
        for name in ["cancel", "report.json"] {
            _ = std::fs::remove_file(self.path.join(name));
        }
        state::write(&self.path.join("job.json"), spec)?;
        self.set_state(JobState::Queued)
    }

    /// Keeps a job that never got anywhere, such as one with a mistyped path, out of the history.
    pub fn discard_if_fruitless(&self) {
        if state::names(&self.results()).is_empty() {
            _ = std::fs::remove_dir_all(&self.path);
        }
    }

    pub fn spec(&self) -> Result<Spec> {
        state::read(&self.path.join("job.json"))
    }

    pub fn set_state(&self, state: JobState) -> Result<()> {
        let (pid, at) = (rustix::process::getpid().as_raw_pid(), jiff::Timestamp::now().as_second());
        state::write(&self.path.join("state.json"), &Heartbeat { host: env::host_name(), pid, at, state })
    }

    pub fn state(&self) -> JobState {
        match state::read::<Heartbeat>(&self.path.join("state.json")) {
            Ok(beat) if !beat.state.is_active() || beat.is_alive() => beat.state,
            _ => JobState::Stopped { reason: "its process ended".to_owned() },
        }
    }

    pub fn set_report(&self, report: &Report) -> Result<()> {
        state::write(&self.path.join("report.json"), report)
    }

    pub fn has_report(&self) -> bool {
        self.path.join("report.json").exists()
    }

    pub fn report(&self) -> Result<Report> {
        state::read(&self.path.join("report.json"))
    }

    /// Asks whichever process runs the job to stop.
    pub(super) fn ask_to_cancel(&self) -> Result<()> {
        state::write(&self.path.join("cancel"), &state::now())
    }

    pub fn is_cancelled(&self) -> bool {
        self.path.join("cancel").exists()
    }
}
