//! Splits a job's pending units into plans, and submits an array with a task for each.

use shardlens_shared::api::SlurmChoice;
use shardlens_shared::source::Location;
use shardlens_shared::work::Unit;

use super::resources::Resources;
use super::task::{Plan, TaskOptions};
use super::{Attempt, commands};
use crate::error::{Error, Result};
use crate::jobs::outcomes::Outcomes;
use crate::jobs::results::key_of;
use crate::jobs::run::Run;
use crate::jobs::start::needs_gpu;
use crate::{hash, state, system};

/// Without `--tasks`, there is one task for this many bytes, up to `USUAL_TASKS`.
const BYTES_PER_TASK: u64 = 8_000_000_000;
const USUAL_TASKS: u64 = 64;

pub(super) async fn submit<U: Unit>(run: &Run, choice: &SlurmChoice, outcomes: &Outcomes<'_, U>) -> Result<Attempt> {
    let shares = split_by_bytes(choice, outcomes)?;
    let id = state::new_id();
    let folder = Attempt::folder(&run.folder, &id);
    for (n, units) in shares.iter().enumerate() {
        let plan = Plan {
            kind: U::KIND.to_owned(),
            units: units.clone(),
            access: run.config.access.clone(),
            options: TaskOptions { jobs: run.config.threads, kernel: run.config.kernel, device: run.config.device },
            results: run.folder.results(),
            prefix: format!("{id}-{n}-"),
            progress: folder.join(format!("progress-{n}.json")),
        };
        state::write(&folder.join(format!("plan-{n}.json")), &plan)?;
    }
    let script = folder.join("task.sh");
    system::write_private_file(&script, |file| file.write_all(include_bytes!("task.sh")))?;

    let binary = run.config.slurm_binary.clone().map_or_else(std::env::current_exe, Ok);
    let binary = binary.map_err(|error| Error::Slurm(format!("the path of this binary is unknown: {error}")))?;
    let grace_seconds = run.config.slurm_grace.as_secs().to_string();
    let arguments = [binary.as_ref(), folder.as_ref(), grace_seconds.as_ref()];
    let places = shares.iter().flatten().flat_map(|unit| unit.files());
    let needed: Vec<&str> = places.flat_map(secrets_for).copied().collect();
    let resources = Resources::new(&run.config, needs_gpu::<U>(&run.config), &choice.sbatch)
        .within(commands::most_node_memory().await);
    let sbatch = commands::sbatch(&options(resources, choice, shares.len()), &script, &arguments, &needed);

    let tasks = shares.iter().map(|units| units.iter().map(key_of).collect()).collect();
    let record = Attempt::record(&run.folder, &id);
    let submitting = run.control.submitting.clone().lock_owned().await;
    // A task of its own, since this future is dropped when the job is stopped.
    let submitted = tokio::spawn(async move {
        let _submitting = submitting;
        let attempt = Attempt { id, array: commands::submit(sbatch).await?, binary, tasks };
        state::write(&record, &attempt).map(|()| attempt)
    });
    submitted.await.map_err(|error| Error::Internal(error.to_string()))?
}

/// The units of each task, in about equal bytes.
fn split_by_bytes<'a, U: Unit>(choice: &SlurmChoice, outcomes: &Outcomes<'a, U>) -> Result<Vec<Vec<&'a U>>> {
    if choice.tasks == Some(0) {
        return Err(Error::Slurm("a job array needs at least one task".to_owned()));
    }
    let usual = outcomes.progress().bytes.div_ceil(BYTES_PER_TASK).clamp(1, USUAL_TASKS) as usize;
    let units: Vec<&U> = outcomes.pending().into_iter().map(|n| &outcomes.units[n]).collect();
    let sizes: Vec<u64> = units.iter().map(|unit| unit.bytes()).collect();
    let bins = hash::balance(&sizes, choice.tasks.unwrap_or(usual));
    Ok(bins.iter().map(|bin| bin.iter().map(|&n| units[n]).collect()).collect())
}

/// Later options override earlier ones.
fn options(resources: Resources, choice: &SlurmChoice, tasks: usize) -> Vec<String> {
    // A site may export nothing by default, and the environment of sbatch is just what the tasks need.
    let mut options =
        ["--job-name=shardlens", "--output=/dev/null", "--chdir=/", "--export=ALL"].map(str::to_owned).to_vec();
    options.extend(resources.options());
    options.extend_from_slice(&choice.sbatch);
    for (name, value) in [("partition", &choice.partition), ("account", &choice.account), ("time", &choice.time)] {
        options.extend(value.as_ref().map(|value| format!("--{name}={value}")));
    }
    options.push(format!("--array=0-{}", tasks - 1));
    options
}

/// The prefixes of the secret variables that a task needs in order to read `at`.
fn secrets_for(at: &Location) -> &'static [&'static str] {
    match at {
        Location::Hub(_) => &["HF_", "HUGGING_FACE_"],
        Location::S3 { .. } => &["AWS_"],
        _ => &[],
    }
}
