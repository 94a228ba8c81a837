//! Receipts, for which a job hashes files and their tensors in one pass: `manifest --tensors` and `check --receipt`.

use anyhow::{Context, Result, anyhow, bail, ensure};
use shardlens_engine::Engine;
use shardlens_shared::api::{FingerprintRequest, Task};
use shardlens_shared::checkpoint::{Input, PathMapping};
use shardlens_shared::manifest::native;
use shardlens_shared::report::{FingerprintDetails, Report};
use shardlens_shared::source::{Listed, Location};
use shardlens_shared::verdict::{Code, Finding, Status};
use shardlens_shared::{human, limits};

use super::{ensure_same_files, list_whole};
use crate::cli::destination::{Guard, OutputFile};
use crate::cli::runner::{Asked, Runner};

pub(super) fn with_sizes(folder: &Location, files: &[Listed]) -> Vec<(String, u64)> {
    let size = |file: &Listed| match folder.join(&file.name) {
        Location::Path(path) => std::fs::metadata(path).map_or(0, |metadata| metadata.len()),
        _ => file.size.unwrap_or(0),
    };
    files.iter().map(|file| (file.name.clone(), size(file))).collect()
}

pub(super) fn doubts(report: &Report) -> impl Iterator<Item = &Finding> {
    report.findings().iter().filter(|finding| finding.status() != Status::Passed)
}

/// `None` unless `report` has the digests of all `files` and models, and has found no fault in them.
fn whole_digests<'a>(report: &'a Report, files: &[Listed]) -> Option<&'a FingerprintDetails> {
    let details = report.details.digests().filter(|_| report.status() != Status::Failed)?;
    let models = &details.receipt.models;
    let has_all_models = !models.is_empty() && models.iter().all(|model| model.fingerprint.is_some());
    (has_all_models && details.files.len() >= files.len()).then_some(details)
}

/// The digests of all `files` and their tensors, and the doubts that remain. With any digest lacking, it fails.
pub fn hash(
    runner: &Runner,
    engine: &Engine,
    at: &Location,
    files: &[Listed],
) -> Result<(FingerprintDetails, Vec<Finding>)> {
    let request = FingerprintRequest::new(Input::At(at.clone()), PathMapping::default());
    let task = Task::Fingerprint(FingerprintRequest { files: with_sizes(at, files), ..request });
    let (_, report) = runner.run(engine, Asked::from_task(task, true), false)?;
    let Some(details) = whole_digests(&report, files) else {
        let causes: Vec<&str> = doubts(&report).take(3).map(|doubt| doubt.message.as_str()).collect();
        bail!("{at}: {}; no manifest was written", causes.join("; "));
    };
    Ok((details.clone(), doubts(&report).cloned().collect()))
}

/// The receipt that a check is to leave.
pub struct PendingReceipt {
    output: OutputFile,
    folder: Location,
    listed: Vec<Listed>,
}

impl PendingReceipt {
    /// Fails now, and not after hours of work, if `output` cannot be written.
    pub async fn prepare(engine: &Engine, guard: &Guard, folder: &Location, output: OutputFile) -> Result<Self> {
        guard.open(&output)?;
        let (folder, listed) = list_whole(engine, guard, folder).await?;
        Ok(Self { output, folder, listed })
    }

    pub fn files(&self) -> Vec<(String, u64)> {
        with_sizes(&self.folder, &self.listed)
    }

    /// Writes it from the check's `report`, and says what became of it.
    pub async fn write(self, engine: &Engine, guard: &Guard, report: &Report) -> Finding {
        let name = self.output.path.display();
        match self.try_write(engine, guard, report).await {
            Ok(()) => {
                let files = human::count(self.listed.len(), "file");
                Finding::note(Code::NextStep, format!("{name} is a receipt of its {files}, to check a copy against"))
            }
            Err(error) => Finding::unusable(format!("the receipt {name} was not written: {error:#}")),
        }
    }

    async fn try_write(&self, engine: &Engine, guard: &Guard, report: &Report) -> Result<()> {
        ensure!(report.status() != Status::Failed, "it would vouch for files that have failed");
        let own_name = self.output.path.file_name().and_then(|name| name.to_str());
        let is_disputed = doubts(report).any(|doubt| doubt.file.is_some() && doubt.file.as_deref() == own_name);
        ensure!(!is_disputed, "it would replace a file that the check has doubts about");
        let details = whole_digests(report, &self.listed).context("not all files and tensors could be hashed")?;
        ensure_same_files(engine, guard, &self.folder, &self.listed).await?;
        let document = native::document_with_tensors(&details.files, &details.receipt);
        let text = native::to_text(&document, limits::MANIFEST_BYTES).map_err(|why| anyhow!(why))?;
        guard.open(&self.output)?.write(text.as_bytes())
    }
}
