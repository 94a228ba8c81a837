//! `shardlens scan`.

use anyhow::Result;
use shardlens_shared::api::{Kind, ScanRequest, Task};
use shardlens_shared::source::Location;
use shardlens_shared::verdict::Status;

use super::Output;
use super::engine::Device;
use super::input::{self, Places};
use super::job::{Arguments, JobOptions};
use super::ranking::Ranking;

/// Read every weight, and report its statistics and health
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  shardlens scan ./model\n  shardlens scan ./model --slurm --table tensors.csv")]
pub struct Scan {
    #[command(flatten)]
    what: What,
    /// Where to decode
    #[arg(long, value_enum, default_value_t)]
    device: Device,
    #[command(flatten)]
    ranking: Ranking,
    #[command(flatten)]
    job: JobOptions,
}

#[derive(clap::Args)]
struct What {
    source: Location,
    #[command(flatten)]
    places: Places,
}

impl Scan {
    pub async fn run(mut self, out: &mut Output) -> Result<Status> {
        self.job.engine.device = self.device;
        self.job.ranking = self.ranking;
        self.job.run(out, self.what).await
    }
}

impl Arguments for What {
    const KIND: Kind = Kind::Scan;

    fn first(&self) -> &Location {
        &self.source
    }

    fn say_more(&self) -> bool {
        self.places.are_given()
    }

    fn into_task(self) -> Result<Task> {
        Ok(Task::Scan(ScanRequest { source: input::read(self.source)?, placement: self.places.into() }))
    }
}
