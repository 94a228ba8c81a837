//! What became of a receipt's files, and so which model has taken the place of each that it lists.

use foldhash::{HashMap, HashSet};

use crate::check::files::CheckedFile;
use crate::checkpoint::Survey;
use crate::receipt::ModelDigests;
use crate::report::{Aspect, Outcome};
use crate::source::split_name;

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Intact,
    Absent,
    /// It is there, but is not what the receipt lists.
    Different,
    /// The receipt does not list it, or it could not be read.
    Unknown,
}

pub struct Fates(HashMap<String, Fate>);

impl Fates {
    pub fn new(files: &[CheckedFile]) -> Self {
        let fate = |file: &CheckedFile| match file.result.status {
            _ if file.result.passed.contains(&Aspect::Digest) => Fate::Intact,
            Outcome::Failed if file.result.passed.contains(&Aspect::Presence) => Fate::Different,
            Outcome::Failed => Fate::Absent,
            _ => Fate::Unknown,
        };
        Self(files.iter().map(|file| (file.result.name.clone(), fate(file))).collect())
    }

    /// For `files` whose digests were not computed, so that none is known to be intact.
    pub fn from_survey(survey: &Survey, files: &HashSet<&str>) -> Self {
        let mut fates: HashMap<String, Fate> = files.iter().map(|&file| (file.to_owned(), Fate::Absent)).collect();
        for file in &survey.files {
            if let Some(fate) = fates.get_mut(&file.entry.name) {
                *fate = if file.header().is_some() { Fate::Different } else { Fate::Unknown };
            }
        }
        Self(fates)
    }

    pub fn of(&self, file: &str) -> Fate {
        self.0.get(file).copied().unwrap_or(Fate::Unknown)
    }

    pub fn are_intact(&self, files: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
        files.into_iter().all(|file| self.of(file.as_ref()) == Fate::Intact)
    }

    /// The model among `found` that is in the files of `listed`, or that has replaced them.
    ///
    /// A copy that the receipt lists too replaces nothing, and neither does one that lies beside a damaged original.
    pub fn successor<'a>(&self, listed: &ModelDigests, found: &'a [ModelDigests]) -> Option<&'a ModelDigests> {
        let old_files: HashSet<&str> = listed.files().into_iter().collect();
        let is_in_old_files = |model: &&ModelDigests| model.files().iter().any(|file| old_files.contains(file));
        if let Some(model) = found.iter().find(is_in_old_files) {
            return Some(model);
        }
        if old_files.iter().any(|file| self.of(file) != Fate::Absent) {
            return None;
        }

        let is_new_neighbour = |model: &&ModelDigests| {
            let is_listed = |file: &&str| self.of(file) == Fate::Intact;
            split_name(&model.name).0 == split_name(&listed.name).0 && !model.files().iter().any(is_listed)
        };
        let names: HashSet<&str> = listed.tensors.iter().map(|tensor| tensor.name.as_str()).collect();
        let shared_names = |model: &ModelDigests| model.tensors.iter().filter(|it| names.contains(&*it.name)).count();
        let candidates = found.iter().filter(is_new_neighbour).filter(|model| shared_names(model) > 0);
        candidates.max_by_key(|model| (model.fingerprint == listed.fingerprint, shared_names(model)))
    }
}
