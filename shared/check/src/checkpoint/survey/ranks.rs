//! What files tell about the ranks of the training run that saved them.

use super::last_rank;
use crate::checkpoint::{Content, ExpectedFiles, FileLookup, Survey};
use crate::verdict::{Code, Finding};

pub fn findings(expected: &ExpectedFiles, survey: &Survey) -> Vec<Finding> {
    let mut findings: Vec<Finding> = survey.files.iter().filter_map(slice_note).collect();
    if expected.content == Content::Folder {
        findings.extend(survey.by_model(expected).iter().filter_map(|(_, files)| last_rank::finding(files)));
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
