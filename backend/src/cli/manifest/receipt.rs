//! The job behind `manifest --tensors`, which hashes files and their tensors in one pass.

use anyhow::{Result, bail};
use shardlens_engine::Engine;
use shardlens_shared::api::{FingerprintRequest, Task};
use shardlens_shared::checkpoint::{Input, PathMapping};
use shardlens_shared::report::{Details, FingerprintDetails};
use shardlens_shared::source::{Listed, Location};
use shardlens_shared::verdict::{Finding, Status};

use crate::cli::runner::{Asked, Runner};

fn task(folder: &Location, files: &[Listed]) -> Task {
    let size = |file: &Listed| match folder.join(&file.name) {
        Location::Path(path) => std::fs::metadata(path).map_or(0, |metadata| metadata.len()),
        _ => file.size.unwrap_or(0),
    };
    let files = files.iter().map(|file| (file.name.clone(), size(file))).collect();
    Task::Fingerprint(FingerprintRequest {
        source: Input::At(folder.clone()),
        placement: PathMapping::default(),
        files,
    })
}

/// The digests of all `files` and their tensors, and the doubts that remain. With any digest lacking, it fails.
pub fn hash(
    runner: &Runner,
    engine: &Engine,
    at: &Location,
    files: &[Listed],
) -> Result<(FingerprintDetails, Vec<Finding>)> {
    let (_, report) = runner.run(engine, Asked::from_task(task(at, files), true), false)?;
    let doubts = report.findings().iter().filter(|finding| finding.status() != Status::Passed);
    let doubts: Vec<Finding> = doubts.cloned().collect();
    let has_failed = report.status() == Status::Failed;
    let Details::Fingerprint(details) = report.details else { bail!("the job gave no digests") };
    let models = &details.receipt.models;
    let has_all_models = !models.is_empty() && models.iter().all(|model| model.fingerprint.is_some());
    if has_failed || !has_all_models || details.files.len() < files.len() {
        let causes: Vec<&str> = doubts.iter().take(3).map(|doubt| doubt.message.as_str()).collect();
        bail!("{at}: {}; no manifest was written", causes.join("; "));
    }
    Ok((details, doubts))
}
