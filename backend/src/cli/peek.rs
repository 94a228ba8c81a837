//! `shardlens peek`.

use anyhow::Result;
use shardlens_shared::api::Progress;
use shardlens_shared::catalog::{Contents, FileRow, Filter, Item, Listing, LongArrays, MetadataEntry, family_table};
use shardlens_shared::check::PeekCheck;
use shardlens_shared::checkpoint::{FileLookup, Scope};
use shardlens_shared::human;
use shardlens_shared::model::Checkpoint;
use shardlens_shared::profile::{ModelProfile, Totals};
use shardlens_shared::share::{Bundle, Check};
use shardlens_shared::source::{Location, Source};
use shardlens_shared::table::{Cell, Table};
use shardlens_shared::verdict::Status;
use shardlens_shared::view::{SourceTab, ViewState};

use super::Output;
use super::input::{self, Places};
use super::progress::Meter;
use super::share::Sharing;
use super::strict::Strictness;

/// Unless all are asked for, a table has at most this many rows.
const MOST_ROWS: usize = 100;

/// A longer value of metadata is cut, unless `--metadata` asks for it.
const LONGEST_VALUE: usize = 100;

const EXAMPLES: &str = "\
Examples:
  shardlens peek hf://distilbert/distilgpt2
  shardlens peek ./model --filter 'layers.3 bf16'
  shardlens peek ./model --filter 'layers.[0-3].*.weight'
  shardlens peek model.gguf --metadata=chat_template";

/// Describe a model from its headers and config alone, and diagnose damage
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Peek {
    source: Location,
    #[command(flatten)]
    places: Places,
    #[command(flatten)]
    selection: Selection,
    /// Print metadata and config settings in full, in place of the tables: all, or those whose name has these words
    #[arg(long, value_name = "WORDS", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    metadata: Option<String>,
    #[command(flatten)]
    strictness: Strictness,
    #[command(flatten)]
    sharing: Sharing,
}

/// Which tensors the table lists.
#[derive(clap::Args)]
struct Selection {
    /// In the table, list only tensors whose name or dtype has each of these words or globs, in any letter case
    #[arg(long, value_name = "WORDS", default_value = "", hide_default_value = true)]
    filter: String,
    /// List every tensor, not only each family
    #[arg(long)]
    all: bool,
    /// List tensors as they are stored, not as the weights that they stand for
    #[arg(long)]
    stored: bool,
}

#[derive(serde::Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    report: &'a PeekCheck<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Vec<MetadataEntry>>,
}

impl Peek {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let Self { source, places, selection, metadata, strictness, sharing } = self;
        let (engine, mut meter) = (super::engine()?, Meter::new());
        let progress = move |_: &FileLookup, done, total| meter.show(&Progress::of_headers(done, total));
        let checkpoint =
            Checkpoint::open(engine.source(), &input::read(source)?, &places.into(), Scope::Training, progress).await?;
        let mut report = PeekCheck::new(&checkpoint);
        strictness.apply(&mut report.verdict);
        let bundle = selection.bundle(engine.source(), &checkpoint, &report);
        let (addresses, failures) = sharing.share(&out.guard, bundle).await;
        report.verdict.add(failures);
        let metadata = match metadata {
            Some(words) => Some(whole_metadata(engine.source(), &checkpoint, &words).await?),
            None => None,
        };
        if !out.is_json {
            out.line(report.source);
            match &metadata {
                Some(entries) => print_whole_metadata(out, entries),
                None => print_model(out, &checkpoint, &selection, &FileRow::all(&report)),
            }
        }
        let status = addresses.conclude(out, Answer { report: &report, metadata }, &report.verdict, &report.summary());
        // The process is about to end, and freeing a million names takes a while.
        std::mem::forget(checkpoint);
        Ok(status)
    }
}

impl Selection {
    /// The peek as it is shared. It opens on the tensors that were chosen.
    async fn bundle(&self, source: &dyn Source, checkpoint: &Checkpoint, report: &PeekCheck<'_>) -> Bundle {
        let now = shardlens_engine::system::now();
        let mut bundle = Bundle::of_source(&checkpoint.expected, now.clone());
        bundle.add_check(Check::of_headers(report, now));
        bundle.set_contents(Some(Contents::read(source, checkpoint, report).await.into()));
        let tab = if bundle.manifest().is_some() { SourceTab::Tensors } else { SourceTab::Overview };
        bundle.set_view(&ViewState {
            tab,
            filter: self.filter.clone(),
            stored: self.stored.then_some(true),
            ..ViewState::default()
        });
        bundle
    }

