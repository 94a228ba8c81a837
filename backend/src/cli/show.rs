//! `shardlens show`.

use anyhow::{Context, Result};
use shardlens_engine::system;
use shardlens_shared::check::ShowCheck;
use shardlens_shared::checkpoint::{Document, Input};
use shardlens_shared::human;
use shardlens_shared::manifest::Manifest;
use shardlens_shared::share::Bundle;
use shardlens_shared::source::{Located, Location, Source, SourceError};
use shardlens_shared::verdict::Status;

use super::share::Sharing;
use super::strict::Strictness;
use super::{Output, input};

const TREE_LINES: usize = 100;

/// Read a manifest and check it against itself, opening no other file
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  shardlens show conversion-report.json\n  pbpaste | shardlens show - --json")]
pub struct Show {
    /// A path or address, or - for standard input
    manifest: Location,
    #[command(flatten)]
    strictness: Strictness,
    #[command(flatten)]
    sharing: Sharing,
}

impl Show {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let input = input::read(self.manifest)?;
        let name = input.name();
        let document = match input {
            Input::Text { text, .. } => Document::parse(text),
            Input::At(at) => read(super::engine()?.source(), &at).await,
        };
        let document = document.context(name.clone())?;
        let mut check = ShowCheck::new(&name, &document);
        self.strictness.apply(&mut check.verdict);
        let summary = check.summary();

        let bundle = async { self.strictness.applied_to(Bundle::of_manifest(&name, &document, system::now())) };
        let (addresses, failures) = self.sharing.share(&out.guard, bundle).await;
        check.verdict.add(failures);
        if !out.is_json {
            print(out, &name, &document.manifest, &document.text);
            check.receipt.iter().for_each(|receipt| out.table(&receipt.model_table()));
        }
        Ok(addresses.conclude(out, &check, &check.verdict, &summary))
    }
}

async fn read(source: &dyn Source, at: &Location) -> Result<Document, SourceError> {
    match source.locate(at).await? {
        Located::File { at, .. } => Document::read(source, &at).await,
        Located::Folder { .. } => Err(SourceError::other("it is a folder, not a manifest; try `peek` or `verify`")),
    }
}

fn print(out: &mut Output, name: &str, manifest: &Manifest, text: &str) {
    out.line(format!("{}: {name}", manifest.family));
    if let Some(tree) = manifest.tree(text) {
        return print_tree(out, &tree);
    }
    for table in [manifest.fact_table(), manifest.column_table(), manifest.file_table(), manifest.total_table()] {
        out.table(&table);
    }
    let remarks = manifest.remarks();
    if !remarks.is_empty() {
        out.line("");
        remarks.iter().for_each(|remark| out.line(remark));
    }
}

fn print_tree(out: &mut Output, tree: &serde_json::Value) {
    let text = format!("\n{tree:#}");
    text.lines().take(TREE_LINES).for_each(|line| out.line(human::clip(line, 200)));
    if let more @ 1.. = text.lines().skip(TREE_LINES).count() {
        out.line(format!("… and {}; the viewer has all", human::count(more, "more line")));
    }
}
