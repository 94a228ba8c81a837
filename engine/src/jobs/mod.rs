//! Long checks as jobs: recorded as they go, cancellable, resumable, and run here or under Slurm.
//!
//! [`Jobs`] starts each job as a `Run` on a thread of its own, and hands out a [`Job`] to follow it
//! by. The run asks its check for a list of `Unit`s, gets an outcome for each, and gives the outcomes
//! back to the check for a report. What it has done so far is in the job's folder.

mod batches;
mod compare;
mod fingerprint;
mod folder;
mod job;
mod outcomes;
mod results;
mod run;
mod scan;
mod slurm;
mod unit;
mod verify;

pub use job::{Job, Jobs};
pub use slurm::run_task as run_slurm_task;
