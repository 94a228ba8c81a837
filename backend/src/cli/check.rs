//! `shardlens check`.

use anyhow::{Result, bail, ensure};
use shardlens_shared::api::{CheckRequest, Depth, Task};
use shardlens_shared::checkpoint::Input;
use shardlens_shared::source::Location;
use shardlens_shared::verdict::Status;

use super::Output;
use super::destination::OutputFile;
use super::input::{self, Places};
use super::job::{Asked, JobOptions};
use super::manifest::PendingReceipt;
use super::ranking::Ranking;
use super::trust::TrustOptions;

const EXAMPLES: &str = "\
Examples:
  shardlens check ./model
  shardlens check hf://org/repo --depth headers
  shardlens check conversion-report.json --root /scratch/model --slurm
  shardlens check ./model --receipt receipt.json";

/// Check all that can be checked of one source: its manifest, digests, loading and values
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Check {
    source: Location,
    #[command(flatten)]
    places: Places,
    /// `headers` checks sizes and whether it loads; `hash` also the digests; `values` also every weight [default: values]
    #[arg(long)]
    depth: Option<Depth>,
    /// Also write a receipt of the folder, with the digest of each file and tensor, unless the check fails
    #[arg(long, value_name = "FILE", value_parser = OutputFile::receipt_parser())]
    receipt: Option<OutputFile>,
    #[command(flatten)]
    ranking: Ranking,
    #[command(flatten)]
    trust: TrustOptions,
    #[command(flatten)]
    job: JobOptions,
}

impl Check {
    pub async fn run(mut self, out: &mut Output) -> Result<Status> {
        self.job.ranking = self.ranking;
        let trusted = self.trust.read()?;
        let has_more_than_id =
            trusted.is_some() || self.places.are_given() || self.depth.is_some() || self.receipt.is_some();
        let depth = self.depth.unwrap_or(Depth::Values);
        let mut request = CheckRequest::new(input::read(self.source)?, self.places.into(), depth);
        request.trusted = trusted;
        if let Some(output) = self.receipt {
            ensure!(depth != Depth::Headers, "a receipt needs the digests, so it cannot go with --depth headers");
            let (Input::At(folder), None) = (&request.source, &request.placement.root) else {
                bail!("a receipt is of one folder; give that folder as the source, without --root");
            };
            let receipt = PendingReceipt::prepare(&self.job.engine.start()?, &out.guard, folder, output).await?;
            request.receipt_files = receipt.files();
            self.job.receipt = Some(receipt);
        }
        self.job.run(out, Asked::from_task(Task::Check(request), has_more_than_id)).await
    }
}
