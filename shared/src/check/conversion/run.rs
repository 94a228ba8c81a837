//! `check-conversion`, from its request to its report.

use super::ConversionCheck;
use crate::check::open_pair;
use crate::checkpoint::Input;
use crate::report::Report;
use crate::request::ConversionRequest;
use crate::source::SourceError;
use crate::work::Runner;

pub async fn run(request: &ConversionRequest, runner: &impl Runner) -> Result<Report, SourceError> {
    let source = Input::At(request.source.clone());
    let checkpoints = open_pair(runner, &source, &request.converted, &request.placement, &request.pairing).await?;
    let check = ConversionCheck::new(&checkpoints);
    let results = runner.complete(check.units()).await?;
    Ok(check.report(runner.source(), &results, runner.now()).await)
}
