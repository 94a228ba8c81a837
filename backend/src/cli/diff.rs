//! `shardlens diff` and `shardlens check-merge`.

use anyhow::{Context, Result};
use shardlens_shared::api::{DiffRequest, JobKind, JobTask, MergeRequest};
use shardlens_shared::check::Extent;
use shardlens_shared::finding::Status;
use shardlens_shared::source::Location;

use super::Output;
use super::input::Places;
use super::job::{Arguments, JobOptions};
use super::ranking::Ranking;

const EXAMPLES: &str = "\
Examples:
  shardlens diff ./base ./merged
  shardlens diff hf://org/source ./converted --only-changed 'layers.*.ffn.experts'
  shardlens diff ./a ./b --sample
  shardlens diff ./source ./quantized --top 10";

/// Compare two checkpoints tensor by tensor, whatever their sharding and formats
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Diff {
    #[command(flatten)]
    what: Comparison,
    #[command(flatten)]
    ranking: Ranking,
    #[command(flatten)]
    job: JobOptions,
}

#[derive(clap::Args)]
struct Comparison {
    /// The checkpoint to start from; --root is its
    base: Location,
    #[arg(required_unless_present = "resume")]
    other: Option<Location>,
    /// Pass only if all else keeps its format and values. Matches leading name segments; may be repeated
    #[arg(long, value_name = "GLOB")]
    only_changed: Vec<String>,
    /// Compare a few stretches of each tensor, which can prove a difference but never identity
    #[arg(long, conflicts_with = "headers")]
    sample: bool,
    /// Compare names, shapes and formats only
    #[arg(long)]
    headers: bool,
    #[command(flatten)]
    places: Places,
}

impl Diff {
    pub async fn run(mut self, out: &mut Output) -> Result<Status> {
        self.job.ranking = self.ranking;
        self.job.run(out, self.what).await
    }
}

impl Arguments for Comparison {
    const KIND: JobKind = JobKind::Diff;

    fn first(&self) -> &Location {
        &self.base
    }

    fn say_more(&self) -> bool {
        self.other.is_some() || !self.only_changed.is_empty() || self.sample || self.headers || self.places.are_given()
    }

    fn into_task(self) -> Result<JobTask> {
        let depth = match self {
            Self { sample: true, .. } => Extent::Sample,
            Self { headers: true, .. } => Extent::Headers,
            _ => Extent::Full,
        };
        let Self { base, other, only_changed, places, .. } = self;
        let other = other.with_context(|| no_job(&base))?;
        Ok(JobTask::Diff(DiffRequest { base, other, placement: places.into(), depth, only_changed }))
    }
}

/// Check that a checkpoint is its base with a PEFT LoRA adapter merged in, and nothing else
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shardlens check-merge hf://org/base ./merged --adapter ./adapter")]
pub struct CheckMerge {
    #[command(flatten)]
    what: Merge,
    #[command(flatten)]
    ranking: Ranking,
    #[command(flatten)]
    job: JobOptions,
}

#[derive(clap::Args)]
struct Merge {
    /// The checkpoint that the adapter was merged into; --root is its
    base: Location,
    #[arg(required_unless_present = "resume")]
    merged: Option<Location>,
    /// The folder with adapter_config.json and adapter_model.safetensors
    #[arg(long, value_name = "DIR", required_unless_present = "resume")]
    adapter: Option<Location>,
    #[command(flatten)]
    places: Places,
}

impl CheckMerge {
    pub async fn run(mut self, out: &mut Output) -> Result<Status> {
        self.job.ranking = self.ranking;
        self.job.run(out, self.what).await
    }
}

impl Arguments for Merge {
    const KIND: JobKind = JobKind::CheckMerge;

    fn first(&self) -> &Location {
        &self.base
    }

    fn say_more(&self) -> bool {
        self.merged.is_some() || self.adapter.is_some() || self.places.are_given()
    }

    fn into_task(self) -> Result<JobTask> {
        let Self { base, merged, adapter, places } = self;
        let (merged, adapter) = merged.zip(adapter).with_context(|| no_job(&base))?;
        Ok(JobTask::CheckMerge(MergeRequest { base, merged, adapter, placement: places.into() }))
    }
}

fn no_job(name: &Location) -> String {
    format!("there is no job {name} to resume; give a job's id, or all of its sources")
}
