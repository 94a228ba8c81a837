//! Standard output: tables for people, or one JSON object for programs.

use std::io::{self, BufWriter, Stdout, Write};

use comfy_table::{CellAlignment, Table, presets};
use console::style;
use serde::Serialize;
use shardlens_shared::human::{self, printable};
use shardlens_shared::table;
use shardlens_shared::verdict::{self, Finding, Severity, Status, Verdict};

use super::destination::Guard;

pub struct Output {
    pub is_json: bool,
    /// The way to all files that the command writes.
    pub guard: Guard,
    stdout: BufWriter<Stdout>,
    /// The first failure to write. Nothing is written after it.
    failure: Option<io::Error>,
}

/// The fields that every JSON answer has, and a command's own.
#[derive(Serialize)]
struct Answer<'a, T> {
    status: Status,
    findings: &'a [Finding],
    #[serde(flatten)]
    rest: T,
}

impl Output {
    pub fn new(is_json: bool) -> Self {
        let stdout = BufWriter::with_capacity(64 << 10, io::stdout());
        Self { is_json, guard: Guard::default(), stdout, failure: None }
    }

    fn attempt(&mut self, write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) {
        if self.failure.is_none() {
            self.failure = write(&mut self.stdout).err();
        }
    }

    /// Bytes that a program will read, exactly as they are.
    pub fn raw(&mut self, bytes: &[u8]) {
        self.attempt(|stdout| stdout.write_all(bytes));
    }

    pub fn flush(&mut self) {
        self.attempt(Write::flush);
    }

    pub fn is_closed(&self) -> bool {
        self.failure.is_some()
    }

    /// A line that may hold text from files.
    pub fn line(&mut self, text: impl AsRef<str>) {
        self.attempt(|stdout| writeln!(stdout, "{}", printable(text.as_ref())));
    }

    pub fn json(&mut self, answer: &impl Serialize) {
        self.attempt(|stdout| {
            serde_json::to_writer(&mut *stdout, answer).map_err(io::Error::from).and_then(|()| writeln!(stdout))
        });
    }

    /// Answers in JSON with `findings`, the status that follows from them, and `rest`.
    pub fn answer(&mut self, findings: &[Finding], rest: impl Serialize) {
        self.json(&Answer { status: Status::allowed_by(findings), findings, rest });
    }

    /// Reports that the command could not do its work.
    pub fn failure(&mut self, message: &str) -> Status {
        if self.is_json {
            self.json(&Verdict::unusable(message));
            self.flush();
        } else {
            self.flush();
            crate::say(message);
        }
        Status::Incomplete
    }

    /// After a blank line, unless it has no rows.
    pub fn table(&mut self, content: &table::Table) {
        if content.rows.is_empty() {
            return;
        }
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(content.columns.iter().map(|column| column.title.to_uppercase()));
        for row in &content.rows {
            table.add_row(row.iter().map(|cell| printable(&human::clip(&cell.text(), 300)).into_owned()));
        }
        for (column, kind) in table.column_iter_mut().zip(&content.columns) {
            column.set_padding((0, 2));
            column.set_cell_alignment(if kind.is_numeric { CellAlignment::Right } else { CellAlignment::Left });
        }
        self.attempt(|stdout| writeln!(stdout, "\n{}", table.trim_fmt()));
    }

    /// The findings, what was covered, and last of all, where a terminal leaves it in view, the status.
    pub fn conclusion(&mut self, verdict: &Verdict, summary: &str) {
        self.findings(verdict.findings());
        if let Some(coverage) = verdict.coverage() {
            self.line(format!("Covered: {coverage}."));
        }
        self.status(verdict.status(), &verdict.headline(summary));
    }

    fn findings(&mut self, findings: &[verdict::Finding]) {
        self.line("");
        for finding in findings {
            let label = style(format!("{}[{}]", finding.severity, finding.code));
            let label = match finding.severity {
                Severity::Error => label.red(),
                Severity::Warning => label.yellow(),
                Severity::Note => label.dim(),
            };
            self.attempt(|stdout| writeln!(stdout, "{label}: {}", printable(&finding.message)));
        }
    }

    fn status(&mut self, status: Status, summary: &str) {
        let word = style(status.to_string().to_uppercase()).bold();
        let word = match status {
            Status::Passed => word.green(),
            Status::Incomplete => word.yellow(),
            Status::Failed => word.red(),
        };
        self.attempt(|stdout| writeln!(stdout, "{word}  {}", printable(summary)));
    }

    /// A closed pipe only means that the reader has seen enough.
    pub fn finish(&mut self) -> Status {
        self.flush();
        match self.failure.take().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            Some(error) => {
                crate::say(format!("standard output cannot be written: {error}"));
                Status::Incomplete
            }
            None => Status::Passed,
        }
    }
}
