//! A job's folder in the state: what was asked, how far it has come, and how it ended.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};
use shardlens_shared::api::{JobInfo, JobState, Request};
use shardlens_shared::report::Report;
use shardlens_shared::watch::Sightings;

use crate::error::{Error, Result};
use crate::{state, system};

/// How many of the latest jobs are listed, and searched for results to reuse.
const HISTORY: usize = 200;

/// A job whose owner has been silent for this many seconds is taken as killed.
const SILENCE: i64 = 60;

/// A report with more rows than this is compressed, and has the second name.
const MOST_PLAIN_ROWS: usize = 1000;
const REPORT: &str = "report.json";
const LARGE_REPORT: &str = "report.json.gz";

/// The files that its report is about, as they were then.
const SIGHTINGS: &str = "seen.json";

/// What was asked, when, and by whom.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "StoredSpec", into = "StoredSpec")]
pub struct Spec {
    pub created_at: String,
    pub request: Request,
    /// The random id of the engine that last started it.
    pub made_by: String,
}

/// The layout of `job.json`.
#[derive(Serialize, Deserialize)]
struct StoredSpec {
    created_at: String,
    request: Request,
    #[serde(default)]
    strict: bool,
    sbatch: Vec<String>,
    made_by: String,
}

impl From<StoredSpec> for Spec {
    fn from(StoredSpec { created_at, mut request, strict, sbatch, made_by }: StoredSpec) -> Self {
        request.strict = strict;
        if let Some(slurm) = &mut request.slurm {
            slurm.sbatch = sbatch;
        }
        Self { created_at, request, made_by }
    }
}

impl From<Spec> for StoredSpec {
    fn from(Spec { created_at, mut request, made_by }: Spec) -> Self {
        let strict = std::mem::take(&mut request.strict);
        let sbatch = request.slurm.as_ref().map(|slurm| slurm.sbatch.clone()).unwrap_or_default();
        Self { created_at, request, strict, sbatch, made_by }
    }
}

/// The last word of the process that runs a job.
#[derive(Serialize, Deserialize)]
struct Heartbeat {
    host: String,
    pid: i32,
    /// In seconds since 1970.
    at: i64,
    state: JobState,
}

impl Heartbeat {
    fn is_alive(&self) -> bool {
        let is_recent = jiff::Timestamp::now().as_second() - self.at < SILENCE;
        let process_exists = Pid::from_raw(self.pid).is_some_and(|pid| test_kill_process(pid).is_ok());
        // A process on another machine cannot be looked for.
        is_recent && (process_exists || self.host != system::host_name())
    }
}

#[derive(Clone)]
pub struct JobFolder {
    pub id: String,
    path: PathBuf,
}

impl JobFolder {
    /// The folder that holds those of all jobs.
    pub fn parent(state_dir: &Path) -> PathBuf {
        state_dir.join("jobs")
    }

    fn named(state_dir: &Path, id: String) -> Self {
        Self { path: Self::parent(state_dir).join(&id), id }
    }

    pub fn new(state_dir: &Path) -> Self {
        Self::named(state_dir, state::new_id())
    }

    pub fn find(state_dir: &Path, id: &str) -> Option<Self> {
        let folder = Self::named(state_dir, id.to_owned());
        (JobInfo::is_id(id) && folder.path.join("job.json").is_file()).then_some(folder)
    }

    /// Newest first.
    pub fn all(state_dir: &Path) -> impl Iterator<Item = Self> {
        let ids = state::names(&Self::parent(state_dir));
        ids.into_iter().rev().filter(|id| JobInfo::is_id(id)).map(|id| Self::named(state_dir, id))
    }

