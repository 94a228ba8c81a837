//! Lists the tensors of the files that have no header at their start.

use futures::StreamExt;

use super::{Exclusion, FileLookup, ReadModels, Scope, Survey, is_optimizer_file};
use crate::container::{Container, Draft, Holds, Lister, Listing, Ranges, Stop};
use crate::format::is_first_piece;
use crate::source::{Cost, Source};
use crate::verdict::{Code, Finding, Status};

const AT_ONCE: usize = 16;

/// What listing one file gave.
pub struct Listed {
    /// `None` for a pickle without tensors: that holds something else, so it stays a file that is not read.
    pub listing: Option<Listing>,
    pub findings: Vec<Finding>,
    pub cost: Cost,
}

/// Lists each archive in `survey`, unless it is only a copy or a trainer's state that is out of scope.
pub async fn list_all(source: &dyn Source, survey: &mut Survey) {
    // A `pytorch_model.bin` that is read has copies and trainer state of its own, so it goes first.
    for wants_main_models in [true, false] {
        let models = ReadModels::from_survey(survey);
        let is_wanted = |(_, file): &(usize, &FileLookup)| {
            let name = &file.entry.name;
            let is_in_scope = match models.exclusion(name) {
                None => true,
                Some(Exclusion::OptimizerState) => survey.scope == Scope::Training,
                Some(Exclusion::Copy | Exclusion::TrainerState | Exclusion::EarlierSave) => false,
            };
            ReadModels::is_main_pytorch(name) == wants_main_models && is_in_scope
        };
        let wanted = survey.files.iter().enumerate().filter(is_wanted);
        let listed = futures::stream::iter(wanted).map(async |(position, file)| (position, list(source, file).await));
        for (position, listed) in listed.buffered(AT_ONCE).collect::<Vec<_>>().await {
            survey.add_listed(position, listed);
        }
    }
}

/// `None` unless `file` is an archive of weights that has shown no fault so far.
async fn list(source: &dyn Source, file: &FileLookup) -> Option<Listed> {
    let found = file.sighting.as_ref().ok()?;
    let container = Container::find(&file.entry.name, found.inspection.format)?;
    let Lister::Archive(list) = container.lister else { return None };
    let is_sound = Status::allowed_by(&found.inspection.findings) == Status::Passed;
    if !is_sound || file.entry.model.is_none() || is_first_piece(&file.entry.name) {
        return None;
    }
    let ranges = Ranges::new(source, &found.at, 0..found.inspection.size?);
    let mut draft = Draft::default();
    if let Err(Stop(fault)) = list(&ranges, &mut draft).await {
        draft.findings.push(*fault);
    }
    source.yield_now().await;
    let (listing, findings) = draft.finish();
    let holds = if is_optimizer_file(&file.entry.name) { Holds::OptimizerState } else { container.holds };
    let listing = (!listing.tensors.is_empty() || listing.graph.is_some()).then(|| Listing { holds, ..listing });
    Some(Listed { listing, findings, cost: ranges.cost() })
}

impl Survey {
    /// Puts what was `listed` in the inspection of the file at `position`.
    pub(super) fn add_listed(&mut self, position: usize, listed: Option<Listed>) {
        let FileLookup { entry, sighting } = &mut self.files[position];
        let (Ok(found), Some(listed)) = (sighting, listed) else { return };
        found.inspection.cost += listed.cost;
        found.inspection.header = listed.listing.map(Into::into);
        for finding in listed.findings {
            match finding.code {
                Code::PickleImports => self.findings.push(finding.about(&entry.name)),
                // A sound TorchScript archive passes a check of files, as any other file does.
                Code::NotChecked if self.scope == Scope::All => {}
                _ => found.inspection.findings.push(finding),
            }
        }
    }
}
