//! `shardlens verify`.

use anyhow::Result;
use shardlens_shared::api::{Depth, Kind, Task, VerifyRequest};
use shardlens_shared::source::Location;
use shardlens_shared::verdict::Status;

use super::Output;
use super::input::{self, Places};
use super::job::{Arguments, JobOptions};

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
    #[command(flatten)]
    what: What,
    #[command(flatten)]
    job: JobOptions,
}

#[derive(clap::Args)]
struct What {
    source: Location,
    #[command(flatten)]
    places: Places,
    /// `headers` checks presence, sizes and counts; `hash` also reads every byte [default: hash]
    #[arg(long)]
    depth: Option<Depth>,
}

impl Verify {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        self.job.run(out, self.what).await
    }
}

impl Arguments for What {
    const KIND: Kind = Kind::Verify;

    fn first(&self) -> &Location {
        &self.source
    }

    fn say_more(&self) -> bool {
        self.places.are_given() || self.depth.is_some()
    }

    fn into_task(self) -> Result<Task> {
        let Self { source, places, depth } = self;
        Ok(Task::Verify(VerifyRequest {
            source: input::read(source)?,
            placement: places.into(),
            depth: depth.unwrap_or_default(),
        }))
    }
}