    /// The latest jobs, newest first.
    pub fn history(state_dir: &Path) -> impl Iterator<Item = Self> {
        Self::all(state_dir).take(HISTORY)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn results(&self) -> PathBuf {
        self.path.join("results")
    }

    fn sources_path(&self, kind: &str) -> PathBuf {
        self.path.join(format!("sources-{kind}.json"))
    }

    /// Notes the keys of the files that its units of this `kind` read, so that a search for results to
    /// reuse can pass over jobs about other files without reading their results.
    pub fn set_sources(&self, kind: &str, keys: &HashSet<String>) -> Result<()> {
        state::write(&self.sources_path(kind), keys)
    }

    pub fn has_any_source(&self, kind: &str, keys: &HashSet<String>) -> bool {
        state::read::<HashSet<String>>(&self.sources_path(kind)).is_ok_and(|own| !own.is_disjoint(keys))
    }

    /// Records a new job, or clears how an earlier run of it ended.
    pub fn begin(&self, spec: &Spec) -> Result<()> {
        for name in ["cancel", REPORT, LARGE_REPORT, SIGHTINGS] {
            _ = std::fs::remove_file(self.path.join(name));
        }
        state::write(&self.path.join("job.json"), spec)?;
        self.set_state(JobState::Queued)
    }

    pub fn remove_if_empty(&self) {
        if state::names(&self.results()).is_empty() && !self.has_report() {
            _ = std::fs::remove_dir_all(&self.path);
        }
    }

    pub fn spec(&self) -> Result<Spec> {
        state::read(&self.path.join("job.json"))
    }

    pub fn set_state(&self, state: JobState) -> Result<()> {
        let (pid, at) = (rustix::process::getpid().as_raw_pid(), jiff::Timestamp::now().as_second());
        state::write(&self.path.join("state.json"), &Heartbeat { host: system::host_name(), pid, at, state })
    }

    pub fn state(&self) -> JobState {
        match state::read::<Heartbeat>(&self.path.join("state.json")) {
            Ok(beat) if !beat.state.is_active() || beat.is_alive() => beat.state,
            _ => JobState::Stopped { reason: "its process ended".to_owned() },
        }
    }

    pub fn set_report(&self, report: &Report) -> Result<()> {
        state::write(&self.path.join(if report.row_count() > MOST_PLAIN_ROWS { LARGE_REPORT } else { REPORT }), report)
    }

    pub fn set_sightings(&self, sightings: &Sightings) -> Result<()> {
        state::write(&self.path.join(SIGHTINGS), sightings)
    }

    /// `None` unless it has finished, in format version 3 or later.
    pub fn sightings(&self) -> Option<Sightings> {
        state::read(&self.path.join(SIGHTINGS)).ok()
    }

    /// `None` if it has no report.
    pub fn report_path(&self) -> Option<PathBuf> {
        [REPORT, LARGE_REPORT].into_iter().map(|name| self.path.join(name)).find(|path| path.exists())
    }

    pub fn has_report(&self) -> bool {
        self.report_path().is_some()
    }

    pub fn report(&self) -> Result<Report> {
        state::read(&self.report_path().unwrap_or_else(|| self.path.join(REPORT)))
    }

    /// When anything was last heard of it.
    pub fn last_change(&self) -> Option<SystemTime> {
        [self.path.join("state.json"), self.path.clone()].iter().find_map(|path| path.metadata().ok()?.modified().ok())
    }

    /// Whether Shardlens made it. Users keep folders and links of their own in all sorts of places.
    pub fn is_job(&self) -> bool {
        let has_our_name = self.id.split('-').map(str::len).eq(state::ID_PARTS);
        has_our_name && !self.path.is_symlink() && self.path.join("job.json").is_file()
    }

    pub fn remove(&self) -> Result<()> {
        std::fs::remove_dir_all(&self.path).map_err(|cause| Error::state(&self.path, "deleted", cause))
    }

    /// Asks whichever process runs the job to stop.
    pub fn ask_to_cancel(&self) -> Result<()> {
        state::write(&self.path.join("cancel"), &system::now())
    }

    pub fn is_cancelled(&self) -> bool {
        self.path.join("cancel").exists()
    }
}
