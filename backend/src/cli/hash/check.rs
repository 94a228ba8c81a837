//! `shardlens hash -c`, with the messages and exit statuses of `sha256sum -c`.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use shardlens_engine::Engine;
use shardlens_engine::system::io_error;
use shardlens_shared::limits;
use shardlens_shared::manifest::sums::{self, Line};
use shardlens_shared::source::Fault;
use shardlens_shared::verdict::Code;

use super::Log;
use super::ordered::{self, Ordered};

#[derive(clap::Args)]
#[command(next_help_heading = "With --check")]
pub struct Checking {
    /// Do not print OK for files that match
    #[arg(long, requires = "check", overrides_with_all = ["status", "warn"])]
    quiet: bool,
    /// Print nothing; the exit status tells
    #[arg(long, requires = "check", overrides_with = "warn")]
    status: bool,
    /// Name each line that is improperly formatted
    #[arg(short, long, requires = "check")]
    warn: bool,
    /// Fail on lines that are improperly formatted
    #[arg(long, requires = "check")]
    strict: bool,
    /// Pass over files that do not exist
    #[arg(long, requires = "check")]
    ignore_missing: bool,
}

#[derive(Default)]
struct Counts {
    malformed: usize,
    unreadable: usize,
    mismatched: usize,
    matched: usize,
}

fn read(list: &OsStr) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ordered::open(list)?.take(limits::MANIFEST_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limits::MANIFEST_BYTES { Err(std::io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
}

/// The numbered lines that are not comments, each `None` if it is improperly formatted.
fn lines<'a>(bytes: &'a [u8], list: &OsStr) -> Vec<(usize, Option<Line<'a>>)> {
    let is_usable = |line: &Line| {
        let is_sha256 = line.value.len() == 64 && line.value.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_sha256 && line.tag.is_none_or(|tag| tag == "SHA256") && !(list == "-" && *line.name == *b"-")
    };
    let all = (1..).zip(bytes.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line)));
    let content = all.filter(|(_, line)| !line.is_empty() && !line.starts_with(b"#"));
    content.map(|(number, line)| (number, Line::parse(line).filter(is_usable))).collect()
}

impl Checking {
    pub(super) async fn run(&self, engine: &Engine, list: &OsStr, log: &mut Log<'_>) {
        let list_name = if list == "-" { b"'standard input'" } else { list.as_bytes() };
        let bytes = match read(list) {
            Ok(bytes) => bytes,
            Err(error) => return log.complain(Code::UnusableInput, list_name, &io_error(error).message),
        };
        let lines = lines(&bytes, list);
        let names = lines.iter().filter_map(|(_, line)| Some(OsString::from_vec(line.as_ref()?.name.to_vec())));
        let mut results = Ordered::start(engine, names.collect()).await;
        let mut counts = Counts::default();
        for (number, line) in &lines {
            let Some(Line { name, value, .. }) = line else {
                counts.malformed += 1;
                if self.warn {
                    log.say(format!(
                        "{}: {number}: improperly formatted SHA256 checksum line",
                        String::from_utf8_lossy(list_name)
                    ));
                }
                continue;
            };
            let verdict = match results.next(log.out).await.inspect(|(size, sha256)| log.hashed(name, *size, sha256)) {
                Ok((_, sha256)) if sha256.eq_ignore_ascii_case(value) => {
                    counts.matched += 1;
                    (!self.quiet).then_some("OK")
                }
                Ok((_, sha256)) => {
                    counts.mismatched += 1;
                    log.fail(Code::DigestMismatch, name, &format!("its SHA-256 is {sha256}, not the {value} listed"));
                    Some("FAILED")
                }
                Err(error) if error.fault == Fault::Missing && self.ignore_missing => None,
                Err(error) => {
                    counts.unreadable += 1;
                    log.complain(ordered::code_of(&error), name, &error.message);
                    Some("FAILED open or read")
                }
            };
            if let Some(verdict) = verdict.filter(|_| !self.status) {
                let escaped =
                    sums::escape(name).filter(|_| name.contains(&b'\n')).map(|name| [b"\\", &name[..]].concat());
                log.line(&[escaped.as_deref().unwrap_or(name), b": ", verdict.as_bytes()].concat(), b"\n");
            }
        }
        if counts.malformed == lines.len() {
            log.complain(Code::UnusableInput, list_name, "no properly formatted checksum lines found");
        } else {
            self.conclude(&counts, list_name, log);
        }
    }

    fn conclude(&self, counts: &Counts, list_name: &[u8], log: &mut Log) {
        for (count, one, many, what) in [
            (counts.malformed, "line is", "lines are", "improperly formatted"),
            (counts.unreadable, "listed file", "listed files", "could not be read"),
            (counts.mismatched, "computed checksum", "computed checksums", "did NOT match"),
        ] {
            if count > 0 && !self.status {
                log.say(format!("WARNING: {count} {} {what}", if count == 1 { one } else { many }));
            }
        }
        if self.strict && counts.malformed > 0 {
            log.fail(Code::UnusableInput, list_name, "it has improperly formatted lines");
        }
        if self.ignore_missing && counts.matched == 0 {
            let report = if self.status { Log::fail } else { Log::complain };
            report(log, Code::MissingFile, list_name, "no file was verified");
        }
    }
}
