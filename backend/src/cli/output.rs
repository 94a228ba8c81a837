//! Standard output: tables for people, or one JSON object for programs.

use std::io::{self, BufWriter, Stdout, Write};

use console::style;
use serde::Serialize;
use shardlens_shared::human::printable;
use shardlens_shared::table;
use shardlens_shared::verdict::{self, Code, Finding, Severity, Status, Verdict};

use super::destination::Guard;
use super::terminal;

pub struct Output {
    pub is_json: bool,
    /// The way to all files that the command writes.
    pub guard: Guard,
    stdout: BufWriter<Stdout>,
    width: Option<u16>,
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
        Self { is_json, guard: Guard::default(), stdout, width: terminal::width(), failure: None }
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

    /// The same for text that is already printable, and that nobody will copy as one piece.
    fn sentence(&mut self, text: &str) {
        let text = terminal::wrapped(text, self.width);
        self.attempt(|stdout| writeln!(stdout, "{text}"));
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
        let text = terminal::table(content, self.width);
        self.attempt(|stdout| writeln!(stdout, "\n{text}"));
    }

    /// The findings, what was covered, and last of all, where a terminal leaves it in view, the status.
    pub fn conclusion(&mut self, verdict: &Verdict, summary: &str) {
        self.findings(verdict.findings());
        if let Some(coverage) = verdict.coverage() {
            self.sentence(&format!("Covered: {coverage}."));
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
            let text = format!("{label}: {}", printable(&finding.message));
            // A next step may have a command to copy.
            if finding.code == Code::NextStep {
                self.attempt(|stdout| writeln!(stdout, "{text}"));
            } else {
                self.sentence(&text);
            }
        }
    }

    fn status(&mut self, status: Status, summary: &str) {
        let word = style(status.to_string().to_uppercase()).bold();
        let word = match status {
            Status::Passed => word.green(),
            Status::Incomplete => word.yellow(),
            Status::Failed => word.red(),
        };
        self.sentence(&format!("{word}  {}", printable(summary)));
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
