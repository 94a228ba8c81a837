//! What a checkpoint's headers and configs show, which every check of weights starts from.

use super::files::{CheckedFiles, Hashing};
use crate::checkpoint::{Content, Exclusion, FileLookup};
use crate::human;
use crate::ids::{FileId, Side};
use crate::model::{Checkpoint, UnreadFile};
use crate::report::Outcome;
use crate::source::SourceError;
use crate::verdict::{Code, Finding, Inventory, Severity, State, Status};

/// Puts every weights file and every weight of `checkpoint` in the scope of a check.
pub(super) fn list<'a>(inventory: &mut Inventory<'a>, side: Side, checkpoint: &'a Checkpoint) {
    inventory.list_files(side, checkpoint.survey.files.iter().map(|file| file.entry.name.as_str()));
    inventory.list_tensors(side, checkpoint.weights.all.iter().map(|weight| weight.name.as_str()));
}

pub(super) struct CheckedHeaders<'a> {
    checkpoint: &'a Checkpoint,
    pub files: CheckedFiles,
    pub unread: Vec<UnreadFile<'a>>,
}

impl<'a> CheckedHeaders<'a> {
    pub fn new(checkpoint: &'a Checkpoint) -> Self {
        let of_archives = checkpoint.survey.findings.clone();
        let files = CheckedFiles::new(&checkpoint.expected, &checkpoint.survey, Hashing::NotAsked, of_archives);
        Self { checkpoint, files, unread: checkpoint.unread_files() }
    }

    /// Drops the faults of the excluded files. A clone that left `tf_model.h5` a Git LFS pointer still has sound weights.
    pub fn forgive_excluded(&mut self) {
        for file in self.unread.iter().filter(|file| file.exclusion.is_some()) {
            self.files.files[file.index].findings.clear();
        }
    }

    /// `file` is one of the checkpoint's.
    pub fn outcome_of(&self, file: &FileLookup) -> Outcome {
        let position = self.checkpoint.survey.files.element_offset(file);
        position.map_or(Outcome::NotChecked, |position| self.files.files[position].result.status)
    }

    /// Records every file, for a check that reads only tensors. So an unread file is not checked,
    /// unless it is excluded.
    pub fn record_files(&mut self, inventory: &mut Inventory, side: Side) {
        let mut states: Vec<State> = self.files.files.iter().map(|file| file.state()).collect();
        for unread in &self.unread {
            let (file, state) = (&mut self.files.files[unread.index], &mut states[unread.index]);
            match unread.exclusion.map(Exclusion::reason) {
                _ if Status::allowed_by(&file.findings) != Status::Passed => {}
                Some(reason) => {
                    file.leave_unread(reason);
                    *state = State::Excluded(reason.to_owned());
                }
                None => {
                    file.leave_unread(&unread.reason());
                    file.findings.push(Finding::not_checked(unread.reason()).about(unread.name()));
                    *state = State::NotChecked(unread.reason());
                }
            }
        }
        for (index, state) in states.into_iter().enumerate() {
            inventory.record(FileId { side, index }, state);
        }
    }

    /// Those about files, and about the formats of weights.
    pub fn findings(&self) -> Vec<Finding> {
        self.findings_with(self.checkpoint.weights.findings.clone())
    }

    /// For a check that does not decode weights.
    pub fn findings_of_files(&self) -> Vec<Finding> {
        self.findings_with(Vec::new())
    }

    fn findings_with(&self, of_formats: Vec<Finding>) -> Vec<Finding> {
        let mut findings = self.files.findings();
        findings.iter_mut().for_each(excuse_unneeded_files);
        findings.extend(of_formats);
        if self.files.files.is_empty() && Status::allowed_by(&findings) == Status::Passed {
            let message = format!("{} has no weights file to read", self.checkpoint.name());
            findings.push(Finding::not_checked(message));
        }
        findings.extend(self.name_unrecognised_files());
        findings
    }

    /// They could hold weights in a format of their own, so the user must learn that they were left out.
    fn name_unrecognised_files(&self) -> Option<Finding> {
        let expected = &self.checkpoint.expected;
        let read: foldhash::HashSet<&str> = self.checkpoint.survey.files.iter().map(|file| &*file.entry.name).collect();
        let unrecognised = expected.unrecognised().map(|entry| entry.name.as_str());
        let names: Vec<&str> = unrecognised.filter(|name| !read.contains(name)).collect();
        if expected.content != Content::Folder || names.is_empty() {
            return None;
        }
        let names = human::short_list(&names);
        let message = format!("files of no known kind are left out, as they do not start as weights do: {names}");
        Some(Finding::note(Code::NotChecked, message))
    }

    /// The same without the notes on single weights, for a check that has a row for each weight.
    pub fn findings_beside_rows(&self) -> Vec<Finding> {
        let mut findings = self.findings();
        findings.retain(|finding| finding.severity != Severity::Note || finding.tensor.is_none());
        findings
    }
}

/// Libraries download only the files that they need. That matters to `verify`, but says nothing of the weights.
fn excuse_unneeded_files(finding: &mut Finding) {
    if finding.code == Code::PartialCopy && finding.file.is_none() && !finding.files.is_empty() {
        finding.severity = Severity::Note;
    }
}

/// The error for a weight that was not found, with any damage that may be why.
pub fn explain_absence(checkpoint: &Checkpoint, why: String) -> SourceError {
    let (verdict, _) = super::check_headers(checkpoint);
    let message = match verdict.findings().iter().find(|finding| finding.status() != Status::Passed) {
        Some(damage) => format!("{why}; and {}", damage.message),
        None => why,
    };
    SourceError::other(message).about(checkpoint.name())
}
