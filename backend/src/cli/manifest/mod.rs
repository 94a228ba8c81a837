//! `shardlens manifest`, and the other commands that write a list of a folder's files.

mod receipt;
mod sign;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use shardlens_engine::{Engine, HashInput, system};
use shardlens_shared::api::Progress;
use shardlens_shared::check;
use shardlens_shared::checkpoint::{Document, Input, is_bookkeeping};
use shardlens_shared::manifest::{native, sigstore, sums};
use shardlens_shared::share::Bundle;
use shardlens_shared::source::{Listed, Located, Location};
use shardlens_shared::verdict::Status;
use shardlens_shared::work::InTurn;
use shardlens_shared::{human, limits};

pub use self::receipt::PendingReceipt;
pub use self::sign::Sign;
use super::Output;
use super::destination::{Guard, OutputFile};
use super::engine::EngineOptions;
use super::progress::Meter;
use super::runner::Runner;
use super::share::{Joined, Sharing};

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
  shardlens manifest model --tensors --output receipt.json
  shardlens manifest model --format sha256sums > SHA256SUMS";

/// Hash a folder and write a manifest that `verify` reads
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Manifest {
    /// A folder, here or remote
    dir: Location,
    /// Write to this file. The list leaves out all that the command writes [default: standard output]
    #[arg(short, long, value_name = "FILE", value_parser = OutputFile::manifest_parser())]
    output: Option<OutputFile>,
    /// [default: sha256sums for an output named SHA256SUMS, else json]
    #[arg(long)]
    format: Option<Format>,
    /// Write a receipt, which also has each tensor's digest and each model's fingerprint
    #[arg(long)]
    tensors: bool,
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    runner: Runner,
    #[command(flatten)]
    sharing: Sharing,
}

impl Manifest {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let format = self.format()?;
        let has_own_output = self.output.is_some() || out.is_json;
        ensure!(has_own_output || !self.sharing.gives_address(), "--link and --save need --output or --json");
        let engine = self.engine.start()?;
        // First, so that an output that cannot be written is told before hours of hashing.
        let output = self.output.as_ref().map(|file| out.guard.open(file)).transpose()?;
        let (at, listed) = list_whole(&engine, &out.guard, &self.dir).await?;
        let (files, mut document, mut findings) = if self.tensors {
            let (details, findings) = receipt::hash(&self.runner, &engine, &at, &listed)?;
            let document = native::document_with_tensors(&details.files, &details.receipt);
            (details.files, document, findings)
        } else {
            let files = hash_all(&engine, &at, &listed).await?;
            ensure_crcs_hold(&engine, &at).await?;
            let document = native::document(&files);
            (files, document, Vec::new())
        };
        ensure_same_files(&engine, &out.guard, &at, &listed).await?;

        let json = native::to_text(&document, limits::MANIFEST_BYTES)
            .map_err(|why| anyhow::anyhow!("{at}: {why}; no manifest was written"))?;
        let text = match format {
            Format::Json => json.clone().into_bytes(),
            Format::Sha256sums => files.iter().flat_map(sum_line).collect(),
        };
        match output {
            Some(output) => output.write(&text)?,
            None if !out.is_json => out.raw(&text),
            None => {}
        }
        let name = at.join(native::FILE_NAME).to_string();
        let bundle = async {
            Document::parse(json)
                .map_or_else(|_| Bundle::new(&name), |it| Bundle::of_manifest(&name, &it, system::now()))
        };
        let (addresses, failures) = self.sharing.share(&out.guard, bundle).await;
        findings.extend(failures);
        if out.is_json {
            document["output"] = json!(self.output.as_ref().map(|file| &file.path));
            out.answer(&findings, Joined { first: document, second: addresses });
        } else {
            findings.iter().for_each(|finding| crate::say(&finding.message));
            if let Some(OutputFile { path, .. }) = &self.output {
                let fingerprint = document["fingerprint"].as_str().map(|it| format!(", with the fingerprint {it}"));
                let files = human::count(files.len(), "file");
                crate::say(format!("{} lists {files}{}", path.display(), fingerprint.unwrap_or_default()));
            }
            addresses.print(out);
        }
        Ok(Status::allowed_by(&findings))
    }

    fn format(&self) -> Result<Format> {
        let is_named_sums = self.output.as_ref().is_some_and(|file| file.path.ends_with("SHA256SUMS"));
        let format = self.format.unwrap_or(if is_named_sums { Format::Sha256sums } else { Format::Json });
        ensure!(!self.tensors || matches!(format, Format::Json), "only the JSON format has room for --tensors");
        ensure!(self.tensors || !self.runner.is_given(), "--resume, --reuse and --slurm need --tensors");
        Ok(format)
    }
}

