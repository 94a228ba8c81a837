//! `shardlens fingerprint`.

use anyhow::Result;
use shardlens_shared::api::{FingerprintRequest, Kind, Task};
use shardlens_shared::source::Location;
use shardlens_shared::verdict::Status;

use super::Output;
use super::input::{self, Places};
use super::job::{Arguments, JobOptions};

const EXAMPLES: &str = "\
Examples:
  shardlens fingerprint ./model
  shardlens fingerprint hf://org/repo --json
  shardlens fingerprint ./step-4000 --slurm --table tensors.csv";

/// One digest of all of a model's tensors, whatever their sharding, order and container
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Fingerprint {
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
}

impl Fingerprint {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        self.job.run(out, self.what).await
    }
}

impl Arguments for What {
    const KIND: Kind = Kind::Fingerprint;

    fn first(&self) -> &Location {
        &self.source
    }

    fn say_more(&self) -> bool {
        self.places.are_given()
    }

    fn into_task(self) -> Result<Task> {
        Ok(Task::Fingerprint(FingerprintRequest::new(input::read(self.source)?, self.places.into())))
    }
}
