//! The report of `verify`: every file against every claim, to a stated depth.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::file::{self, Hashing};
use super::{FileResult, SizeMeaning, VerifyReport, model, windows};
use crate::checkpoint::{Document, Scope, Sighted, Subject, Survey};
use crate::digest::{Algorithm, Digest, Hashed};
use crate::finding::{self, Code, Finding, Status};
use crate::human;
use crate::request::{Depth, VerifyRequest};
use crate::source::{Location, Source, SourceError};

/// A file to read whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HashTask {
    pub at: Location,
    /// Zero if unknown. It serves for scheduling and progress only.
    pub size: u64,
    pub algorithms: Vec<Algorithm>,
}

/// A verification that lacks only its digests.
pub struct Verification {
    subject: Subject,
    survey: Survey,
    depth: Depth,
}

impl Verification {
    /// `progress` is that of [`Survey::run`].
    pub async fn prepare(
        source: &dyn Source,
        request: &VerifyRequest,
        progress: impl FnMut(&Sighted, usize, usize),
    ) -> Result<Self, SourceError> {
        let mut subject = Subject::open(source, &request.source, &request.placement).await?;
        let survey = Survey::run(source, &subject, Scope::All, progress).await;
        if request.depth == Depth::Hash {
            subject.findings.extend(windows::recompute(source, &subject, &survey).await);
            subject.findings.extend(other_manifests(&subject));
        }
        Ok(Self { subject, survey, depth: request.depth })
    }

    pub fn tasks(&self) -> Vec<HashTask> {
        if self.depth == Depth::Hash { hash_tasks(&self.survey) } else { Vec::new() }
    }

    /// `hashes` has the outcome of each of its tasks.
    pub fn report(&self, hashes: &HashMap<Location, Result<Hashed, String>>, checked_at: String) -> VerifyReport {
        VerifyReport::new(&self.subject, &self.survey, self.depth, hashes, checked_at)
    }
}

/// For a folder whose weights lack digests, the reports in it that may have them.
fn other_manifests(subject: &Subject) -> Vec<Finding> {
    let lacks_digests = subject.entries.iter().any(|entry| entry.model.is_some() && entry.claim.digests.is_empty());
    let advise = |at: &Location| {
        let command = format!("shardlens verify {}", human::quoted(&at.to_string()));
        Finding::note(Code::NextStep, format!("a report in the folder may list the digests; run: {command}"))
    };
    subject.likely_manifests().filter(|_| lacks_digests).filter_map(|entry| entry.places.first()).map(advise).collect()
}

/// The files that were found and have digests to check, each place once.
fn hash_tasks(survey: &Survey) -> Vec<HashTask> {
    let mut tasks: indexmap::IndexMap<&Location, HashTask> = indexmap::IndexMap::new();
    for file in survey.files.iter().filter(|file| !file.entry.claim.digests.is_empty()) {
        let Ok(found) = &file.sighting else { continue };
        let new =
            || HashTask { at: found.at.clone(), size: found.inspection.size.unwrap_or(0), algorithms: Vec::new() };
        let algorithms = &mut tasks.entry(&found.at).or_insert_with(new).algorithms;
        algorithms.extend(file.entry.claim.digests.iter().flat_map(Digest::needs));
        algorithms.sort();
        algorithms.dedup();
    }
    tasks.into_values().collect()
}

impl VerifyReport {
    fn new(
        subject: &Subject,
        survey: &Survey,
        depth: Depth,
        hashes: &HashMap<Location, Result<Hashed, String>>,
        checked_at: String,
    ) -> Self {
        let size_meaning = SizeMeaning::of(subject, survey);
        let (files, mut findings) = judge(subject, survey, size_meaning, (depth == Depth::Hash).then_some(hashes));
        if files.is_empty() && Status::of(&findings) == Status::Passed {
            findings.push(Finding::not_checked(format!("{} has no files to check", subject.name)));
        }
        let (reused, fresh): (Vec<&Hashed>, Vec<&Hashed>) = hashes.values().flatten().partition(|hashed| hashed.reused);
        if !reused.is_empty() {
            let message = format!(
                "the digests of {} were reused from an earlier run, as size, times and inode are unchanged",
                human::count(reused.len(), "file")
            );
            findings.push(Finding::note(Code::Reused, message));
        }
        Self {
            status: Status::of(&findings),
            findings,
            source: subject.name.clone(),
            manifest_id: subject.document().map(Document::id),
            depth,
            checked_at,
            version: crate::VERSION.to_owned(),
            size_meaning,
            bytes_hashed: fresh.iter().map(|hashed| hashed.size).sum(),
            files,
        }
    }
}

/// Each file's result, and all findings, folded.
pub(super) fn judge(
    subject: &Subject,
    survey: &Survey,
    sizes: Option<SizeMeaning>,
    hashes: Option<&HashMap<Location, Result<Hashed, String>>>,
) -> (Vec<FileResult>, Vec<Finding>) {
    let mut across: indexmap::IndexMap<String, Vec<Finding>> = indexmap::IndexMap::new();
    for finding in survey.by_model(subject).iter().flat_map(|(model, files)| model::check(model, files)) {
        across.entry(finding.file.clone().unwrap_or_default()).or_default().push(finding);
    }
    let (windows, mut findings): (Vec<Finding>, _) =
        subject.findings.iter().cloned().partition(|finding| finding.code == Code::WindowMismatch);
    windows
        .into_iter()
        .for_each(|finding| across.entry(finding.file.clone().unwrap_or_default()).or_default().push(finding));
    let mut results = Vec::with_capacity(survey.files.len());
    for file in &survey.files {
        let hashing = hashes.map_or(Hashing::NotAsked, |hashes| {
            Hashing::Asked(file.sighting.as_ref().ok().and_then(|found| hashes.get(&found.at)))
        });
        let (result, own) = file::check(file, sizes, hashing, across.swap_remove(&file.entry.name).unwrap_or_default());
        results.push(result);
        findings.extend(own);
    }
    findings.extend(across.into_values().flatten());
    if sizes == Some(SizeMeaning::Payload) {
        findings.push(Finding::note(
            Code::SizeMeaning,
            "the listed sizes are tensor payload, without headers, not file sizes",
        ));
    }
    (results, finding::fold(findings, survey.files.len()))
}
