//! `shardlens scan`.

use anyhow::Result;
use shardlens_shared::api::{ScanRequest, Task};
use shardlens_shared::source::Location;
use shardlens_shared::verdict::Status;

use super::Output;
use super::engine::Device;
use super::input::{self, Places};
use super::job::{Asked, JobOptions};
use super::ranking::Ranking;

/// Read every weight, and report its statistics and health
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  shardlens scan ./model\n  shardlens scan ./model --slurm --table tensors.csv")]
pub struct Scan {
    source: Location,
    #[command(flatten)]
    places: Places,
    /// Where to decode
    #[arg(long, value_enum, default_value_t)]
    device: Device,
    #[command(flatten)]
    ranking: Ranking,
    #[command(flatten)]
    job: JobOptions,
}

impl Scan {
    pub async fn run(mut self, out: &mut Output) -> Result<Status> {
        self.job.engine.device = self.device;
        self.job.ranking = self.ranking;
        let has_more_than_id = self.places.are_given();
        let source = input::read(self.source)?;
        let task = Task::Scan(ScanRequest { source, placement: self.places.into() });
        self.job.run(out, Asked::from_task(task, has_more_than_id)).await
    }
}
