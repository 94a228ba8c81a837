//! Long checks as jobs: recorded as they go, cancellable, resumable, and run here or under Slurm.
//!
//! [`Jobs`] starts each job as a `Run` on a thread of its own, and hands out a [`Job`] to follow it
//! by. The run is the `Runner` of its check, and records each unit's outcome in the job's folder.

mod batches;
mod folder;
mod job;
mod outcomes;
mod recorded;
mod results;
mod run;
mod slurm;
mod start;

pub use job::{Job, Jobs};
pub use slurm::run_task as run_slurm_task;
