//! Recomputes the windows of a merge report from the files that it speaks of.

use std::collections::HashMap;

use futures::StreamExt;

use crate::checkpoint::{ExpectedFiles, Found, Survey};
use crate::human;
use crate::manifest::{Detail, MergeShard, Windows};
use crate::source::{Source, SourceError};
use crate::verdict::{Code, Finding};

/// Findings for the subject, if it is a merge report. Absent files have findings of their own.
pub async fn recompute(source: &dyn Source, subject: &ExpectedFiles, survey: &Survey) -> Vec<Finding> {
    let Some(Detail::Merge(merge)) = subject.document().map(|document| &document.manifest.detail) else {
        return Vec::new();
    };
    let found: HashMap<&str, &Found> =
        survey.files.iter().filter_map(|file| Some((file.entry.name.as_str(), file.sighting.as_ref().ok()?))).collect();
    let side = |side: &str, shard: &MergeShard| found.get(format!("{side}/{}", shard.name).as_str()).copied();
    let pairs = merge.shards.iter().filter_map(|shard| Some((shard, side("base", shard)?, side("out", shard)?)));
    let check = async |(shard, base, out)| (shard, differing(source, shard, base, out).await);
    let results: Vec<(&MergeShard, _)> = futures::stream::iter(pairs).map(check).buffered(8).collect().await;

    let (mut findings, mut agreeing) = (Vec::new(), 0);
    for (shard, result) in results {
        let finding = match result {
            Ok(windows) if windows.is_empty() => {
                agreeing += 1;
                continue;
            }
            Ok(windows) => Finding::error(
                Code::WindowMismatch,
                format!("against the report, {}; a file has changed since", windows.join(", and ")),
            ),
            Err(error) => Finding::not_checked(format!("its windows cannot be read: {error}")),
        };
        findings.push(finding.about(&format!("out/{}", shard.name)));
    }
    if agreeing > 0 {
        let message =
            format!("the windows of {} were recomputed, and are as the report says", human::count(agreeing, "shard"));
        findings.push(Finding::note(Code::WindowsAgree, message));
    }
    findings
}

/// The windows that are not as `shard` says.
async fn differing(
    source: &dyn Source,
    shard: &MergeShard,
    base: &Found,
    out: &Found,
) -> Result<Vec<String>, SourceError> {
    let size = |file: &Found| file.inspection.size.ok_or_else(|| SourceError::other("the server gives no file size"));
    let spans = Windows::spans(size(base)?, size(out)?);
    let mut differing = Vec::new();
    for ((name, claimed), [of_base, of_out]) in ["head", "mid", "tail"].into_iter().zip(shard.equal.all()).zip(spans) {
        let Some(claimed) = claimed else { continue };
        if claimed != (source.read(&base.at, of_base).await? == source.read(&out.at, of_out).await?) {
            differing
                .push(format!("the {name} window now {} the base's", if claimed { "differs from" } else { "equals" }));
        }
    }
    Ok(differing)
}
