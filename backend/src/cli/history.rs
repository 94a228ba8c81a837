//! `shardlens jobs` and `shardlens cancel`.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use shardlens_engine::{Engine, Job};
use shardlens_shared::api::JobInfo;
use shardlens_shared::human;
use shardlens_shared::verdict::Status;

use super::Output;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// List the latest jobs, of commands and servers alike
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  shardlens jobs --json | jq -r '.jobs[0].id'\n  shardlens jobs --prune 30")]
pub struct Jobs {
    /// Delete the reports and results of the jobs that have ended: all, or those older than DAYS. Saved reports stay
    #[arg(long, value_name = "DAYS", num_args = 0..=1, default_missing_value = "0")]
    prune: Option<u32>,
}

impl Jobs {
    pub fn run(self, out: &mut Output) -> Result<Status> {
        let engine = super::engine()?;
        let pruned = self.prune.map(|days| engine.prune_jobs(DAY * days)).transpose()?;
        let jobs: Vec<JobInfo> = engine.jobs().iter().map(Job::info).collect();
        if out.is_json {
            out.answer(&[], json!({ "jobs": jobs, "pruned": pruned.unwrap_or_default() }));
        } else if let Some(pruned) = pruned {
            out.line(format!("Deleted {}.", human::count(pruned.len(), "job")));
        } else if jobs.is_empty() {
            out.line("There are no jobs yet.");
        } else {
            out.table(&JobInfo::table(&jobs));
        }
        Ok(Status::Passed)
    }
}

/// Stop a job, and its Slurm tasks; what it has finished stays recorded
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shardlens cancel 20260114-093005-4127be01c")]
pub struct Cancel {
    /// An id from `shardlens jobs`
    job: String,
}

impl Cancel {
    pub fn run(self, out: &mut Output) -> Result<Status> {
        let Self { job } = self;
        let cancelled = find_job(&super::engine()?, &job)?.cancel()?;
        if out.is_json {
            out.answer(&[], json!({ "job": job, "cancelled": cancelled }));
        } else {
            out.line(format!("Job {job} {}.", if cancelled { "is cancelled" } else { "had already ended" }));
        }
        Ok(Status::Passed)
    }
}

/// The job whose id the user gave.
pub fn find_job(engine: &Engine, id: &str) -> Result<Job> {
    engine.job(id)?.with_context(|| format!("there is no job {id}; `shardlens jobs` lists them"))
}
