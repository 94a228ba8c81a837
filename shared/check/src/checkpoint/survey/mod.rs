//! Looks for each expected file, and lists the tensors of those that are there.

mod archives;
mod copies;
mod distributed;
mod external;
mod last_rank;
mod ranks;

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;

pub use self::copies::{Exclusion, ReadModels, is_optimizer_file};
use super::{Content, Entry, ExpectedFiles, IfAbsent, Model};
use crate::container::distributed::{holds_chunks, place_chunks};
use crate::container::{self, Inspection, Listing};
use crate::format::Format;
use crate::manifest::{Claim, Role};
use crate::source::{Cost, Fault, Location, Source, SourceError, Span};
use crate::verdict::{Code, Finding};

/// Headers read at once. Latency, not bandwidth, bounds a survey.
const AT_ONCE: usize = 64;

/// Which of the expected files to look at.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Scope {
    /// For a comparison or a fingerprint, which leave out the state that a trainer saves with a model.
    #[default]
    Models,
    /// Models, and the state of their optimizers.
    Training,
    /// For a check of files, to which it is no shortfall that some tensors cannot be listed.
    All,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub at: Location,
    pub inspection: Inspection,
}

/// A file that was found, or the finding that says why not. That finding does not name it yet.
pub type Sighting = Result<Found, Finding>;

/// An expected file, after it was looked for.
#[derive(Clone, Debug, PartialEq)]
pub struct FileLookup {
    pub entry: Entry,
    pub sighting: Sighting,
}

impl FileLookup {
    async fn look(source: &dyn Source, entry: &Entry, hint: Option<u64>) -> Self {
        let sighting = find(source, entry, hint).await;
        if let Some(other) = &entry.instead
            && sighting.as_ref().is_err_and(|finding| finding.code == Code::MissingFile)
            && let found @ Ok(_) = find(source, other, hint).await
        {
            return Self { entry: (**other).clone(), sighting: found };
        }
        Self { entry: entry.clone(), sighting }
    }

    /// For a file that turns out to be needed, and that has this `fault`.
    fn unusable(name: String, model: Option<usize>, fault: Finding) -> Self {
        let entry = Entry::new(&name, Claim::named(&name), Vec::new(), IfAbsent::Fail(fault.message.clone()));
        Self { entry: Entry { model, ..entry }, sighting: Err(fault) }
    }

    pub fn inspection(&self) -> Option<&Inspection> {
        self.sighting.as_ref().ok().map(|found| &found.inspection)
    }

    pub fn header(&self) -> Option<&Listing> {
        self.inspection()?.header.as_deref()
    }
}

/// What is there, in the order of the expected files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    pub files: Vec<FileLookup>,
    /// About pickles and ranks. Each names its file, except the warning that a rank may be missing.
    pub findings: Vec<Finding>,
    scope: Scope,
    /// The folders of the saves that a later one has superseded.
    earlier_saves: Vec<String>,
}

impl Survey {
    /// Surveys `expected`, telling `progress` of each file, and how many are done out of how many.
    pub async fn run(
        source: &dyn Source,
        expected: &ExpectedFiles,
        scope: Scope,
        progress: impl FnMut(&FileLookup, usize, usize),
    ) -> Self {
        let entries = expected.entries.iter().filter(|entry| scope == Scope::All || entry.model.is_some()).collect();
        let mut survey = Self::read_headers(source, entries, scope, progress).await;
        ranks::follow_latest(source, expected, &mut survey).await;
        archives::list_all(source, &mut survey).await;
        distributed::list_all(source, expected, &mut survey).await;
        external::add_all(source, &mut survey).await;
        // One rank's safetensors file, opened by itself, is just the tensors that it holds.
        if expected.content != Content::Weights {
            survey.place_chunks();
            ranks::join_all(source, expected, &mut survey).await;
        }
        survey.findings.extend(ranks::findings(expected, &survey));
        survey
    }

    /// Surveys all of `expected`, but reads no header again that a survey of the same `weights` has read.
    /// What that one found about pickles and ranks is not repeated.
    pub async fn after(source: &dyn Source, expected: &ExpectedFiles, weights: &Self) -> Self {
        let found = weights.files.iter().filter_map(|file| file.sighting.as_ref().ok());
        let known: HashMap<&Location, &Found> = found.map(|found| (&found.at, found)).collect();
        let earlier = |entry: &Entry| entry.places.iter().find_map(|at| known.get(at).copied());
        let unread = expected.entries.iter().filter(|entry| earlier(entry).is_none()).collect();
        let mut others = Self::read_headers(source, unread, Scope::All, |_, _, _| ()).await.files.into_iter();
        let lookup = |entry: &Entry| match earlier(entry) {
            Some(found) => Some(FileLookup { entry: entry.clone(), sighting: Ok(found.clone()) }),
            None => others.next(),
        };
        Self { files: expected.entries.iter().filter_map(lookup).collect(), scope: Scope::All, ..Self::default() }
    }