    /// Families, unless each tensor is asked for or a filter leaves few.
    fn print(&self, out: &mut Output, checkpoint: &Checkpoint) {
        let is_logical = checkpoint.has_composed_weights() && !self.stored;
        let stored = (!is_logical).then(|| Listing::of_stored_tensors(checkpoint));
        let filter = Filter::new(&self.filter);
        let passes = |item: &Item| filter.matches(item.name, item.format);
        let items: Vec<Item> = match &stored {
            Some(listing) => listing.items().filter(passes).collect(),
            None => checkpoint.weights.all.iter().map(Item::logical).filter(passes).collect(),
        };
        if items.is_empty() && !self.filter.is_empty() {
            out.line("");
            out.line("No tensor matches the filter.");
        } else if self.all || !self.filter.is_empty() && items.len() <= MOST_ROWS {
            let mut table = Table::new(Item::titles(is_logical), items.iter().map(Item::cells));
            if checkpoint.survey.files.len() == 1 {
                // Every row would end in the same file.
                table.columns.pop();
                table.rows.iter_mut().for_each(|row| _ = row.pop());
            }
            out.table(&table);
        } else {
            print_start(out, family_table(items), "see them with --all or --filter");
        }
    }
}

fn print_model(out: &mut Output, checkpoint: &Checkpoint, selection: &Selection, files: &[FileRow]) {
    let models = ModelProfile::all(checkpoint);
    if let Some(main) = models.first() {
        let summary = main.summary();
        let width = summary.iter().map(|(label, _)| label.chars().count()).max().unwrap_or(0).min(30);
        out.line("");
        for (label, value) in summary {
            out.line(format!("{:width$}  {}", human::clip(&label, 100), human::clip(&value, 300)));
        }
    }
    if models.len() > 1 {
        out.table(&ModelProfile::table(&models));
    }
    out.table(&Totals::of(&Vec::from_iter(&checkpoint.survey.files), &checkpoint.weights.all).format_table());
    selection.print(out, checkpoint);

    let metadata = MetadataEntry::of_headers(&checkpoint.survey);
    let is_cut = |entry: &MetadataEntry| entry.cut_from.is_some() || entry.value.chars().nth(LONGEST_VALUE).is_some();
    let cells =
        |entry: &MetadataEntry| [Cell::of_name(&entry.name), Cell::of_text(human::clip(&entry.value, LONGEST_VALUE))];
    print_start(out, Table::new(["metadata", "value"], metadata.iter().map(cells)), "see them with --metadata");
    if metadata.iter().any(is_cut) {
        out.line("Long values are cut; see them with --metadata, or one with --metadata=NAME");
    }
    out.table(&FileRow::table(files));
}

/// Prints the first rows of `table`, and `advice` on the others.
fn print_start(out: &mut Output, mut table: Table, advice: &str) {
    let more = table.rows.len().saturating_sub(MOST_ROWS);
    table.rows.truncate(MOST_ROWS);
    out.table(&table);
    if more > 0 {
        out.line(format!("… and {} more; {advice}", human::number(more as u64)));
    }
}

/// The entries whose names have the `words`, with nothing cut.
async fn whole_metadata(source: &dyn Source, checkpoint: &Checkpoint, words: &str) -> Result<Vec<MetadataEntry>> {
    let filter = Filter::new(words);
    let mut entries = MetadataEntry::all(checkpoint);
    entries.retain(|entry| filter.matches(&entry.name, ""));
    let arrays = LongArrays::read(source, &checkpoint.survey, &entries).await?;
    for entry in &mut entries {
        entry.value = entry.whole_value(&arrays);
        entry.cut_from = None;
    }
    Ok(entries)
}

fn print_whole_metadata(out: &mut Output, entries: &[MetadataEntry]) {
    if entries.is_empty() {
        out.line("");
        out.line("There is no such metadata.");
    }
    for of_file in entries.chunk_by(|a, b| a.origin == b.origin) {
        out.line("");
        out.line(format!("{}:", of_file[0].origin));
        for MetadataEntry { name, value, .. } in of_file {
            // A chat template keeps its lines. They are indented, so that none can pass for a line of ours.
            let mut lines = value.lines();
            out.line(format!("  {name} = {}", lines.next().unwrap_or_default()));
            lines.for_each(|line| out.line(format!("    {line}")));
        }
    }
}
