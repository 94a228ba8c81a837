//! Long checks as jobs: recorded as they go, cancellable, resumable, and run here or under Slurm.
//!
//! A check breaks its work into [`Unit`]s and hands them to [`Run::complete`], which knows nothing
//! of what they are.

mod compare;
mod folder;
mod outcomes;
mod results;
mod run;
mod scan;
pub mod slurm;
mod verify;

use std::sync::{Arc, LazyLock};

use serde::Serialize;
use serde::de::DeserializeOwned;
use shardlens_shared::quant::{Fetcher, Recipe};
use shardlens_shared::source::Location;

pub use folder::{JobFolder, Spec};
pub use run::{Run, Stop, final_state};

use crate::error::Result;
use crate::source::{NativeSource, WorkerSource};
use crate::values::OnProgress;
use crate::work::{self, Done, Options, ResultReceiver};

/// A piece of a job that can be done anywhere, in any order, and twice.
pub trait Unit: Clone + Serialize + DeserializeOwned + Send + 'static {
    type Output: Clone + Serialize + DeserializeOwned + Send;

    /// Tells a Slurm task what its plan holds.
    const KIND: &str;
    /// What doing these is called, and what one of them is.
    const STAGE: &str;
    const NOUN: &str;

    /// The files that it reads.
    fn places(&self) -> Vec<&Location>;

    /// The bytes that it reads.
    fn size(&self) -> u64;

    /// Starts on `units`, whose results come back under their positions.
    fn start(machine: &Arc<NativeSource>, units: &[Self], options: Options) -> ResultReceiver<Self::Output>;

    /// Marks a result as one from an earlier run, if its report tells of those one by one.
    fn mark_reused(_: &mut Self::Output) {}

    /// Equal for units that have the same result on the same files.
    fn key(&self) -> String {
        let json = serde_json::to_vec(self).expect("plain data serialises");
        hex::encode(&<sha2::Sha256 as sha2::Digest>::digest(json)[..16])
    }
}

/// The files that `recipes` draw on, each once.
fn places_of<'a>(recipes: impl IntoIterator<Item = &'a Recipe>) -> Vec<&'a Location> {
    let mut places = Vec::new();
    for recipe in recipes.into_iter().flat_map(Recipe::family) {
        if !places.contains(&&*recipe.part.at) {
            places.push(&*recipe.part.at);
        }
    }
    places
}

/// Starts units that decode values, the largest first. `work` is handed what reads for it, and
/// what it tells its progress to, which answers whether to go on.
fn spread<U: Unit>(
    machine: &Arc<NativeSource>,
    units: &[U],
    options: Options,
    work: impl AsyncFn(&U, &mut Fetcher, OnProgress) -> Result<U::Output> + Clone + Send + 'static,
) -> ResultReceiver<U::Output> {
    let (machine, (sender, working)) = (machine.clone(), work::channel());
    let mut units: Vec<(usize, U)> = units.iter().cloned().enumerate().collect();
    units.sort_by_key(|(_, unit)| unit.size());
    sender.spread(units, options.threads(), async move |unit, sender| {
        let worker_source = WorkerSource::new(&machine);
        let advance = |bytes| {
            sender.advance(bytes);
            !sender.is_abandoned()
        };
        let output = work(&unit, &mut Fetcher::new(&worker_source), &advance).await?;
        worker_source.ensure_unchanged()?;
        Ok(Done { output, version: joint_version(unit.places().iter().map(|at| worker_source.version(at)).collect()) })
    });
    working
}

/// The version of several files together, if each has one.
fn joint_version(versions: Vec<Option<String>>) -> Option<String> {
    versions.into_iter().collect::<Option<Vec<String>>>().map(|all| all.join(" "))
}

/// Tells this process from all others that share the state folder.
pub fn process_id() -> &'static str {
    static ID: LazyLock<String> = LazyLock::new(crate::state::random::<8>);
    &ID
}

/// Cancels a job that another process runs, or that goes on under Slurm with nobody following it.
pub async fn cancel(job: &JobFolder) -> anyhow::Result<()> {
    if job.state().is_active() {
        job.ask_to_cancel()?;
    } else if slurm::array_of(job).is_some() {
        job.set_state(final_state(&Err(Stop::Cancelled)))?;
    }
    slurm::cancel(job).await
}
