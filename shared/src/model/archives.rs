//! The second step of a survey: lists the tensors of the files that have no header at their start.

use std::ops::Range;

use foldhash::HashMap;
use futures::StreamExt;

use super::unread::ReadModels;
use super::{distributed, ranks};
use crate::archive::{self, Listing, Placement, Ranges};
use crate::checkpoint::{Content, ExpectedFiles, FileLookup, Survey};
use crate::header::{Format, is_first_piece};
use crate::source::{Cost, Source};
use crate::verdict::{Code, Finding, Status};

const AT_ONCE: usize = 16;

/// What is known of a survey's files that its released types have no room for. Keys are file names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Archives {
    /// One for each tensor in the file's header. A file of plain tensors has no entry.
    pub placements: HashMap<String, Vec<Placement>>,
    /// Where the zip archives are in a file that holds several.
    pub parts: HashMap<String, Vec<Range<u64>>>,
    /// Those whose codes an inspection cannot hold. They name their files, but for a doubt of a whole save.
    pub findings: Vec<Finding>,
    /// Tensors are not what is checked, so it is no shortfall that some cannot be listed.
    seeks_only_damage: bool,
}

impl Archives {
    /// Gives each archive in `survey` its header, unless it is only a copy or a trainer's state.
    pub async fn read(source: &dyn Source, expected: &ExpectedFiles, survey: &mut Survey) -> Self {
        Self::default().read_all(source, expected, survey).await
    }

    /// The same for a check of files, which a sound TorchScript archive should pass as any other file does.
    pub async fn read_for_damage(source: &dyn Source, expected: &ExpectedFiles, survey: &mut Survey) -> Self {
        Self { seeks_only_damage: true, ..Self::default() }.read_all(source, expected, survey).await
    }

    async fn read_all(mut self, source: &dyn Source, expected: &ExpectedFiles, survey: &mut Survey) -> Self {
        // A `pytorch_model.bin` that is read has copies and trainer state of its own, so it goes first.
        for wants_main_models in [true, false] {
            let models = ReadModels::of(survey);
            let is_wanted = |file: &&mut FileLookup| {
                let name = &file.entry.name;
                ReadModels::is_main_pytorch(name) == wants_main_models && is_archive(file) && !models.excludes(name)
            };
            let files: Vec<&mut FileLookup> = survey.files.iter_mut().filter(is_wanted).collect();
            let mut listings = futures::stream::iter(files).map(|file| list(source, file)).buffered(AT_ONCE);
            while let Some((file, listed)) = listings.next().await {
                if let Some((listing, cost)) = listed {
                    self.add(file, listing, cost);
                }
                source.yield_now().await;
            }
        }
        distributed::read(source, expected, survey, &mut self).await;
        // One rank's safetensors file, opened by itself, is just the tensors that it holds.
        for file in survey.files.iter().filter(|_| expected.content != Content::Weights) {
            if let Some(placements) = file.header().and_then(archive::distributed::placements_in_safetensors) {
                self.placements.insert(file.entry.name.clone(), placements);
            }
        }
        let of_ranks = ranks::findings(expected, survey, &self);
        self.findings.extend(of_ranks);
        self
    }

    /// Whether `finding` only says that a save may lack its last rank.
    pub fn doubts_last_rank(&self, finding: &Finding) -> bool {
        finding.code == Code::NotChecked && self.findings.contains(finding)
    }

    /// Puts what was listed in the inspection of `file`, and keeps the rest.
    pub(super) fn add(&mut self, file: &mut FileLookup, listing: Listing, cost: Cost) {
        let (name, Ok(found)) = (&file.entry.name, &mut file.sighting) else { return };
        let (header, placements, findings) = listing.finish();
        found.inspection.cost += cost;
        for finding in findings {
            match finding.code {
                Code::PickleImports => self.findings.push(finding.about(name)),
                Code::NotChecked if self.seeks_only_damage => {}
                _ => found.inspection.findings.push(finding),
            }
        }
        if !placements.iter().all(Placement::is_plain) {
            self.placements.insert(name.clone(), placements);
        }
        // A pickle without tensors holds something else, so it stays a file that is not read.
        if !header.tensors.is_empty() || distributed::is_data(name) {
            found.inspection.header = Some(header.into());
        }
    }
}

/// Whether `file` holds weights, starts as a zip archive or a pickle, and has shown no fault so far.
fn is_archive(file: &FileLookup) -> bool {
    let Some(inspection) = file.inspection() else { return false };
    matches!(inspection.format, Format::Pytorch | Format::Zip)
        && Status::allowed_by(&inspection.findings) == Status::Passed
        && file.entry.model.is_some()
        && !distributed::is_data(&file.entry.name)
        && !is_first_piece(&file.entry.name)
}

async fn list<'a>(source: &dyn Source, file: &'a mut FileLookup) -> (&'a mut FileLookup, Option<(Listing, Cost)>) {
    let mut listed = None;
    if let Ok(found) = &file.sighting
        && let Some(size) = found.inspection.size
    {
        let ranges = Ranges::new(source, &found.at, 0..size);
        listed = Some((Listing::read(&ranges, found.inspection.format).await, ranges.cost()));
    }
    (file, listed)
}
