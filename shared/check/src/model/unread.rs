//! Weights files whose tensors are not read.

use super::Checkpoint;
use crate::checkpoint::{Exclusion, FileLookup, ReadModels};
use crate::container::distributed;
use crate::format::Format;
use crate::verdict::Status;

pub struct UnreadFile<'a> {
    /// Its position in the survey.
    pub index: usize,
    pub file: &'a FileLookup,
    /// Why it is out of scope, if it is.
    pub exclusion: Option<Exclusion>,
}

impl<'a> UnreadFile<'a> {
    pub fn name(&self) -> &'a str {
        &self.file.entry.name
    }

    /// Whether it is there, and neither cut short nor a stand-in such as a Git LFS pointer.
    pub fn is_whole(&self) -> bool {
        self.file.inspection().is_some_and(|inspection| Status::allowed_by(&inspection.findings) == Status::Passed)
    }

    pub fn is_trainer_state(&self) -> bool {
        matches!(self.exclusion, Some(Exclusion::TrainerState | Exclusion::OptimizerState))
    }

    pub fn reason(&self) -> String {
        let format = self.file.inspection().map_or(Format::Binary, |inspection| inspection.format);
        match format {
            _ if distributed::is_data(self.name()) => "its chunks are not read without .metadata".to_owned(),
            Format::Pytorch | Format::Zip => {
                format!("no tensors could be listed in this {format} file: such files are hashed, never loaded")
            }
            _ => format!(
                "the tensors of {format} files are not read: such files are recognised and hashed, never loaded"
            ),
        }
    }
}

impl Checkpoint {
    /// The files that should hold some of its weights, but are absent or damaged.
    pub fn lost_files(&self) -> Vec<&str> {
        let other_formats: foldhash::HashSet<usize> = self.unread_files().iter().map(|file| file.index).collect();
        let files = self.survey.files.iter().enumerate();
        let lost = files.filter(|(index, file)| file.header().is_none() && !other_formats.contains(index));
        lost.map(|(_, file)| file.entry.name.as_str()).collect()
    }
    /// The files that are in a format whose tensors are not read. A safetensors file or a shard of
    /// a read model that is absent or damaged is not among them: that is a fault.
    pub(crate) fn unread_files(&self) -> Vec<UnreadFile<'_>> {
        let models = ReadModels::from_survey(&self.survey);
        let with_header = self.survey.files.iter().filter(|file| file.header().is_some());
        let partly_read: foldhash::HashSet<usize> = with_header.filter_map(|file| file.entry.model).collect();

        let mut unread = Vec::new();
        for (index, file) in self.survey.files.iter().enumerate() {
            let named = Format::of_name(&file.entry.name);
            let actual = file.inspection().map(|inspection| inspection.format);
            let should_be_read = named.into_iter().chain(actual).any(Format::has_header)
                || file.entry.model.is_some_and(|model| partly_read.contains(&model));
            if file.header().is_none() && !should_be_read {
                unread.push(UnreadFile { index, file, exclusion: models.exclusion(&file.entry.name) });
            }
        }
        unread
    }
}
