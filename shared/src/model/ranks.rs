//! What the names of files tell about the ranks of the training run that saved them.

use std::collections::BTreeSet;

use crate::checkpoint::{Content, ExpectedFiles, FileLookup, Survey, split_rank};
use crate::human;
use crate::verdict::{Code, Finding};

pub fn findings(expected: &ExpectedFiles, survey: &Survey) -> Vec<Finding> {
    let mut findings: Vec<Finding> = survey.files.iter().filter_map(slice_note).collect();
    if expected.content == Content::Folder {
        findings.extend(survey.by_model(expected).iter().filter_map(|(_, files)| lost_rank(files)));
    }
    findings
}

/// DeepSpeed and Megatron save a file for each rank, and record nowhere how the slices fit together.
fn slice_note(file: &FileLookup) -> Option<Finding> {
    let at = &file.sighting.as_ref().ok().filter(|_| file.header().is_some())?.at;
    let name = at.file_name();
    let framework = if name.ends_with("_optim_states.pt") || name.ends_with("model_states.pt") {
        "DeepSpeed"
    } else if at.parent().file_name().starts_with("mp_rank_") {
        "Megatron"
    } else {
        return None;
    };
    let message = format!(
        "this is one rank's part of a {framework} save, so its tensors may be slices of the model's; \
         consolidate the save before comparing it with a whole model"
    );
    Some(Finding::note(Code::PartialCopy, message).about(&file.entry.name))
}

/// The Hugging Face writer numbers its ranks from one, and does not say how many there are.
fn lost_rank(files: &[&FileLookup]) -> Option<Finding> {
    let first = &files[0].entry.name;
    files
        .iter()
        .find(|file| file.header().is_some_and(|header| crate::archive::distributed::holds_chunks("", header)))?;
    let ranks: BTreeSet<u32> = files.iter().filter_map(|file| Some(split_rank(&file.entry.name)?.1)).collect();
    let last = *ranks.last()?;
    let finding = match (1..last).find(|rank| !ranks.contains(rank)) {
        Some(lost) => Finding::error(
            Code::MissingFile,
            format!("its save has files up to shard-{last:05}, but none for shard-{lost:05}; copy that rank's again"),
        ),
        None => Finding::note(
            Code::PartialCopy,
            format!(
                "shapes are put together from the chunks of {}; this format does not record them, \
                 so a lost last rank shows only against another copy",
                human::count(last, "rank")
            ),
        ),
    };
    Some(finding.about(first))
}
