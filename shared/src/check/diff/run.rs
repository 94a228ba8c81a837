//! `diff`, from its request to its report.

use super::DiffCheck;
use crate::check::{open_pair, receipts};
use crate::report::Report;
use crate::request::{DiffDepth, DiffRequest};
use crate::source::SourceError;
use crate::work::Runner;

pub async fn run(request: &DiffRequest, runner: &impl Runner) -> Result<Report, SourceError> {
    if let Some(report) = receipts::run(request, runner).await? {
        return Ok(report);
    }
    let checkpoints = open_pair(runner, &request.base, &request.other, &request.placement, &request.pairing).await?;
    let mut check = DiffCheck::new(&checkpoints, request.depth, &request.only_changed);
    let results = runner.complete(&check.take_units()).await?;
    Ok(check.report(&results, runner.now()))
}

/// Compares digests if either side is a receipt, and else headers. This keeps the code that compares values out of
/// the viewer's first page.
pub async fn run_without_values(request: &DiffRequest, runner: &impl Runner) -> Result<Report, SourceError> {
    if let Some(report) = receipts::run(request, runner).await? {
        return Ok(report);
    }
    let checkpoints = open_pair(runner, &request.base, &request.other, &request.placement, &request.pairing).await?;
    Ok(DiffCheck::new(&checkpoints, DiffDepth::Headers, &request.only_changed).report(&[], runner.now()))
}
