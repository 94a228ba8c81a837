//! Joins the files that the ranks of a training run have saved, and finds what they tell about those ranks.

use std::sync::Arc;

use super::{Scope, last_rank};
use crate::checkpoint::{Content, ExpectedFiles, FileLookup, Survey};
use crate::container::ranks::{Layout, RankFile, Save, is_optimizer_state};
use crate::source::Source;
use crate::verdict::{Code, Finding};

/// Makes one model of each save whose layout is known.
pub async fn join_all(source: &dyn Source, expected: &ExpectedFiles, survey: &mut Survey) {
    for model in 0..expected.models.len() {
        // Only the name of a whole set has a star.
        if expected.models[model].name.contains('*') {
            join(source, model, survey).await;
        }
    }
}

async fn join(source: &dyn Source, model: usize, survey: &mut Survey) {
    let mut members: Vec<&mut FileLookup> =
        survey.files.iter_mut().filter(|it| it.entry.model == Some(model)).collect();
    let Some((layout, _)) = members.first().and_then(|first| Layout::find(&first.entry.name)) else { return };
    let mut save = Save { source, files: Vec::new(), unread: Vec::new(), lost: Vec::new(), findings: Vec::new() };
    let mut headers = Vec::new();
    for FileLookup { entry, sighting } in &mut members {
        if let Ok(found) = sighting
            && let Some(listing) = found.inspection.header.take()
        {
            let listing = Arc::unwrap_or_clone(listing);
            save.files.push(RankFile { name: entry.name.clone(), at: found.at.clone(), listing });
            headers.push(&mut found.inspection.header);
        } else {
            save.unread.push(entry.name.clone());
        }
    }
    if save.files.is_empty() {
        return;
    }
    (layout.join)(&mut save).await;

    for (header, RankFile { mut listing, .. }) in headers.into_iter().zip(save.files) {
        listing.tensors.retain(|tensor| survey.scope != Scope::Models || !is_optimizer_state(&tensor.name));
        listing.tensors.sort_by_key(|tensor| tensor.start);
        listing.rank_record.clear();
        *header = Some(listing.into());
    }
    let message = "not found, but the other ranks' files need it; copy it again, or take another checkpoint";
    let lost = |name| FileLookup::unusable(name, Some(model), Finding::error(Code::MissingFile, message));
    survey.files.extend(save.lost.into_iter().map(lost));
    survey.findings.extend(save.findings);
}

pub fn findings(expected: &ExpectedFiles, survey: &Survey) -> Vec<Finding> {
    match expected.content {
        Content::Folder => {
            survey.by_model(expected).iter().filter_map(|(_, files)| last_rank::finding(files)).collect()
        }
        Content::Weights => survey.files.iter().filter_map(lone_rank_note).collect(),
        Content::Document(_) => Vec::new(),
    }
}

fn lone_rank_note(file: &FileLookup) -> Option<Finding> {
    let at = &file.sighting.as_ref().ok().filter(|_| file.header().is_some())?.at;
    Layout::find(&at.to_string())?;
    let message = "this is one rank's part of a save, so its tensors may be slices of the model's; name its folder to \
                   read all ranks as one model";
    Some(Finding::note(Code::PartialCopy, message).about(&file.entry.name))
}
