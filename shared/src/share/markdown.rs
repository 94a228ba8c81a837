//! A source's verdict as Markdown that is short enough for a pull request or a model card.

use std::fmt::Write;

use super::{Outgoing, Overall};
use crate::human;
use crate::request::Kind;
use crate::table::{Export, Table, markdown_text};

pub(super) const TITLE: &str = "### Shardlens: ";

/// GitHub refuses a comment of more than 65,536 characters, and nobody reads one.
const MOST_FINDINGS: usize = 20;
const MOST_ROWS: usize = 40;
const LONGEST_MESSAGE: usize = 600;

impl Outgoing {
    /// The verdict, what each check covered, the gravest findings, and the folded tables.
    pub fn markdown(&self) -> String {
        let overall = self.overall();
        let caveat = overall.caveat().map(|caveat| format!("{caveat} ")).unwrap_or_default();
        let (word, source) = (overall.badge().1, markdown_text(self.name()));
        let mut text = format!("{TITLE}{word}\n\n{caveat}This is its sender's claim.\n\nSource: {source}\n\n");
        for check in overall.checks() {
            let (label, summary) = (check.kind.label(), markdown_text(&check.summary));
            _ = writeln!(text, "- **{label}: {}.** {summary} {}", check.badge().1, markdown_text(&check.provenance()));
        }
        text += &findings(&overall);
        if let Some(receipt) = self.receipt() {
            text += &format!("\n{}", first_rows(receipt.model_table()));
        }
        for report in self.reports().filter(|report| report.kind != Kind::Fingerprint) {
            let table = first_rows(report.folded_table());
            if !table.is_empty() {
                _ = write!(text, "\n<details><summary>Details</summary>\n\n{table}\n</details>\n");
            }
        }
        text
    }
}

fn findings(overall: &Overall) -> String {
    let all = overall.findings();
    let mut text = if all.is_empty() { String::new() } else { "\nFindings:\n\n".to_owned() };
    for (_, finding) in all.iter().take(MOST_FINDINGS) {
        let message = markdown_text(&human::clip(&finding.message, LONGEST_MESSAGE));
        _ = writeln!(text, "- **{}** `{}`: {message}", finding.severity, finding.code);
    }
    if let more @ 1.. = all.len().saturating_sub(MOST_FINDINGS) {
        _ = writeln!(text, "- and {}", human::count(more, "more finding"));
    }
    text
}

/// Of a long table, the rows with the worst verdicts.
fn first_rows(mut table: Table) -> String {
    let more = table.rows.len().saturating_sub(MOST_ROWS);
    if more > 0 {
        table.rows.sort_by_key(|row| std::cmp::Reverse(row.iter().map(|cell| cell.tone()).max()));
        table.rows.truncate(MOST_ROWS);
    }
    match (table.rows.is_empty(), more) {
        (true, _) => String::new(),
        (false, 0) => table.export(Export::Markdown),
        (false, _) => format!("{}\nAnd {}.\n", table.export(Export::Markdown), human::count(more, "more row")),
    }
}
