//! A job's units as a Slurm job array. Tasks and the submitter exchange only plain files.

mod commands;
mod follow;
mod queue;
mod resources;
mod submit;
mod task;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shardlens_shared::api::SlurmChoice;

pub use task::run_task;

use self::follow::Follower;
use super::folder::JobFolder;
use super::outcomes::Outcomes;
use super::run::Run;
use super::unit::Unit;
use crate::error::Result;
use crate::{runtime, state};

/// One submission of a job.
#[derive(Serialize, Deserialize)]
struct Attempt {
    id: String,
    array: commands::Array,
    binary: PathBuf,
    /// The keys of each task's units.
    tasks: Vec<Vec<String>>,
}

impl Attempt {
    fn record(job: &JobFolder) -> PathBuf {
        job.path().join("slurm.json")
    }

    fn latest(job: &JobFolder) -> Option<Self> {
        state::read(&Self::record(job)).ok()
    }

    /// Its plans, logs and progress.
    fn folder(job: &JobFolder, id: &str) -> PathBuf {
        job.path().join("slurm").join(id)
    }

    /// Slurm reuses its ids, so a finished attempt is forgotten.
    fn forget(job: &JobFolder) {
        _ = std::fs::remove_file(Self::record(job));
    }
}

/// The id of the job's array, if it may still be in the queue.
pub fn array_of(job: &JobFolder) -> Option<String> {
    Attempt::latest(job).map(|attempt| attempt.array.id)
}

/// Whether the job's array has tasks that have not ended, or may have since the queue cannot be asked.
pub fn is_at_work(job: &JobFolder) -> bool {
    let tasks = Attempt::latest(job).map(|attempt| runtime::block_on(attempt.array.tasks()));
    tasks.is_some_and(|tasks| tasks.map_or(true, |tasks| tasks.values().any(|task| !task.has_ended())))
}

pub async fn cancel(job: &JobFolder) -> Result<()> {
    if let Some(attempt) = Attempt::latest(job) {
        attempt.array.cancel().await?;
        Attempt::forget(job);
    }
    Ok(())
}

/// Follows the array of an earlier run if it is still at work, and submits what that leaves pending.
pub(super) async fn complete<U: Unit>(run: &Run, choice: &SlurmChoice, outcomes: &mut Outcomes<'_, U>) -> Result<()> {
    if let Some(earlier) = Attempt::latest(&run.folder).filter(|_| !outcomes.pending().is_empty())
        && earlier.array.tasks().await?.values().any(|task| !task.has_ended())
    {
        Follower::new(run, &earlier, outcomes).inherited().follow().await?;
    }
    if !outcomes.pending().is_empty() {
        let attempt = submit::submit(run, choice, outcomes).await?;
        Follower::new(run, &attempt, outcomes).follow().await?;
    }
    Attempt::forget(&run.folder);
    Ok(())
}
