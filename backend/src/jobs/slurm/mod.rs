//! A job's units as a Slurm job array. Tasks and the submitter exchange only plain files.

mod commands;
mod follow;
mod task;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use shardlens_shared::api::SlurmChoice;
use shardlens_shared::source::Location;

pub use task::run_task;

use super::run::Tally;
use super::{JobFolder, Run, Unit};
use crate::{env, hash, state};

/// Without `--tasks`, there is one task for this many bytes, up to `USUAL_TASKS`.
const BYTES_PER_TASK: u64 = 8_000_000_000;
const USUAL_TASKS: u64 = 64;

/// How long NFS may take to show a file, unless `SHARDLENS_SLURM_GRACE` gives other seconds.
const GRACE: Duration = Duration::from_secs(60);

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

fn grace() -> Result<Duration> {
    Ok(env::seconds("SHARDLENS_SLURM_GRACE")?.unwrap_or(GRACE))
}

/// The id of the job's array, if it may still be in the queue.
pub fn array_of(job: &JobFolder) -> Option<String> {
    Attempt::latest(job).map(|attempt| attempt.array.id)
}

pub async fn cancel(job: &JobFolder) -> Result<()> {
    if let Some(attempt) = Attempt::latest(job) {
        attempt.array.cancel().await?;
        Attempt::forget(job);
    }
    Ok(())
}

/// Follows the array of an earlier run if it is still at work, and else submits the open units.
pub(super) async fn complete<U: Unit>(run: &Run, choice: &SlurmChoice, tally: &mut Tally<'_, U>) -> Result<()> {
    if !tally.open().is_empty() {
        let attempt = match Attempt::latest(&run.folder) {
            Some(earlier) if earlier.array.tasks().await?.values().any(|task| !task.has_ended()) => earlier,
            _ => submit(run, choice, tally).await?,
        };
        follow::follow(run, &attempt, tally).await?;
    }
    Attempt::forget(&run.folder);
    Ok(())
}

async fn submit<U: Unit>(run: &Run, choice: &SlurmChoice, tally: &Tally<'_, U>) -> Result<Attempt> {
    let units: Vec<&U> = tally.open().into_iter().map(|n| &tally.units[n]).collect();
    let usual = tally.progress().bytes.div_ceil(BYTES_PER_TASK).clamp(1, USUAL_TASKS) as usize;
    ensure!(choice.tasks != Some(0), "a job array needs at least one task");
    let sizes: Vec<u64> = units.iter().map(|unit| unit.size()).collect();
    let bins = hash::balance(&sizes, choice.tasks.unwrap_or(usual));

    let id = state::new_id();
    let folder = Attempt::folder(&run.folder, &id);
    for (n, bin) in bins.iter().enumerate() {
        let plan = task::Plan {
            kind: U::KIND.to_owned(),
            units: bin.iter().map(|&unit| units[unit]).collect(),
            access: (**run.machine.access()).clone(),
            options: run.options,
            results: run.folder.results(),
            prefix: format!("{id}-{n}-"),
            progress: folder.join(format!("progress-{n}.json")),
        };
        state::write(&folder.join(format!("plan-{n}.json")), &plan)?;
    }
    let script = folder.join("task.sh");
    state::write_with(&script, |file| file.write_all(include_bytes!("task.sh")))?;

    let defaults = ["--job-name=shardlens", "--output=/dev/null", "--chdir=/"].map(str::to_owned);
    let chosen = [("partition", &choice.partition), ("account", &choice.account), ("time", &choice.time)];
    let chosen = chosen.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
    let threads = run.options.jobs.map(|jobs| format!("--cpus-per-task={jobs}"));
    let array = format!("--array=0-{}", bins.len() - 1);
    let options: Vec<String> = defaults
        .into_iter()
        .chain(threads)
        .chain(run.spec.sbatch.iter().cloned())
        .chain(chosen)
        .chain([array])
        .collect();

    let needed: Vec<&str> = units.iter().flat_map(|unit| unit.places()).flat_map(secrets_for).copied().collect();
    let binary = std::env::current_exe().context("the path of this binary is unknown")?;
    let patience = grace()?.as_secs().to_string();
    let array =
        commands::submit(&options, &script, &[binary.as_ref(), folder.as_ref(), patience.as_ref()], &needed).await?;
    let tasks = bins.iter().map(|bin| bin.iter().map(|&unit| units[unit].key()).collect()).collect();
    let attempt = Attempt { id, array, binary, tasks };
    state::write(&Attempt::record(&run.folder), &attempt)?;
    Ok(attempt)
}

/// How the names of the variables start that reading `at` may take.
fn secrets_for(at: &Location) -> &'static [&'static str] {
    match at {
        Location::Hub(_) => &["HF_", "HUGGING_FACE_"],
        Location::S3 { .. } => &["AWS_"],
        _ => &[],
    }
}
