//! Long checks as jobs: recorded as they go, cancellable, resumable, and run here or under Slurm.
//!
//! A check breaks its work into [`Unit`]s and hands them to [`Run::complete`], which knows nothing
//! of what they are.

mod folder;
mod ledger;
mod run;
pub mod slurm;
mod verify;

use std::sync::{Arc, LazyLock};

use serde::Serialize;
use serde::de::DeserializeOwned;
use shardlens_shared::source::Location;

pub use folder::{JobFolder, Spec};
pub use run::{Run, Stop, final_state};

use crate::hash::Options;
use crate::source::Machine;
use crate::work::Working;

/// A piece of a job that can be done anywhere, in any order, and twice.
pub trait Unit: Clone + Serialize + DeserializeOwned + 'static {
    type Output: Clone + Serialize + DeserializeOwned;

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
    fn start(machine: &Arc<Machine>, units: &[Self], options: Options) -> Working<Self::Output>;

    /// Marks a result as one from an earlier run.
    fn mark_reused(output: &mut Self::Output);

    /// Equal for units that have the same result on the same files.
    fn key(&self) -> String {
        let json = serde_json::to_vec(self).expect("plain data serialises");
        hex::encode(&<sha2::Sha256 as sha2::Digest>::digest(json)[..16])
    }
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
