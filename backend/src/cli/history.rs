//! `shardlens jobs` and `shardlens cancel`.

use anyhow::Result;
use serde_json::json;
use shardlens_shared::api::Job;
use shardlens_shared::finding::Status;

use super::Output;
use crate::jobs::{self, JobFolder, slurm};

/// List the latest jobs, of commands and servers alike
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shardlens jobs --json | jq -r '.jobs[0].id'")]
pub struct Jobs {}

impl Jobs {
    pub fn run(self, out: &mut Output) -> Result<Status> {
        let job = |folder: JobFolder| Some(folder.spec().ok()?.job(&folder.id, folder.state()));
        let jobs: Vec<Job> = JobFolder::history().filter_map(job).collect();
        if out.is_json {
            out.answer(&[], json!({ "jobs": jobs }));
        } else if jobs.is_empty() {
            out.line("There are no jobs yet.");
        } else {
            out.table(&Job::table(&jobs));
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
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let Self { job } = self;
        let folder = JobFolder::named_by_user(&job)?;
        let cancelled = folder.state().is_active() || slurm::array_of(&folder).is_some();
        jobs::cancel(&folder).await?;
        if out.is_json {
            out.answer(&[], json!({ "job": job, "cancelled": cancelled }));
        } else {
            out.line(format!("Job {job} {}.", if cancelled { "is cancelled" } else { "had already ended" }));
        }
        Ok(Status::Passed)
    }
}
