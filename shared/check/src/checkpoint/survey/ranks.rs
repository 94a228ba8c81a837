//! Joins the files that the ranks of a training run have saved, and finds what they tell about those ranks.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Scope, last_rank};
use crate::checkpoint::{Content, ExpectedFiles, FileLookup, Survey};
use crate::container::ranks::{Layout, RankFile, Save, is_optimizer_state};
use crate::source::{Source, read_all, split_name};
use crate::verdict::{Code, Finding};

/// DeepSpeed keeps each save in the folder of a tag, and names the one to load in a file called `latest`.
pub async fn follow_latest(source: &dyn Source, expected: &ExpectedFiles, survey: &mut Survey) {
    const LONGEST_TAG: u64 = 1024;
    for entry in expected.entries.iter().filter(|entry| split_name(&entry.name).1 == "latest") {
        let Some(at) = entry.places.first() else { continue };
        let Ok(text) = read_all(source, at, LONGEST_TAG).await else { continue };
        let (above, tag) = (split_name(&entry.name).0, String::from_utf8_lossy(&text).trim().to_owned());
        let tag_of =
            |name: &str| Some(name.strip_prefix(above)?.split_once('/').filter(|it| is_of_zero(it.1))?.0.to_owned());
        let tags: BTreeSet<String> = survey.files.iter().filter_map(|file| tag_of(&file.entry.name)).collect();
        if !tags.contains(&tag) && !tags.is_empty() {
            let message = format!("it names the save {tag:?}, which is not here, so DeepSpeed cannot resume");
            survey.findings.push(Finding::error(Code::MissingFile, message).about(&entry.name));
        } else if survey.scope == Scope::Models {
            survey.earlier_saves.extend(tags.iter().filter(|own| **own != tag).map(|own| format!("{above}{own}/")));
        }
    }
}

fn is_of_zero(file: &str) -> bool {
    file.ends_with("_states.pt") && !file.contains('/')
}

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
