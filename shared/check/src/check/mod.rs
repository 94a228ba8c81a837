//! The checks. Each lists what is in its scope, judges it, and gives a verdict.
//!
//! A check that reads values or whole files is one async function, named `run` in its module. It plans units of
//! work, has a [`Runner`] complete them, and turns their results into a report.

mod causes;
mod compare;
mod conversion;
mod damage;
mod diff;
mod files;
mod fingerprint;
mod headers;
mod load;
mod merge;
mod pass;
mod peek;
mod proof;
mod quantization;
mod range_hashers;
mod receipts;
mod scan;
mod show;
mod signature;
#[cfg(test)]
mod tests;
mod units;
mod unlisted;
mod unused;
mod verify;
mod whole;

use std::collections::BTreeMap;

pub(crate) use compare::CheckpointPair;
pub use files::crcs::CrcUnit;
pub use fingerprint::vouch::check_crcs;
pub use fingerprint::{FileUnit, TensorUnit};
pub use headers::explain_absence;
pub use pass::{PassResults, PassUnit, Swept};
pub(crate) use peek::check_headers;
pub use peek::{FileSummary, ModelSummary, PeekCheck};
pub use show::ShowCheck;
pub use units::HashUnit;
pub use verify::run as verify;
pub use whole::at_headers;

use crate::checkpoint::FileLookup;
use crate::human;
use crate::report::Report;
use crate::request::Task;
use crate::source::SourceError;
use crate::verdict::Finding;
use crate::work::{ChangedFiles, Progress, Runner};

/// Runs the check that `task` asks for. A check may take hours, and its verdict is about the files as they are at its end.
pub async fn run(task: &Task, runner: &impl Runner) -> Result<Report, SourceError> {
    let mut report = match task {
        Task::Check(request) => whole::run(request, runner).await?,
        Task::Verify(request) => verify::run(request, runner).await?,
        Task::Scan(request) => scan::run(request, runner).await?,
        Task::Diff(request) => diff::run(request, runner).await?,
        Task::CheckMerge(request) => merge::run(request, runner).await?,
        Task::CheckConversion(request) => conversion::run(request, runner).await?,
        Task::Fingerprint(request) if request.is_for_signing => signature::hash_for_signing(request, runner).await?,
        Task::Fingerprint(request) => fingerprint::run(request, runner).await?,
    };
    report.verdict.add(explain_changes(&runner.changed_files().await));
    Ok(report)
}

/// Leaves a report incomplete for each of these files, be it weights, a config or the manifest.
fn explain_changes(changed: &ChangedFiles) -> Vec<Finding> {
    let mut by_reason: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for (at, reason) in changed {
        by_reason.entry(reason).or_default().push(at.to_string());
    }
    let explain = |(reason, mut files): (&str, Vec<String>)| {
        files.sort();
        Finding::not_checked(format!("{}: {reason}", human::short_list(&files)))
    };
    by_reason.into_iter().map(explain).collect()
}

/// What a survey of headers tells its progress to.
fn header_progress(runner: &impl Runner) -> impl Fn(&FileLookup, usize, usize) {
    |_, done, total| runner.set_progress(Progress::of_headers(done, total))
}
