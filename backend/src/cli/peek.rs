//! `shardlens peek`.

use anyhow::Result;
use shardlens_shared::api::Progress;
use shardlens_shared::check::PeekReport;
use shardlens_shared::checkpoint::{Scope, Subject, Survey};
use shardlens_shared::finding::Status;
use shardlens_shared::human;
use shardlens_shared::source::Location;

use super::Output;
use super::input::{self, Places};
use super::progress::Meter;
use crate::source::{Access, Machine};

const LISTED_TENSORS: usize = 100;

/// List tensors from shard headers alone, and diagnose damage
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shardlens peek hf://distilbert/distilgpt2\n  shardlens peek ./model --filter 'layers.3 BF16'"
)]
pub struct Peek {
    source: Location,
    #[command(flatten)]
    places: Places,
    /// In the table, list only tensors whose name or dtype has each of these words
    #[arg(long, value_name = "WORDS", default_value = "", hide_default_value = true)]
    filter: String,
    /// List every tensor, not only the first 100
    #[arg(long)]
    all: bool,
}

impl Peek {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let machine = Machine::new(Access::Everything)?;
        let subject = Subject::open(&*machine, &input::read(self.source)?, &self.places.into()).await?;
        let mut meter = Meter::new();
        let progress =
            move |done, total| meter.show(&Progress { done, ..Progress::new("reading headers", "file", total) });
        let survey = Survey::run(&*machine, &subject, Scope::Weights, progress).await;
        let report = PeekReport::new(&subject, &survey);
        if out.is_json {
            out.json(&report);
        } else {
            print(out, &report, &self.filter, if self.all { usize::MAX } else { LISTED_TENSORS });
        }
        let status = report.status;
        // The process is about to end, and freeing a million names takes a while.
        std::mem::forget((subject, survey));
        Ok(status)
    }
}

fn print(out: &mut Output, report: &PeekReport, filter: &str, most: usize) {
    out.line(report.source);
    let mut tensors = report.tensors().filter(|tensor| tensor.matches(filter));
    out.table(&report.tensor_table(tensors.by_ref().take(most)));
    if let more @ 1.. = tensors.count() {
        out.line(format!("… and {} more; see them with --all or --filter", human::number(more as u64)));
    }
    out.table(&report.metadata_table());
    out.table(&report.file_table());
    if report.models.len() > 1 {
        out.table(&report.model_table());
    }
    out.verdict(&report.findings, &format!("{} Headers took {}.", report.summary(), report.cost));
}
