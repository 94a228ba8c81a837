//! `check-merge`, from its request to its report.

use super::{LoraAdapter, MergeCheck};
use crate::check::open_pair;
use crate::checkpoint::Input;
use crate::report::Report;
use crate::request::MergeRequest;
use crate::source::SourceError;
use crate::work::Runner;

pub async fn run(request: &MergeRequest, runner: &impl Runner) -> Result<Report, SourceError> {
    let adapter = LoraAdapter::read(runner.source(), &request.adapter).await?;
    let base = Input::At(request.base.clone());
    let checkpoints = open_pair(runner, &base, &request.merged, &request.placement, &request.pairing).await?;
    let mut check = MergeCheck::new(&checkpoints, &adapter);
    let results = runner.complete(check.units()).await?;
    check.look_for_transforms(runner.source(), &results).await;
    Ok(check.report(&results, runner.now()))
}
