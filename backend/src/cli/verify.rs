//! `shardlens verify`.

use anyhow::Result;
use shardlens_shared::api::{Task, VerifyRequest};
use shardlens_shared::check::Depth;
use shardlens_shared::finding::Status;
use shardlens_shared::source::Location;

use super::Output;
use super::input::{self, Places};
use super::job::JobOptions;

const EXAMPLES: &str = "\
Examples:
  shardlens verify conversion-report.json
  shardlens verify cache_manifest.json --map /lustre/old=/mnt/new
  shardlens verify hf://org/repo --root ./local-copy
  shardlens verify report.json --slurm --partition cpu --time 30";

/// Check files against what a manifest, the Hub or its cache claims of them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Verify {
    source: Location,
    #[command(flatten)]
    places: Places,
    /// `headers` checks presence, sizes and counts; `hash` also reads every byte
    #[arg(long, default_value_t)]
    depth: Depth,
    #[command(flatten)]
    job: JobOptions,
}

impl Verify {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let Self { source, places, depth, job } = self;
        let task = || {
            Ok(Task::Verify(VerifyRequest { source: input::read(source.clone())?, placement: places.into(), depth }))
        };
        job.run(out, &source, task).await
    }
}