    async fn read_headers(
        source: &dyn Source,
        entries: Vec<&Entry>,
        scope: Scope,
        mut progress: impl FnMut(&FileLookup, usize, usize),
    ) -> Self {
        let header_probes = header_probes(&entries);
        let mut lookups: Vec<Option<FileLookup>> = vec![None; entries.len()];
        let (later, first): (Vec<usize>, Vec<usize>) = (0..entries.len()).partition(|n| header_probes.contains_key(n));
        let mut done = 0;
        for round in [first, later] {
            let sibling_length = |n: usize| {
                let header = lookups[*header_probes.get(&n)?].as_ref()?.header()?;
                Some(header.data_start + header.data_start / 8 + 4096)
            };
            let looks: Vec<_> = round.into_iter().map(|n| (n, entries[n], sibling_length(n))).collect();
            let look = async |(n, entry, hint)| (n, FileLookup::look(source, entry, hint).await);
            let mut results = futures::stream::iter(looks).map(look).buffer_unordered(AT_ONCE);
            while let Some((n, file)) = results.next().await {
                done += 1;
                progress(lookups[n].insert(file), done, entries.len());
                source.yield_now().await;
            }
        }
        Self { files: lookups.into_iter().flatten().collect(), scope, ..Self::default() }
    }

    fn place_chunks(&mut self) {
        for FileLookup { sighting, .. } in &mut self.files {
            let listing = sighting.as_mut().ok().and_then(|found| found.inspection.header.as_mut());
            if let Some(listing) = listing.filter(|listing| holds_chunks(listing)) {
                place_chunks(Arc::make_mut(listing));
            }
        }
    }

    /// Whether `finding` only says that a save may lack its last rank.
    pub fn doubts_last_rank(&self, finding: &Finding) -> bool {
        finding.code == Code::NotChecked && self.findings.contains(finding)
    }

    /// Each model of `expected` that has files here, with those files.
    pub fn by_model<'a>(&'a self, expected: &'a ExpectedFiles) -> Vec<(&'a Model, Vec<&'a FileLookup>)> {
        let mut models: Vec<_> = expected.models.iter().map(|model| (model, Vec::new())).collect();
        for file in &self.files {
            if let Some(model) = file.entry.model {
                models[model].1.push(file);
            }
        }
        models.retain(|(.., files)| !files.is_empty());
        models
    }

    pub fn cost(&self) -> Cost {
        let mut total = Cost::default();
        self.files.iter().filter_map(FileLookup::inspection).for_each(|inspection| total += inspection.cost);
        total
    }
}

/// Maps each shard whose header length is unknown to a probe: a sibling that is read first, so that
/// its header length can size the others' requests. Both are positions in `entries`.
fn header_probes(entries: &[&Entry]) -> HashMap<usize, usize> {
    let mut shards_by_model: HashMap<usize, Vec<usize>> = HashMap::new();
    for (position, entry) in entries.iter().enumerate() {
        let needs_hint = entry.header_hint.is_none() && Format::of_name(&entry.name) == Some(Format::Safetensors);
        if let Some(model) = entry.model.filter(|_| needs_hint) {
            shards_by_model.entry(model).or_default().push(position);
        }
    }
    let mut probes = HashMap::new();
    for mut shards in shards_by_model.into_values().filter(|shards| shards.len() > 2) {
        // The first and last shards often hold only embeddings, so a middle one is more typical.
        let probe = shards.remove(shards.len() / 2);
        probes.extend(shards.into_iter().map(|shard| (shard, probe)));
    }
    probes
}

/// Looks for one file in its places. `hint` is a likely header length, for an entry without one.
async fn find(source: &dyn Source, entry: &Entry, hint: Option<u64>) -> Sighting {
    let mut obstacle: Option<SourceError> = None;
    for at in &entry.places {
        let result = match entry.claim.role {
            Role::Folder => source.locate(at).await.map(|_| None),
            _ => container::inspect(source, at, &entry.name, entry.header_hint.or(hint)).await.map(Some),
        };
        match result {
            Ok(Some(inspection)) => return Ok(Found { at: at.clone(), inspection }),
            Ok(None) => {
                return Err(Finding::not_checked(
                    "the folder is there, but a digest of a whole folder is not recomputed",
                ));
            }
            Err(error) if error.fault == Fault::Missing => {}
            Err(error) => _ = obstacle.get_or_insert(error),
        }
    }
    Err(match (obstacle, &entry.if_absent) {
        (Some(error), IfAbsent::Fail(_)) if error.fault == Fault::BrokenLink => {
            Finding::error(Code::MissingFile, error.message)
        }
        (Some(error), _) => Finding::not_checked(error.message),
        (None, IfAbsent::Fail(why)) => Finding::error(Code::MissingFile, why),
        (None, IfAbsent::NotChecked(why)) => Finding::not_checked(why),
        // Opening a folder fails either way, but not as missing if it is there.
        (None, IfAbsent::DependsOn(folder)) => match source.open(folder, Span { start: 0, end: Some(1) }).await {
            Err(error) if error.fault == Fault::Missing => {
                Finding::not_checked(format!("its folder {folder} is not here; point to it with --map OLD=NEW"))
            }
            _ => Finding::error(Code::MissingFile, format!("not found in {folder}")),
        },
    })
}
