//! Each file against its own header, the other shards of its model, and what is claimed of it.

mod claims;
pub(super) mod crcs;
mod shards;
pub(super) mod windows;

use std::collections::HashMap;

use indexmap::IndexMap;

pub(super) use self::claims::{CheckedFile, Hashing, digest_fault};
use crate::checkpoint::{ExpectedFiles, FileLookup, Survey};
use crate::container::Listing;
use crate::manifest::Family;
use crate::model::rival_models;
use crate::report::SizeMeaning;
use crate::verdict::{self, Code, Finding};

pub(super) struct CheckedFiles {
    /// In the order of the survey.
    pub files: Vec<CheckedFile>,
    /// The findings that are about none of those.
    pub general: Vec<Finding>,
    pub size_meaning: Option<SizeMeaning>,
}

impl CheckedFiles {
    /// `more` are findings from beyond the headers; one that names a file counts for that file.
    pub fn new(expected: &ExpectedFiles, survey: &Survey, hashing: Hashing, more: Vec<Finding>) -> Self {
        let models = survey.by_model(expected);
        let across_shards = models.iter().flat_map(|(model, files)| shards::check(model, files));
        let mut by_file: IndexMap<Option<String>, Vec<Finding>> = IndexMap::new();
        for finding in across_shards.chain(more) {
            by_file.entry(finding.file.clone()).or_default().push(finding);
        }

        let size_meaning = size_meaning(expected, survey);
        let check = |file: &FileLookup| {
            let from_beyond = by_file.swap_remove(&Some(file.entry.name.clone())).unwrap_or_default();
            claims::check(file, size_meaning, hashing, from_beyond)
        };
        let files = survey.files.iter().map(check).collect();

        let mut general = expected.findings.clone();
        general.extend(by_file.into_values().flatten());
        general.extend(rival_models(&models).into_iter().map(|rivals| ambiguity(rivals.map(|n| &*models[n].0.name))));
        if size_meaning == Some(SizeMeaning::Payload) {
            let message = "the listed sizes are tensor payload, without headers, not file sizes";
            general.push(Finding::note(Code::SizeMeaning, message));
        }
        Self { files, general, size_meaning }
    }

    /// All findings, with like ones folded.
    pub fn findings(&self) -> Vec<Finding> {
        let of_files = self.files.iter().flat_map(|file| &file.findings);
        verdict::fold_files(self.general.iter().chain(of_files).cloned().collect(), self.files.len())
    }
}

fn ambiguity([first, rival]: [&str; 2]) -> Finding {
    let message = format!(
        "this and {first} are two saves of one model, and loaders differ in which they take; delete the old one"
    );
    Finding::warning(Code::AmbiguousModel, message).about(rival)
}

/// The meaning that fits most files, if any size fits at all. One meaning holds for a whole
/// report, so that a wrong size cannot pass under the other.
fn size_meaning(expected: &ExpectedFiles, survey: &Survey) -> Option<SizeMeaning> {
    let count_fitting = |measure: fn(&FileLookup) -> Option<u64>| {
        let fits = |file: &&FileLookup| file.entry.claim.size.is_some() && file.entry.claim.size == measure(file);
        survey.files.iter().filter(fits).count()
    };
    let family = expected.document().map(|document| document.manifest.family);
    let is_ad_hoc = matches!(family, Some(Family::Conversion | Family::Cache | Family::FileList));
    let as_payload = count_fitting(|file| file.header().map(Listing::payload));
    let as_weights_file = count_fitting(|file| file.header().and(file.inspection()?.size));
    if is_ad_hoc && as_payload > as_weights_file {
        return Some(SizeMeaning::Payload);
    }
    (count_fitting(|file| file.inspection()?.size) > 0).then_some(SizeMeaning::File)
}

/// The outcome of hashing each file, by its place.
pub type Hashes = HashMap<crate::source::Location, Result<crate::source::Hashed, String>>;
