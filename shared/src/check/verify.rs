//! `verify`: every file against every claim, to a stated depth.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::damage::{Damage, DamageSearch};
use super::files::crcs::{self, CrcTask, Crcs};
use super::files::{CheckedFile, CheckedFiles, Hashes, Hashing, windows};
use super::fingerprint::DigestResults;
use super::{show, unlisted, unused};
use crate::checkpoint::{Document, Entry, ExpectedFiles, FileLookup, PathMapping, Scope, Survey};
use crate::digest::{Algorithm, Digest};
use crate::human;
use crate::ids::{FileId, Side};
use crate::manifest::UnusedClaim;
use crate::model::Archives;
use crate::report::{Aspect, Details, Report, VerifyDetails};
use crate::request::{Depth, VerifyRequest};
use crate::source::{Hashed, Location, Source, SourceError};
use crate::verdict::{CheckDepth, Code, Finding, Inventory, State, Status};

/// A file to read whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HashTask {
    pub at: Location,
    /// Zero if unknown. It serves for scheduling and progress only.
    pub size: u64,
    pub algorithms: Vec<Algorithm>,
}

/// A verification that lacks only its digests.
pub struct VerifyCheck {
    expected: ExpectedFiles,
    mapping: PathMapping,
    survey: Survey,
    unused: Vec<UnusedClaim>,
    /// The files of the folder that a manifest of it lacks.
    unlisted: Vec<String>,
    depth: Depth,
    /// Each with the name of its file.
    crc_tasks: Vec<(String, CrcTask)>,
    crcs: Crcs,
    /// What was found beyond the files' headers and digests.
    findings: Vec<Finding>,
    damage: Damage,
}

impl VerifyCheck {
    /// [`VerifyCheck::plan`], and then all of its CRC tasks on this thread.
    pub async fn prepare(
        source: &dyn Source,
        request: &VerifyRequest,
        progress: impl FnMut(&FileLookup, usize, usize),
    ) -> Result<Self, SourceError> {
        let (mut check, mut outcomes) = (Self::plan(source, request, progress).await?, Vec::new());
        for task in check.crc_tasks() {
            outcomes.push(task.run(source, &|_| true).await.map_err(|error| error.message));
        }
        check.record_crcs(outcomes);
        Ok(check)
    }

    /// Reads no file whole. `progress` is that of [`Survey::run`].
    pub async fn plan(
        source: &dyn Source,
        request: &VerifyRequest,
        progress: impl FnMut(&FileLookup, usize, usize),
    ) -> Result<Self, SourceError> {
        let (expected, unused) = ExpectedFiles::open_audited(source, &request.source, &request.placement).await?;
        let mut survey = Survey::run(source, &expected, Scope::All, progress).await;
        let archives = Archives::read_for_damage(source, &expected, &mut survey).await;
        let (mut findings, mut crc_tasks) = (archives.findings.clone(), Vec::new());
        if request.depth == Depth::Hash {
            crc_tasks = crcs::plan(source, &survey, &archives).await;
            findings.extend(windows::recompute(source, &expected, &survey).await);
            findings.extend(advise_other_manifests(&expected));
        }
        let (mapping, (crcs, damage)) = (request.placement.clone(), Default::default());
        let unlisted = unlisted::find(source, &expected, &mapping, &survey).await.unwrap_or_default();
        Ok(Self {
            expected,
            mapping,
            survey,
            unused,
            unlisted,
            depth: request.depth,
            crc_tasks,
            crcs,
            findings,
            damage,
        })
    }

    /// The zip archives that have no digest listed, and so are checked by their own CRCs.
    pub fn crc_tasks(&self) -> Vec<CrcTask> {
        self.crc_tasks.iter().map(|(_, task)| task.clone()).collect()
    }

    /// `outcomes` has one for each of its CRC tasks.
    pub fn record_crcs(&mut self, outcomes: Vec<Result<Option<Finding>, String>>) {
        let faults = outcomes.into_iter().map(|outcome| outcome.unwrap_or_else(|why| Some(Finding::not_checked(why))));
        self.crcs = self.crc_tasks.iter().map(|(name, _)| name.clone()).zip(faults).collect();
    }

    /// The files that were found and have digests to check, each place once.
    pub fn tasks(&self) -> Vec<HashTask> {
        let mut tasks: IndexMap<&Location, HashTask> = IndexMap::new();
        for file in self.survey.files.iter().filter(|_| self.depth == Depth::Hash) {
            let (Ok(found), digests @ [_, ..]) = (&file.sighting, &file.entry.claim.digests[..]) else { continue };
            let size = found.inspection.size.unwrap_or(0);
            let task = tasks.entry(&found.at).or_insert_with(|| HashTask {
                at: found.at.clone(),
                size,
                algorithms: Vec::new(),
            });
            task.algorithms.extend(digests.iter().flat_map(Digest::needs));
            task.algorithms.sort_by(Ord::cmp);
            task.algorithms.dedup();
        }
        tasks.into_values().collect()
    }

    /// Leaves the file at `at` not checked, since what was seen of it no longer holds.
    pub fn mark_changed(&mut self, at: &Location, why: &str) {
        let is_there = |file: &&mut FileLookup| file.sighting.as_ref().is_ok_and(|found| found.at == *at);
        for file in self.survey.files.iter_mut().filter(is_there) {
            file.sighting = Err(Finding::not_checked(why));
        }
    }

