//! `shardlens verify`.

use anyhow::Result;
use shardlens_shared::api::{Depth, Task, VerifyRequest};
use shardlens_shared::source::Location;
use shardlens_shared::verdict::Status;

use super::Output;
use super::input::{self, Places};
use super::job::{Asked, JobOptions};
use super::trust::TrustOptions;

const EXAMPLES: &str = "\
Examples:
  shardlens verify conversion-report.json
  shardlens verify cache_manifest.json --map /lustre/old=/mnt/new
  shardlens verify hf://org/repo --root ./local-copy
  shardlens verify ./model --public-key publisher.pub
  shardlens verify report.json --slurm --partition cpu --time 30";

/// Check files against what a manifest, the Hub or its cache claims of them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Verify {
    source: Location,
    #[command(flatten)]
    places: Places,
    /// `headers` checks presence, sizes and counts; `hash` also reads every byte [default: hash]
    #[arg(long, value_parser = depth)]
    depth: Option<Depth>,
    #[command(flatten)]
    trust: TrustOptions,
    #[command(flatten)]
    job: JobOptions,
}

fn depth(text: &str) -> Result<Depth, &'static str> {
    let depth = text.parse().ok().filter(|depth| *depth != Depth::Values);
    depth.ok_or("the depth is `headers` or `hash`; `shardlens check` also reads the values")
}

impl Verify {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let trusted = self.trust.read()?;
        let has_more_than_id = trusted.is_some() || self.places.are_given() || self.depth.is_some();
        let source = input::read(self.source)?;
        let task = Task::Verify(VerifyRequest {
            source,
            placement: self.places.into(),
            depth: self.depth.unwrap_or_default(),
            trusted,
        });
        self.job.run(out, Asked::from_task(task, has_more_than_id)).await
    }
}
