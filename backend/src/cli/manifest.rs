//! `shardlens manifest`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use shardlens_shared::api::Progress;
use shardlens_shared::checkpoint::is_bookkeeping;
use shardlens_shared::digest::Algorithm;
use shardlens_shared::finding::Status;
use shardlens_shared::human;
use shardlens_shared::manifest::{native, sums};
use shardlens_shared::source::{Listed, Located, Location, Source};

use super::Output;
use super::progress::Meter;
use crate::hash::{self, Job};
use crate::source::{Access, NativeSource};
use crate::work::Options;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Versioned JSON, with sizes
    Json,
    /// The lines of `sha256sum`
    Sha256sums,
}

const EXAMPLES: &str = "\
Examples:
  shardlens manifest model --output model/shardlens-manifest.json
  shardlens manifest model --format sha256sums > SHA256SUMS";

/// Hash a folder and write a manifest that `verify` reads
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Manifest {
    /// A folder, here or remote
    dir: Location,
    /// Write to this file, which is left out of the list [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// [default: sha256sums for an output named SHA256SUMS, else json]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    engine: Options,
}

impl Manifest {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let machine = NativeSource::new(Access::Everything)?;
        let Located::Folder { at, files } = machine.locate(&self.dir).await.context(self.dir.to_string())? else {
            bail!("{} is not a folder; `shardlens hash` takes single files", self.dir);
        };
        // First, so that an output that cannot be written is told before hours of hashing.
        let output = self.output.as_deref().map(super::destination::Destination::new).transpose()?;
        let own = identity(self.output.as_deref().unwrap_or("/dev/stdout".as_ref()));
        let is_own = |file: &Listed| {
            own.is_some() && matches!(at.join(&file.name), Location::Path(path) if identity(path.as_ref()) == own)
        };
        let listed: Vec<Listed> =
            files.into_iter().filter(|file| !is_bookkeeping(&file.name) && !is_own(file)).collect();
        ensure!(!listed.is_empty(), "{at} has no files to list");
        let files = hash_all(&machine, &at, listed, self.engine).await?;

        let is_named_sums = self.output.as_ref().is_some_and(|path| path.ends_with("SHA256SUMS"));
        let text = match self.format.unwrap_or(if is_named_sums { Format::Sha256sums } else { Format::Json }) {
            Format::Json => native::write(&files).into_bytes(),
            Format::Sha256sums => files.iter().flat_map(sum_line).collect(),
        };
        match output {
            Some(output) => output.write(&text)?,
            None if !out.is_json => out.raw(&text),
            None => {}
        }
        if out.is_json {
            let mut answer = native::document(&files);
            answer["output"] = json!(self.output);
            out.answer(&[], answer);
        } else if let Some(path) = &self.output {
            crate::say(format!("{} lists {}", path.display(), human::count(files.len(), "file")));
        }
        Ok(Status::Passed)
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()))
}

fn sum_line(file: &native::File) -> Vec<u8> {
    [&sums::Line { tag: None, name: file.path.as_bytes().into(), value: &file.sha256 }.render(false)[..], b"\n"]
        .concat()
}

/// A manifest that silently lacked a file would be worse than none, so any failure ends it.
async fn hash_all(
    machine: &Arc<NativeSource>,
    folder: &Location,
    listed: Vec<Listed>,
    options: Options,
) -> Result<Vec<native::File>> {
    let failure =
        |file: &Listed, cause: &str| anyhow::anyhow!("{}: {cause}; no manifest was written", folder.join(&file.name));
    let mut jobs = Vec::new();
    for (number, file) in listed.iter().enumerate() {
        if let Some(cause) = &file.unreadable {
            return Err(failure(file, cause));
        }
        let at = hash::Target::from(folder.join(&file.name));
        jobs.push(Job {
            number,
            size: file.size.unwrap_or_else(|| at.size()),
            at,
            algorithms: vec![Algorithm::Sha256],
        });
    }
    let mut progress =
        Progress { bytes: jobs.iter().map(|job| job.size).sum(), ..Progress::new("hashing", "file", jobs.len()) };
    let (mut working, mut meter, started) = (hash::start(machine, jobs, options), Meter::new(), Instant::now());
    let mut files = Vec::new();
    while files.len() < listed.len() {
        if let Ok(ended) = tokio::time::timeout(Duration::from_millis(200), working.next()).await {
            let (number, outcome) = ended.context("hashing ended early")?;
            let hashed = outcome.map_err(|error| failure(&listed[number], &error.to_string()))?.output;
            let sha256 = hashed.sha256()?.to_owned();
            files.push(native::File { path: listed[number].name.clone(), size: hashed.size, sha256 });
        }
        (progress.done, progress.bytes_done, progress.seconds) =
            (files.len(), working.bytes_read(), started.elapsed().as_secs_f64());
        meter.show(&progress);
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}
