//! `shardlens diff` and `shardlens check-merge`.

use anyhow::{Context, Result};
use shardlens_shared::api::{DiffRequest, MergeRequest, Task};
use shardlens_shared::check::Extent;
use shardlens_shared::finding::Status;
use shardlens_shared::source::Location;

use super::Output;
use super::job::JobOptions;

const EXAMPLES: &str = "\
Examples:
  shardlens diff ./base ./merged
  shardlens diff hf://org/source ./converted --only-changed 'layers.*.ffn.experts'
  shardlens diff ./a ./b --sample";

/// Compare two checkpoints tensor by tensor, whatever their sharding and formats
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Diff {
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
    job: JobOptions,
}

impl Diff {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let Self { base, other, only_changed, sample, headers, job } = self;
        let depth = if sample {
            Extent::Sample
        } else if headers {
            Extent::Headers
        } else {
            Extent::Full
        };
        let task = || {
            Ok(Task::Diff(DiffRequest {
                base: base.clone(),
                other: other.with_context(|| no_job(&base))?,
                depth,
                only_changed,
            }))
        };
        job.run(out, &base, task).await
    }
}

/// Check that a checkpoint is its base with a PEFT LoRA adapter merged in, and nothing else
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shardlens check-merge hf://org/base ./merged --adapter ./adapter")]
pub struct CheckMerge {
    base: Location,
    #[arg(required_unless_present = "resume")]
    merged: Option<Location>,
    /// The folder with adapter_config.json and adapter_model.safetensors
    #[arg(long, value_name = "DIR", required_unless_present = "resume")]
    adapter: Option<Location>,
    #[command(flatten)]
    job: JobOptions,
}

impl CheckMerge {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let Self { base, merged, adapter, job } = self;
        let task = || {
            let (merged, adapter) = merged.zip(adapter).with_context(|| no_job(&base))?;
            Ok(Task::CheckMerge(MergeRequest { base: base.clone(), merged, adapter }))
        };
        job.run(out, &base, task).await
    }
}

fn no_job(name: &Location) -> String {
    format!("there is no job {name} to resume; give a job's id, or all of its sources")
}
