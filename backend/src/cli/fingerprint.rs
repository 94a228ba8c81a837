//! `shardlens fingerprint`.

use anyhow::Result;
use shardlens_shared::api::{FingerprintRequest, Task};
use shardlens_shared::source::Location;
use shardlens_shared::verdict::Status;

use super::Output;
use super::input::{self, Places};
use super::job::{Asked, JobOptions};

const EXAMPLES: &str = "\
Examples:
  shardlens fingerprint ./model
  shardlens fingerprint hf://org/repo --json
  shardlens fingerprint ./step-4000 --slurm --table tensors.csv";

/// One digest of all of a model's tensors, whatever their sharding, order and container
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Fingerprint {
    source: Location,
    #[command(flatten)]
    places: Places,
    #[command(flatten)]
    job: JobOptions,
}

impl Fingerprint {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let has_more_than_id = self.places.are_given();
        let source = input::read(self.source)?;
        let task = Task::Fingerprint(FingerprintRequest::new(source, self.places.into()));
        self.job.run(out, Asked::from_task(task, has_more_than_id)).await
    }
}
