//! `shardlens hash`, which stands in for `sha256sum`.

mod check;
mod ordered;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use serde::Serialize;
use shardlens_shared::manifest::sums::Line;
use shardlens_shared::verdict::{Code, Finding, Status};

use self::ordered::Ordered;
use super::Output;
use super::engine::EngineOptions;

/// Print or check SHA-256 digests as sha256sum does, many files at once
#[derive(clap::Args)]
#[command(args_override_self = true, infer_long_args = true)]
#[command(
    after_help = "Examples:\n  shardlens hash *.safetensors > SHA256SUMS\n  shardlens hash -c --quiet SHA256SUMS"
)]
pub struct Hash {
    /// Files or addresses; with none, or -, standard input
    #[arg(value_name = "PATH", default_value = "-", hide_default_value = true)]
    paths: Vec<OsString>,
    /// Read digests from the files, and check them
    #[arg(short, long, conflicts_with_all = ["tag", "binary", "text", "zero"])]
    check: bool,
    /// Write lines in the BSD form
    #[arg(long)]
    tag: bool,
    /// Mark names with a star; the digests are the same
    #[arg(short, long, overrides_with = "text")]
    binary: bool,
    /// Do not mark names (the default)
    #[arg(short, long)]
    text: bool,
    /// End lines with a zero byte, and do not escape names
    #[arg(short, long)]
    zero: bool,
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    checking: check::Checking,
}

#[derive(Serialize)]
struct File {
    name: String,
    size: u64,
    sha256: String,
}

/// What has happened so far. In JSON it is told at the end, and otherwise at once.
struct Log<'a> {
    out: &'a mut Output,
    is_terminal: bool,
    files: Vec<File>,
    findings: Vec<Finding>,
}

impl Log<'_> {
    fn line(&mut self, line: &[u8], ending: &[u8]) {
        if self.out.is_json {
        } else if self.is_terminal {
            self.out.line(String::from_utf8_lossy(line));
        } else {
            self.out.raw(&[line, ending].concat());
        }
    }

    fn say(&mut self, message: String) {
        if !self.out.is_json {
            self.out.flush();
            crate::say(message);
        }
    }

    fn fail(&mut self, code: Code, name: &[u8], cause: &str) {
        self.findings.push(Finding::error(code, cause).about(&String::from_utf8_lossy(name)));
    }

    /// Fails, and says so on stderr.
    fn complain(&mut self, code: Code, name: &[u8], cause: &str) {
        self.fail(code, name, cause);
        self.say(format!("{}: {cause}", String::from_utf8_lossy(name)));
    }

    fn hashed(&mut self, name: &[u8], size: u64, sha256: &str) {
        self.files.push(File { name: String::from_utf8_lossy(name).into_owned(), size, sha256: sha256.to_owned() });
    }
}

impl Hash {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let engine = self.engine.start()?;
        let mut log =
            Log { out, is_terminal: std::io::stdout().is_terminal(), files: Vec::new(), findings: Vec::new() };
        if self.check {
            for list in &self.paths {
                self.checking.run(&engine, list, &mut log).await;
            }
        } else {
            let mut results = Ordered::start(&engine, self.paths.clone()).await;
            for name in self.paths.iter().map(|path| path.as_bytes()) {
                match results.next(log.out).await {
                    _ if log.out.is_closed() => break,
                    Ok((size, sha256)) => self.print(&mut log, name, size, &sha256),
                    Err(error) => log.complain(ordered::code_of(&error), name, &error.message),
                }
            }
        }
        let Log { out, files, findings, .. } = log;
        if out.is_json {
            out.answer(&findings, serde_json::json!({ "files": files }));
        }
        Ok(Status::allowed_by(&findings))
    }

    fn print(&self, log: &mut Log, name: &[u8], size: u64, sha256: &str) {
        log.hashed(name, size, sha256);
        let line = Line { tag: self.tag.then_some("SHA256"), name: name.into(), value: sha256 };
        if self.zero {
            log.line(&line.render_raw(self.binary), b"\0");
        } else {
            log.line(&line.render(self.binary), b"\n");
        }
    }
}
