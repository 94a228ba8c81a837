//! `shardlens scan`.

use anyhow::Result;
use shardlens_shared::api::{ScanRequest, Task};
use shardlens_shared::finding::Status;
use shardlens_shared::source::Location;

use super::Output;
use super::input::{self, Places};
use super::job::JobOptions;
use crate::values::Choice;

/// Read every weight, and report its statistics and health
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  shardlens scan ./model\n  shardlens scan ./model --slurm --table tensors.csv")]
pub struct Scan {
    source: Location,
    #[command(flatten)]
    places: Places,
    /// Where to decode
    #[arg(long, value_enum, default_value_t)]
    device: Choice,
    #[command(flatten)]
    job: JobOptions,
}

impl Scan {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let Self { source, places, device, mut job } = self;
        job.engine.device = device;
        let task = || Ok(Task::Scan(ScanRequest { source: input::read(source.clone())?, placement: places.into() }));
        job.run(out, &source, task).await
    }
}
