//! What every long check has in common: its options, and how its report is printed and shared.

use anyhow::Result;
use serde_json::json;
use shardlens_shared::share::Bundle;
use shardlens_shared::verdict::Status;

use super::Output;
use super::engine::EngineOptions;
use super::manifest::PendingReceipt;
use super::ranking::Ranking;
pub use super::runner::Asked;
use super::runner::Runner;
use super::share::{Joined, Sharing};
use super::strict::Strictness;

#[derive(clap::Args)]
pub struct JobOptions {
    /// List every tensor and file, not only each family and the files with faults
    #[arg(long)]
    all: bool,
    /// Only the commands whose reports list tensors have these options.
    #[arg(skip)]
    pub ranking: Ranking,
    /// Only `check` writes one.
    #[arg(skip)]
    pub receipt: Option<PendingReceipt>,
    #[command(flatten)]
    strictness: Strictness,
    #[command(flatten)]
    pub engine: EngineOptions,
    #[command(flatten)]
    runner: Runner,
    #[command(flatten)]
    sharing: Sharing,
}

impl JobOptions {
    /// Runs or resumes the job, and prints its result.
    pub async fn run(self, out: &mut Output, asked: Asked) -> Result<Status> {
        self.ranking.check(asked.kind)?;
        let engine = self.engine.start()?;
        let (job, mut report) = self.runner.run(&engine, asked, self.strictness.strict)?;
        if let Some(receipt) = self.receipt {
            let outcome = receipt.write(&engine, &out.guard, &report).await;
            report.verdict.add([outcome]);
        }

        let task = &job.request().task;
        let shared = async { Bundle::of_job(engine.source(), task, report.clone()).await };
        let (addresses, failures) = self.sharing.share(&out.guard, shared).await;
        report.verdict.add(failures);
        if !out.is_json {
            out.line(task.name());
            out.table(&self.ranking.table(&report, self.all));
        }
        let answer = Joined { first: &report, second: json!({ "job": job.id() }) };
        Ok(addresses.conclude(out, answer, &report.verdict, &report.summary()))
    }
}
