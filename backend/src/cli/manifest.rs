//! `shardlens manifest`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use shardlens_engine::{Engine, HashInput};
use shardlens_shared::api::Progress;
use shardlens_shared::checkpoint::is_bookkeeping;
use shardlens_shared::finding::Status;
use shardlens_shared::human;
use shardlens_shared::manifest::{native, sums};
use shardlens_shared::source::{Listed, Located, Location};

use super::Output;
use super::engine::EngineOptions;
use super::progress::Meter;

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
    engine: EngineOptions,
}

impl Manifest {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let engine = self.engine.start()?;
        // First, so that an output that cannot be written is told before hours of hashing.
        let output = self.output.as_deref().map(super::destination::Destination::new).transpose()?;
        let (at, listed) = self.list(&engine, &self.dir).await?;
        ensure!(!listed.is_empty(), "{at} has no files to list");
        let files = hash_all(&engine, &at, &listed).await?;
        let (_, listed_now) = self.list(&engine, &at).await?;
        ensure!(listed_now == listed, "files came or went in {at} while it was hashed; no manifest was written");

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

    /// The address of `folder`, pinned to a commit on the Hub, and the files that its manifest lists.
    async fn list(&self, engine: &Engine, folder: &Location) -> Result<(Location, Vec<Listed>)> {
        let Located::Folder { at, mut files } = engine.source().locate(folder).await.context(folder.to_string())?
        else {
            bail!("{folder} is not a folder; `shardlens hash` takes single files");
        };
        let output = identity(self.output.as_deref().unwrap_or("/dev/stdout".as_ref()));
        let is_output = |file: &Listed| {
            output.is_some() && matches!(at.join(&file.name), Location::Path(path) if identity(path.as_ref()) == output)
        };
        files.retain(|file| !is_bookkeeping(&file.name) && !is_output(file));
        Ok((at, files))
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
async fn hash_all(engine: &Engine, folder: &Location, listed: &[Listed]) -> Result<Vec<native::File>> {
    let failure =
        |file: &Listed, cause: &str| anyhow::anyhow!("{}: {cause}; no manifest was written", folder.join(&file.name));
    for file in listed {
        if let Some(cause) = &file.unreadable {
            return Err(failure(file, cause));
        }
    }
    let mut hashing =
        engine.hash(listed.iter().map(|file| HashInput::at(folder.join(&file.name), file.size)).collect());
    let mut progress = Progress { bytes: hashing.bytes(), ..Progress::new("hashing", "file", listed.len()) };
    let (mut meter, started) = (Meter::new(), Instant::now());
    let mut files = Vec::new();
    while files.len() < listed.len() {
        if let Ok(ended) = tokio::time::timeout(Duration::from_millis(200), hashing.next()).await {
            let (position, outcome) = ended.context("hashing ended early")?;
            let file = &listed[position];
            let hashed = outcome.map_err(|error| failure(file, &error.to_string()))?;
            files.push(native::File {
                path: file.name.clone(),
                size: hashed.size,
                sha256: hashed.sha256()?.to_owned(),
            });
        }
        progress.done = files.len();
        progress.bytes_done = hashing.bytes_read();
        progress.seconds = started.elapsed().as_secs_f64();
        meter.show(&progress);
    }
    hashing.ensure_unchanged().map_err(|error| anyhow::anyhow!("{error}; no manifest was written"))?;
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}
