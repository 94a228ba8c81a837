//! A result as one HTML file, which has no script and loads nothing.

use super::Shared;
use crate::finding::{Finding, Status};
use crate::manifest;
use crate::table::{Table, Tone};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 75rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.2rem } h2 { font-size: 1rem; margin-top: 2rem }
div { overflow-x: auto } table { border-collapse: collapse; white-space: nowrap; font-size: .9rem }
td, th { padding: .2rem .7rem; text-align: left; border-bottom: 1px solid #8884 } .number { text-align: right }
.good { color: light-dark(#11703a, #62d394) } .doubtful { color: light-dark(#8a5a00, #f0c05a) }
.bad { color: light-dark(#b4232c, #ff9494) }
</style>
"#;

fn escape(text: &str) -> String {
    html_escape::encode_text(&crate::human::printable(text)).into_owned()
}

fn section(title: &str, table: &Table) -> String {
    if table.rows.is_empty() {
        return String::new();
    }
    let class = |n: usize| if table.columns[n].is_numeric { "number" } else { "" };
    let head: String = table
        .columns
        .iter()
        .enumerate()
        .map(|(n, column)| format!(r#"<th class="{}">{}"#, class(n), escape(&column.title)))
        .collect();
    let rows = table.rows.iter().map(|row| {
        let cells = row
            .iter()
            .enumerate()
            .map(|(n, cell)| format!(r#"<td class="{} {}">{}"#, class(n), cell.tone(), escape(&cell.in_full())));
        format!("<tr>{}\n", cells.collect::<String>())
    });
    format!("<h2>{title}</h2>\n<div><table>\n<tr>{head}\n{}</table></div>\n", rows.collect::<String>())
}

fn verdict(findings: &[Finding], summary: &str) -> String {
    let status = Status::of(findings);
    let item = |finding: &Finding| {
        format!("<li><b>{} [{}]</b> {}\n", finding.severity, finding.code, escape(&finding.message))
    };
    let word = status.to_string().to_uppercase();
    format!(
        "<p><b class=\"{}\">{word}</b> {}\n<ul>\n{}</ul>\n",
        Tone::from(status),
        escape(summary),
        findings.iter().map(item).collect::<String>()
    )
}

impl Shared {
    pub fn html(&self) -> String {
        let manifest = self.manifest.as_ref().and_then(|text| manifest::read(text).ok());
        let name = escape(&self.name);
        let provenance = escape(&self.provenance().unwrap_or_default());
        let mut page = format!(
            "{HEAD}<title>{name} · Shardlens</title>\n<h1>{name}</h1>\n\
             <p>{provenance} This file is its sender's claim.\n"
        );
        match (&self.report, &manifest) {
            (Some(report), _) => {
                page += &verdict(report.findings(), &report.summary());
                page.extend(report.families().map(|(table, _)| section("Families", &table)));
                page += &section("Results", &report.table());
            }
            (None, Some(manifest)) => page += &verdict(&manifest.findings, &manifest.summary()),
            (None, None) => {}
        }
        if let (Some(manifest), Some(text)) = (&manifest, &self.manifest) {
            page += &section(&manifest.family.to_string(), &manifest.file_table());
            page += &section("Totals", &manifest.total_table());
            page += &section("Facts", &manifest.fact_table());
            let lines: Vec<String> = text.lines().map(escape).collect();
            page += &format!(
                "<h2>Document</h2>\n<details><summary>As written</summary><div><pre>{}</pre></div></details>\n",
                lines.join("\n")
            );
        }
        page
    }
}