/// The address of `folder`, pinned to a commit on the Hub, and the files that its manifest lists.
async fn list(engine: &Engine, guard: &Guard, folder: &Location) -> Result<(Location, Vec<Listed>)> {
    let Located::Folder { at, mut files } = engine.source().locate(folder).await.context(folder.to_string())? else {
        bail!("{folder} is not a folder, which a manifest is of; `shardlens hash` takes single files");
    };
    let is_output =
        |file: &Listed| matches!(at.join(&file.name), Location::Path(path) if guard.is_output(path.as_ref()));
    // A signature covers the manifest, and so is written after it.
    files.retain(|file| !is_bookkeeping(&file.name) && !is_output(file) && file.name != sigstore::FILE_NAME);
    Ok((at, files))
}

/// The same, before the work starts. A manifest that silently lacked a file would be worse than none.
async fn list_whole(engine: &Engine, guard: &Guard, folder: &Location) -> Result<(Location, Vec<Listed>)> {
    let (at, listed) = list(engine, guard, folder).await?;
    ensure!(!listed.is_empty(), "{at} has no files to list");
    match listed.iter().find_map(|file| Some((file, file.unreadable.as_ref()?))) {
        Some((file, cause)) => Err(failure(&at, file, cause)),
        None => Ok((at, listed)),
    }
}

async fn ensure_same_files(engine: &Engine, guard: &Guard, at: &Location, listed: &[Listed]) -> Result<()> {
    let (_, listed_now) = list(engine, guard, at).await?;
    ensure!(listed_now == listed, "files came or went in {at} while it was hashed; no manifest was written");
    Ok(())
}

fn sum_line(file: &native::File) -> Vec<u8> {
    [&sums::Line { tag: None, name: file.path.as_bytes().into(), value: &file.sha256 }.render(false)[..], b"\n"]
        .concat()
}

fn failure(folder: &Location, file: &Listed, cause: &str) -> anyhow::Error {
    anyhow::anyhow!("{}: {cause}; no manifest was written", folder.join(&file.name))
}

/// `verify` takes a listed digest in place of an archive's CRCs, so the manifest would hide a bad one.
async fn ensure_crcs_hold(engine: &Engine, folder: &Location) -> Result<()> {
    match check::check_crcs(&InTurn(engine.source()), &Input::At(folder.clone())).await?.first() {
        Some(fault) => bail!("{folder}: {}; no manifest was written", fault.message),
        None => Ok(()),
    }
}

async fn hash_all(engine: &Engine, folder: &Location, listed: &[Listed]) -> Result<Vec<native::File>> {
    let mut hashing =
        engine.hash(listed.iter().map(|file| HashInput::at(folder.join(&file.name), file.size)).collect());
    let mut progress = Progress { bytes: hashing.bytes(), ..Progress::new("hashing", "file", listed.len()) };
    let (mut meter, started) = (Meter::new(), Instant::now());
    let mut files = Vec::new();
    while files.len() < listed.len() {
        if let Ok(ended) = tokio::time::timeout(Duration::from_millis(200), hashing.next()).await {
            let (position, outcome) = ended.context("hashing ended early")?;
            let file = &listed[position];
            let hashed = outcome.map_err(|error| failure(folder, file, &error.to_string()))?;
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
