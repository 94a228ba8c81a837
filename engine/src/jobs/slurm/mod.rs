//! A job's units as a Slurm job array. Tasks and the submitter exchange only plain files.

mod commands;
mod follow;
mod queue;
mod resources;
mod submit;
mod task;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shardlens_shared::api::SlurmChoice;
use shardlens_shared::work::Unit;

pub use task::run_task;

use self::follow::Follower;
use super::folder::JobFolder;
use super::outcomes::Outcomes;
use super::results::key_of;
use super::run::Run;
use crate::error::Result;
use crate::{runtime, state};

/// One submission. A check that has several rounds of units makes one for each.
#[derive(Serialize, Deserialize)]
struct Attempt {
    id: String,
    array: commands::Array,
    binary: PathBuf,
    /// The keys of each task's units.
    tasks: Vec<Vec<String>>,
}

impl Attempt {
    fn record(job: &JobFolder, id: &str) -> PathBuf {
        job.path().join(format!("slurm-{id}.json"))
    }

    /// Those that may still be in the queue, each with its record, oldest first.
    fn all(job: &JobFolder) -> Vec<(PathBuf, Self)> {
        let names =
            state::names(job.path()).into_iter().filter(|name| name.starts_with("slurm") && name.ends_with(".json"));
        let records = names.map(|name| job.path().join(name));
        records.filter_map(|record| state::read(&record).ok().map(|attempt| (record, attempt))).collect()
    }

    /// Its plans, logs and progress.
    fn folder(job: &JobFolder, id: &str) -> PathBuf {
        job.path().join("slurm").join(id)
    }

    async fn is_at_work(&self) -> Result<bool> {
        Ok(self.array.tasks().await?.values().any(|task| !task.has_ended()))
    }

    fn has_any_of<U: Unit>(&self, units: &[U]) -> bool {
        let keys: HashSet<&String> = self.tasks.iter().flatten().collect();
        units.iter().any(|unit| keys.contains(&key_of(unit)))
    }
}

/// Slurm reuses its ids, so a finished attempt is forgotten.
fn forget(record: &Path) {
    _ = std::fs::remove_file(record);
}

/// For a job that has its report.
pub fn forget_arrays(job: &JobFolder) {
    Attempt::all(job).iter().for_each(|(record, _)| forget(record));
}

/// The id of the job's latest array, if that may still be in the queue.
pub fn array_of(job: &JobFolder) -> Option<String> {
    Attempt::all(job).pop().map(|(_, attempt)| attempt.array.id)
}

/// Whether the job's arrays have tasks that have not ended, or may have since the queue cannot be asked.
pub fn is_at_work(job: &JobFolder) -> bool {
    Attempt::all(job).iter().any(|(_, attempt)| runtime::block_on(attempt.is_at_work()).unwrap_or(true))
}

pub async fn cancel(job: &JobFolder) -> Result<()> {
    for (record, attempt) in Attempt::all(job) {
        attempt.array.cancel().await?;
        forget(&record);
    }
    Ok(())
}

/// Follows an earlier run's array for these units if it is still at work, and submits what that leaves pending.
pub(super) async fn complete<U: Unit>(run: &Run, choice: &SlurmChoice, outcomes: &mut Outcomes<'_, U>) -> Result<()> {
    let units = outcomes.units;
    for (record, earlier) in Attempt::all(&run.folder).into_iter().filter(|(_, attempt)| attempt.has_any_of(units)) {
        if !outcomes.pending().is_empty() && earlier.is_at_work().await? {
            Follower::new(run, &earlier, outcomes).inherited().follow().await?;
        }
        forget(&record);
    }
    if !outcomes.pending().is_empty() {
        let attempt = submit::submit(run, choice, outcomes).await?;
        Follower::new(run, &attempt, outcomes).follow().await?;
        forget(&Attempt::record(&run.folder, &attempt.id));
    }
    Ok(())
}