    /// If files fail against a receipt, its tensors tell more. `hashes` has the outcome of each of its tasks.
    pub async fn search_damage(&self, source: &dyn Source, hashes: &Hashes) -> Option<DamageSearch> {
        let checked = (self.depth == Depth::Hash).then(|| self.check_files(hashes))?;
        DamageSearch::plan(source, &self.expected, &self.mapping, &checked.files).await
    }

    /// `results` are those of the tasks of `search`.
    pub fn record_damage(&mut self, search: &DamageSearch, results: &DigestResults) {
        self.damage = search.finish(results);
    }

    fn check_files(&self, hashes: &Hashes) -> CheckedFiles {
        let hashing = if self.depth == Depth::Hash { Hashing::Asked(hashes, &self.crcs) } else { Hashing::NotAsked };
        CheckedFiles::new(&self.expected, &self.survey, hashing, self.findings.clone())
    }

    /// `hashes` has the outcome of each of its tasks.
    pub fn report(&self, hashes: &Hashes, checked_at: String) -> Report {
        let mut checked = self.check_files(hashes);
        checked.files.iter_mut().for_each(|file| self.damage.excuse(file));
        let mut findings = checked.findings();
        // The search for damage opens a folder once more, and so may find the same faults in it.
        let of_damage = Vec::from_iter(self.damage.findings.iter().filter(|it| !findings.contains(it)).cloned());
        findings.extend(of_damage);
        let strangers = self.unlisted.iter().filter(|file| !self.damage.explains(file));
        findings.extend(unlisted::warning(strangers.cloned().collect()));
        findings.extend(crcs::note(&self.crcs));

        let mut inventory = Inventory::default();
        inventory.list_files(Side::Base, self.survey.files.iter().map(|file| file.entry.name.as_str()));
        for (index, (file, checked)) in self.survey.files.iter().zip(&checked.files).enumerate() {
            inventory.record(FileId { side: Side::Base, index }, checked.state());
            self.record_claims(&mut inventory, &file.entry, checked);
        }
        if let Some(document) = self.expected.document() {
            show::record_totals(&mut inventory, &document.manifest);
        }
        findings.extend(unused::record(&mut inventory, &self.unused, self.depth == Depth::Headers));
        if checked.files.is_empty() && Status::allowed_by(&findings) == Status::Passed {
            findings.push(Finding::not_checked(format!("{} has no files to check", self.expected.name)));
        }

        let (reused, fresh): (Vec<&Hashed>, Vec<&Hashed>) = hashes.values().flatten().partition(|hashed| hashed.reused);
        if !reused.is_empty() {
            let files = human::count(reused.len(), "file");
            let message = format!(
                "the digests of {files} were reused from an earlier run, as size, times and inode are unchanged"
            );
            findings.push(Finding::note(Code::Reused, message));
        }
        let has_hashed_tensors = !self.damage.findings.is_empty();
        let depth = if has_hashed_tensors || !reused.is_empty() || !fresh.is_empty() || !self.crcs.is_empty() {
            CheckDepth::Digests
        } else if self.survey.files.iter().any(|file| file.sighting.is_ok()) {
            CheckDepth::Headers
        } else {
            CheckDepth::Nothing
        };
        let of_files = fresh.iter().map(|hashed| hashed.size).chain(self.sizes_read_for_crcs());
        let details = VerifyDetails {
            source: self.expected.name.clone(),
            manifest_id: self.expected.document().map(Document::id),
            depth: self.depth,
            size_meaning: checked.size_meaning,
            bytes_hashed: of_files.sum::<u64>() + self.damage.bytes_hashed,
            files: checked.files.into_iter().map(|file| file.result).collect(),
            damaged_tensors: self.damage.tensors.clone(),
        };
        Report::new(inventory.finish(depth, findings), Details::Verify(details), checked_at)
    }

    fn sizes_read_for_crcs(&self) -> impl Iterator<Item = u64> {
        let is_sound = |file: &&FileLookup| self.crcs.get(&file.entry.name) == Some(&None);
        self.survey.files.iter().filter(is_sound).filter_map(|file| file.inspection()?.size)
    }

    /// Lists and records the size, the count and each digest that is claimed of one file.
    fn record_claims(&self, inventory: &mut Inventory, entry: &Entry, checked: &CheckedFile) {
        let claim = &entry.claim;
        let size = claim.size.map(|_| Aspect::Size);
        let count = claim.count.map(|_| Aspect::Count);
        let digests = claim.digests.iter().map(|_| Aspect::Digest);
        let state_of = |aspect| match checked.state_of(aspect) {
            Some(state) => state,
            None if aspect == Aspect::Digest && self.depth == Depth::Headers => {
                State::Excluded("digests are not computed at the depth of headers".to_owned())
            }
            None => State::NotChecked("its file could not be read".to_owned()),
        };
        let usable = size.into_iter().chain(count).chain(digests).map(state_of);
        for state in usable.chain(claim.unusable.iter().cloned().map(State::NotChecked)) {
            let id = inventory.list_claim();
            inventory.record(id, state);
        }
    }
}

/// For a folder whose weights lack digests, the reports in it that may have them.
fn advise_other_manifests(expected: &ExpectedFiles) -> Vec<Finding> {
    let lacks_digests = expected.entries.iter().any(|entry| entry.model.is_some() && entry.claim.digests.is_empty());
    if !lacks_digests {
        return Vec::new();
    }
    let advise = |at: &Location| {
        let command = format!("shardlens verify {}", human::quoted(&at.to_string()));
        Finding::note(Code::NextStep, format!("a report in the folder may list the digests; run: {command}"))
    };
    expected.likely_manifests().filter_map(|entry| entry.places.first()).map(advise).collect()
}
