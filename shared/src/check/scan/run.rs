//! `scan`, from its request to its report.

use std::collections::BTreeSet;

use super::ScanCheck;
use crate::check::header_progress;
use crate::model::Checkpoint;
use crate::report::Report;
use crate::request::ScanRequest;
use crate::source::SourceError;
use crate::values::CPU;
use crate::work::Runner;

pub async fn run(request: &ScanRequest, runner: &impl Runner) -> Result<Report, SourceError> {
    let checkpoint =
        Checkpoint::open(runner.source(), &request.source, &request.placement, header_progress(runner)).await?;
    let check = ScanCheck::new(&checkpoint);
    let results = runner.complete(check.units()).await?;

    let devices: BTreeSet<&str> =
        results.iter().flatten().map(|measured| measured.gpu.as_deref().unwrap_or(CPU)).collect();
    let device = if devices.is_empty() { CPU.to_owned() } else { Vec::from_iter(devices).join(" and ") };
    let mut results: Vec<_> = results.into_iter().map(|result| result.map(|measured| measured.measurement)).collect();
    results.shrink_to_fit();
    Ok(check.report(&results, device, runner.now()))
}
