//! `shardlens peek`.

use anyhow::Result;
use shardlens_shared::api::Progress;
use shardlens_shared::catalog::{Filter, Item};
use shardlens_shared::check::{Opened, PeekReport};
use shardlens_shared::checkpoint::Sighted;
use shardlens_shared::finding::Status;
use shardlens_shared::human;
use shardlens_shared::source::Location;
use shardlens_shared::table::Table;

use super::Output;
use super::input::{self, Places};
use super::progress::Meter;
use super::share::TableFile;
use crate::source::{Access, Machine};

const LISTED_TENSORS: usize = 100;

const EXAMPLES: &str = "\
Examples:
  shardlens peek hf://distilbert/distilgpt2
  shardlens peek ./model --filter 'layers.3 BF16'";

/// List tensors from shard headers alone, and diagnose damage
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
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
    /// List tensors as they are stored, not as the weights that they stand for
    #[arg(long)]
    stored: bool,
    #[command(flatten)]
    table: TableFile,
}

impl Peek {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let Self { source, places, filter, all, stored, table } = self;
        let (machine, mut meter) = (Machine::new(Access::Everything)?, Meter::new());
        let progress = move |_: &Sighted, done, total| meter.show(&Progress::of_headers(done, total));
        let opened = Opened::read(&*machine, &input::read(source)?, &places.into(), progress).await?;
        let (report, filter) = (PeekReport::new(&opened), Filter::new(&filter));
        let are_logical = report.is_quantized() && !stored;
        let items = || report.items(are_logical).filter(|item| filter.matches(item.name, item.format));
        let list = |most| {
            let mut table = Table::new(Item::titles(are_logical), items().take(most).map(|item| item.cells()));
            if report.files.len() == 1 && most < usize::MAX {
                // Every row would end in the same file.
                table.columns.pop();
                table.rows.iter_mut().for_each(|row| _ = row.pop());
            }
            table
        };
        table.write(|| list(usize::MAX))?;
        if out.is_json {
            out.json(&report);
        } else {
            print(out, &report, list(if all { usize::MAX } else { LISTED_TENSORS }), items().count());
        }
        let status = report.status;
        // The process is about to end, and freeing a million names takes a while.
        std::mem::forget(opened);
        Ok(status)
    }
}

fn print(out: &mut Output, report: &PeekReport, tensors: Table, count: usize) {
    out.line(report.source);
    out.table(&tensors);
    if let more @ 1.. = count - tensors.rows.len() {
        out.line(format!("… and {} more; see them with --all or --filter", human::number(more as u64)));
    }
    for table in [report.metadata_table(), report.file_table(), report.format_table(), report.model_table()] {
        out.table(&table);
    }
    out.verdict(&report.findings, &report.summary());
}
