//! A source's results as one HTML file, which has no script and loads nothing.

use std::fmt::Write;

use super::{Outgoing, Overall, picture};
use crate::catalog::Filter;
use crate::human;
use crate::manifest::{self, Family};
use crate::report::Report;
use crate::table::Table;
use crate::table::Tone;
use crate::values::Preview;
use crate::values::paint::Palette;
use crate::view::{SourceTab, ViewState};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 75rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.2rem } h2 { font-size: 1rem; margin-top: 2rem }
div { overflow-x: auto } table { border-collapse: collapse; white-space: nowrap; font-size: .9rem }
td, th { padding: .2rem .7rem; text-align: left; border-bottom: 1px solid #8884 } .number { text-align: right }
img { width: 100%; height: 22rem; image-rendering: pixelated; outline: 1px solid #8884 }
.good { color: light-dark(#11703a, #62d394) } .doubtful { color: light-dark(#8a5a00, #f0c05a) }
.bad { color: light-dark(#b4232c, #ff9494) }
</style>
"#;

const PIXELS_IN_FILE: usize = 1 << 17;

pub(super) fn is_page(start: &str) -> bool {
    HEAD.split_once("<style>").is_some_and(|(before_style, _)| start.starts_with(before_style))
}

fn escape(text: &str) -> String {
    html_escape::encode_text(&human::printable(text)).into_owned()
}

/// A table, and the tab that shows it in the viewer.
struct Section {
    tab: SourceTab,
    title: String,
    table: Table,
}

impl Section {
    fn new(tab: SourceTab, title: impl Into<String>, table: Table) -> Self {
        Self { tab, title: title.into(), table }
    }

    /// The rows that the filter of `view` lets through, if it has one.
    fn filtered(&self, view: &ViewState) -> Option<Self> {
        let filter = (!view.filter.is_empty()).then(|| Filter::new(&view.filter))?;
        let rows = self.table.rows.iter().filter(|row| filter.matches_row(row)).cloned().collect();
        let title = format!("{} that match “{}”", self.title, view.filter);
        Some(Self::new(self.tab, title, Table { columns: self.table.columns.clone(), rows }))
    }

    fn add_to(self, page: &mut String) {
        if !self.table.rows.is_empty() {
            *page += &heading(&self.title);
            add_table(page, self.table);
        }
    }
}

fn heading(title: &str) -> String {
    format!("<h2>{}</h2>\n", escape(title))
}

/// A table may have a million rows, so each is written straight to the page, and then freed.
fn add_table(page: &mut String, Table { columns, rows }: Table) {
    let class = |n: usize| if columns[n].is_numeric { "number" } else { "" };
    *page += "<div><table>\n<tr>";
    for (n, column) in columns.iter().enumerate() {
        _ = write!(page, r#"<th class="{}">{}"#, class(n), escape(&column.title));
    }
    for row in rows {
        *page += "\n<tr>";
        for (n, cell) in row.iter().enumerate() {
            _ = write!(page, r#"<td class="{} {}">{}"#, class(n), cell.tone(), escape(&cell.in_full()));
        }
    }
    *page += "\n</table></div>\n";
}

fn verdict(overall: &Overall) -> String {
    let (tone, word) = overall.badge();
    let caveat = overall.caveat().unwrap_or_default();
    let mut html =
        format!("<p><b class=\"{tone}\">{}</b> {caveat} This file is its sender's claim.\n", word.to_ascii_uppercase());
    for check in overall.checks() {
        let (tone, word) = check.badge();
        let (label, summary, provenance) = (check.kind.label(), escape(&check.summary), escape(&check.provenance()));
        _ = writeln!(html, "<p><b>{label}: <span class=\"{tone}\">{word}</span>.</b> {summary}<br>{provenance}");
    }
    html += "<ul>\n";
    for (_, finding) in overall.findings() {
        _ = writeln!(html, "<li><b>{} [{}]</b> {}", finding.severity, finding.code, escape(&finding.message));
    }
    html + "</ul>\n"
}

/// A page with no results, and the `reason` for that.
pub(super) fn incomplete_page(reason: &str) -> String {
    format!("{HEAD}<title>Shardlens</title>\n<p><b class=\"{}\">INCOMPLETE</b> {}\n", Tone::Doubtful, escape(reason))
}

fn preview(title: &str, preview: &Preview) -> String {
    let preview = picture::shrunk(preview, PIXELS_IN_FILE);
    let palette = Palette::of(&preview.picture);
    let limit = human::real(palette.limit.into());
    let mut html = format!(
        "{}<img alt=\"Heatmap of the values\" src=\"{}\">\n\
         <p>{}. From blue at -{limit} to red at {limit}; black is beyond, green NaN and magenta infinite.\n",
        heading(&format!("{title}{}", preview.tensor)),
        picture::data_url(&preview.picture, palette),
        escape(&preview.caption()),
    );
    add_table(&mut html, preview.table());
    html
}

/// A verification has none, since its rows are in the table of files.
fn report_sections(report: &Report) -> Vec<Section> {
    let Some((families, _)) = report.families() else { return Vec::new() };
    let kind = report.kind;
    let (tab, label) = (if kind.is_comparison() { SourceTab::Diff } else { SourceTab::Scan }, kind.label());
    let of_run = report.details.run().map(|(run, _)| Section::new(SourceTab::Run, "Checkpoints", run.table()));
    let of_weights = [
        Section::new(tab, format!("{label}: families"), families),
        Section::new(tab, format!("{label}: tensors"), report.table()),
    ];
    of_run.into_iter().chain(of_weights).collect()
}

impl Outgoing {
    fn sections(&self) -> Vec<Section> {
        let mut sections = Vec::new();
        let mut add = |title: &str, table| sections.push(Section::new(SourceTab::Overview, title, table));
        match self.manifest().and_then(|text| manifest::read(text).ok()) {
            Some(manifest) => {
                // A merge report has two files to a row, so their results have a table of their own.
                if manifest.family == Family::Merge {
                    add(&manifest.family.to_string(), manifest.file_table());
                    add("Files", self.file_table());
                } else {
                    add(&manifest.family.to_string(), self.claim_table(&manifest, |_| true));
                }
                add("Totals", manifest.total_table());
                add("Facts", manifest.fact_table());
            }
            None => add("Files", self.file_table()),
        }
        let of_headers = self.contents().map(|contents| contents.tables()).unwrap_or_default();
        let tab = if self.manifest().is_some() { SourceTab::Tensors } else { SourceTab::Overview };
        let of_headers = of_headers.into_iter().map(|(title, table)| Section::new(tab, title, table));
        // Without a manifest, the model leads, as on its page.
        let place = if self.manifest().is_some() { sections.len() } else { 0 };
        sections.splice(place..place, of_headers);
        if let Some(receipt) = self.receipt() {
            sections.push(Section::new(SourceTab::Fingerprint, "Fingerprints", receipt.model_table()));
            sections.push(Section::new(SourceTab::Fingerprint, "Digests of tensors", receipt.tensor_table()));
        }
        sections.extend(self.reports().flat_map(|report| report_sections(report)));
        sections
    }

    /// All its results. What the sender had open comes first, after the verdict.
    pub fn html(&self) -> String {
        let (name, view) = (escape(self.name()), self.view());
        let mut page =
            format!("{HEAD}<title>{name} · Shardlens</title>\n<h1>{name}</h1>\n{}", verdict(&self.overall()));
        let titles = if self.previews().len() == 3 { ["Base: ", "Other: ", "Difference: "] } else { [""; 3] };
        page.extend(titles.iter().zip(self.previews()).map(|(title, own)| preview(title, own)));

        let (open, others): (Vec<Section>, Vec<Section>) =
            self.sections().into_iter().partition(|section| section.tab == view.tab);
        let filtered: Vec<Section> = open.iter().filter_map(|section| section.filtered(&view)).collect();
        filtered.into_iter().chain(open).chain(others).for_each(|section| section.add_to(&mut page));
        if let Some(text) = self.document() {
            let lines: Vec<String> = text.lines().map(escape).collect();
            page += &heading("Document");
            _ = writeln!(
                page,
                "<details><summary>As written</summary><div><pre>{}</pre></div></details>",
                lines.join("\n")
            );
        }
        page
    }
}
