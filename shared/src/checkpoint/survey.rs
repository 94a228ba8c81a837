//! Looks for each of a subject's files, and reads the header of those that are there.

use std::collections::HashMap;

use futures::StreamExt;

use super::{Entry, IfAbsent, Model, Subject};
use crate::finding::{Code, Finding};
use crate::header::{self, Format, Inspection};
use crate::manifest::Role;
use crate::source::{Cost, Fault, Location, Source, SourceError, Span};

/// Headers read at once. Latency, not bandwidth, bounds a survey.
const AT_ONCE: usize = 64;

/// Which of a subject's files to look at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Weights,
    All,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub at: Location,
    pub inspection: Inspection,
}

/// A file that was found, or the finding that says why not. That finding does not name it yet.
pub type Sighting = Result<Found, Finding>;

#[derive(Clone, Debug, PartialEq)]
pub struct Sighted {
    pub entry: Entry,
    pub sighting: Sighting,
}

impl Sighted {
    async fn look(source: &dyn Source, entry: &Entry, hint: Option<u64>) -> Self {
        let sighting = sight(source, entry, hint).await;
        if let Some(other) = &entry.instead
            && sighting.as_ref().is_err_and(|finding| finding.code == Code::MissingFile)
            && let found @ Ok(_) = sight(source, other, hint).await
        {
            return Self { entry: (**other).clone(), sighting: found };
        }
        Self { entry: entry.clone(), sighting }
    }

    pub fn inspection(&self) -> Option<&Inspection> {
        self.sighting.as_ref().ok().map(|found| &found.inspection)
    }

    pub fn header(&self) -> Option<&header::Header> {
        self.inspection()?.header.as_deref()
    }
}

/// What is there, in the subject's order.
#[derive(Clone, Debug, PartialEq)]
pub struct Survey {
    pub files: Vec<Sighted>,
}

impl Survey {
    /// Surveys `subject`, telling `progress` of each file, and how many are done out of how many.
    pub async fn run(
        source: &dyn Source,
        subject: &Subject,
        scope: Scope,
        mut progress: impl FnMut(&Sighted, usize, usize),
    ) -> Self {
        let entries: Vec<&Entry> =
            subject.entries.iter().filter(|entry| scope == Scope::All || entry.model.is_some()).collect();
        let pilots = pilots(&entries);
        let mut sightings: Vec<Option<Sighted>> = vec![None; entries.len()];
        let (later, first): (Vec<usize>, Vec<usize>) = (0..entries.len()).partition(|n| pilots.contains_key(n));
        let mut done = 0;
        for round in [first, later] {
            let sibling_length = |n: usize| {
                let header = sightings[*pilots.get(&n)?].as_ref()?.header()?;
                Some(header.data_start + header.data_start / 8 + 4096)
            };
            let looks: Vec<_> = round.into_iter().map(|n| (n, entries[n], sibling_length(n))).collect();
            let look = async |(n, entry, hint)| (n, Sighted::look(source, entry, hint).await);
            let mut results = futures::stream::iter(looks).map(look).buffer_unordered(AT_ONCE);
            while let Some((n, file)) = results.next().await {
                done += 1;
                progress(sightings[n].insert(file), done, entries.len());
                source.breathe().await;
            }
        }
        Self { files: sightings.into_iter().flatten().collect() }
    }

    /// Each model of `subject` that has files here, with those files.
    pub fn by_model<'a>(&'a self, subject: &'a Subject) -> Vec<(&'a Model, Vec<&'a Sighted>)> {
        let mut models: Vec<_> = subject.models.iter().map(|model| (model, Vec::new())).collect();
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
        self.files.iter().filter_map(Sighted::inspection).for_each(|inspection| total += inspection.cost);
        total
    }
}

/// For shards whose header length nothing hints at, the sibling to read first and learn it from.
/// That is a middle one: the first and last often hold only embeddings.
fn pilots(entries: &[&Entry]) -> HashMap<usize, usize> {
    let mut sets: HashMap<usize, Vec<usize>> = HashMap::new();
    for (n, entry) in entries.iter().enumerate() {
        if let (Some(model), None, Some(Format::Safetensors)) =
            (entry.model, entry.header_hint, Format::of_name(&entry.name))
        {
            sets.entry(model).or_default().push(n);
        }
    }
    let led = sets.into_values().filter(|set| set.len() > 2).flat_map(|mut set| {
        let pilot = set.remove(set.len() / 2);
        set.into_iter().map(move |n| (n, pilot))
    });
    led.collect()
}

/// Looks for one file in its places. `hint` is a likely header length, for an entry without one.
async fn sight(source: &dyn Source, entry: &Entry, hint: Option<u64>) -> Sighting {
    let mut obstacle: Option<SourceError> = None;
    for at in &entry.places {
        let result = match entry.claim.role {
            Role::Folder => source.locate(at).await.map(|_| None),
            _ => header::inspect(source, at, &entry.name, entry.header_hint.or(hint)).await.map(Some),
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
