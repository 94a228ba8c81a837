//! A source that remembers each file as it first saw it, to tell at the end which ones have changed.
//!
//! A job may take hours. Its verdict is about the files as they are when it ends, so it must not
//! pass one that was rewritten after it was read. Later, the same record tells whether a result is out of date.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::checkpoint::is_part_of_model;
use crate::source::{Fault, Located, Location, Reader, Reading, Source, SourceError, Span};
use crate::work::ChangedFiles;

/// Files that are looked at at once. Latency, not bandwidth, bounds that.
const AT_ONCE: usize = 32;

/// What tells one content of a file from another. A web server may give neither.
#[derive(Clone, Serialize, Deserialize)]
struct Marks {
    version: Option<String>,
    size: Option<u64>,
}

impl Marks {
    fn contradict(&self, other: &Self) -> bool {
        are_known_to_differ(&self.version, &other.version) || are_known_to_differ(&self.size, &other.size)
    }
}

fn are_known_to_differ<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
    a.is_some() && b.is_some() && a != b
}

/// The files and folders that a check has read, as they were then. Job state holds this.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sightings {
    files: Vec<(Location, Marks)>,
    listings: Vec<(Location, HashSet<String>)>,
    /// Files that were sought and not found.
    #[serde(default)]
    absent: Vec<Location>,
}

pub struct WatchedSource<S> {
    source: S,
    /// A folder that the job itself writes to, which may lie inside the one that is checked.
    own_folder: Option<String>,
    first_seen: RefCell<HashMap<Location, Marks>>,
    /// The names of the weights and configs in each folder when it was first listed.
    listings: RefCell<HashMap<Location, HashSet<String>>>,
    absent: RefCell<HashSet<Location>>,
    /// What the last look found, unless anything was read after it.
    last_look: RefCell<Option<ChangedFiles>>,
}

pub const CHANGED: &str = "it changed during the job; run the check again once it is at rest";
const ADDED: &str = "it was added during the job; run the check again once the folder is at rest";

impl<S: Deref<Target: Source + Sized>> WatchedSource<S> {
    pub fn new(source: S, own_folder: Option<String>) -> Self {
        Self {
            source,
            own_folder,
            first_seen: RefCell::default(),
            listings: RefCell::default(),
            absent: RefCell::default(),
            last_look: RefCell::default(),
        }
    }

    /// Also watches these files, which other threads or machines are about to read.
    pub async fn watch(&self, files: impl Iterator<Item = &Location>) {
        self.last_look.take();
        let is_new = |at: &&Location| at.pinned_commit().is_none() && !self.first_seen.borrow().contains_key(at);
        let new_files: HashSet<&Location> = files.filter(is_new).collect();
        // Whoever reads a file that cannot be opened will report that.
        let open = async |at| _ = self.open(at, Span { start: 0, end: Some(1) }).await;
        stream::iter(new_files).for_each_concurrent(AT_ONCE, open).await;
    }

    /// Whether a result of this `version` was computed from other contents of `files` than were first seen.
    pub fn contradicts(&self, files: &[&Location], version: Option<&str>) -> bool {
        let first_seen = self.first_seen.borrow();
        let first_version = |at: &&Location| at.pinned_commit().or_else(|| first_seen.get(at)?.version.clone());
        are_known_to_differ(&joint_version(files.iter().map(first_version).collect()), &version.map(str::to_owned))
    }

    /// Looks at every file again.
    pub async fn changed_files(&self) -> ChangedFiles {
        if let Some(changed) = self.last_look.borrow().clone() {
            return changed;
        }
        let changed = self.sightings().changes(&*self.source).await;
        self.last_look.replace(Some(changed.clone()));
        changed
    }

    pub fn sightings(&self) -> Sightings {
        let (files, listings) = (self.first_seen.borrow().clone(), self.listings.borrow().clone());
        let absent = self.absent.borrow().iter().cloned().collect();
        Sightings { files: files.into_iter().collect(), listings: listings.into_iter().collect(), absent }
    }

    fn needs_watching(&self, at: &Location) -> bool {
        let is_in = |folder: &String| matches!(at, Location::Path(path) if Path::new(path).starts_with(folder));
        !self.own_folder.as_ref().is_some_and(is_in) && at.pinned_commit().is_none()
    }
}

impl Sightings {
    /// The files that are no longer known to be as they were seen.
    pub async fn changes(&self, source: &dyn Source) -> ChangedFiles {
        let look_again = async |(at, before): &(Location, Marks)| {
            let reason = match marks_now(source, at).await {
                Ok(now) if now.contradict(before) => CHANGED.to_owned(),
                Ok(_) => return None,
                Err(error) if error.fault == Fault::Missing => "it was removed during the job".to_owned(),
                Err(error) => format!("it may have changed during the job, as it can no longer be opened: {error}"),
            };
            Some((at.clone(), reason))
        };
        let looks = stream::iter(&self.files).map(look_again).buffer_unordered(AT_ONCE);
        let mut changed: ChangedFiles = looks.filter_map(std::future::ready).collect().await;
        changed.extend(self.added_files(source).await.into_iter().map(|at| (at, ADDED.to_owned())));
        changed
    }

    /// The names of those, and of the files that were absent and have come since, in order.
    pub async fn changed_names(&self, source: &dyn Source) -> Vec<String> {
        let mut names: Vec<String> = self.changes(source).await.keys().map(Location::file_name).collect();
        let if_there = async |at: &Location| marks_now(source, at).await.ok().map(|_| at.file_name());
        let looks = stream::iter(&self.absent).map(if_there).buffer_unordered(AT_ONCE);
        names.extend(looks.filter_map(std::future::ready).collect::<Vec<_>>().await);
        names.sort();
        names.dedup();
        names
    }

    /// The weights and configs that came into a folder after it was listed. Logs and the like may come at any time.
    async fn added_files(&self, source: &dyn Source) -> Vec<Location> {
        let mut added = Vec::new();
        for (folder, before) in &self.listings {
            let Ok(Located::Folder { files, .. }) = source.locate(folder).await else { continue };
            let new = files.iter().filter(|file| is_part_of_model(&file.name) && !before.contains(&file.name));
            added.extend(new.map(|file| folder.join(&file.name)));
        }
        added
    }
}

async fn marks_now(source: &dyn Source, at: &Location) -> Result<Marks, SourceError> {
    if at.is_local() {
        let Reading { version, size, .. } = source.open(at, Span { start: 0, end: Some(1) }).await?;
        return Ok(Marks { version, size });
    }
    // A reader tries again if the connection breaks, so one hiccup does not undo hours of work.
    let mut reader = Reader::new(source, at);
    reader.next(Some(1)).await?;
    Ok(Marks { version: reader.version().map(str::to_owned), size: reader.size() })
}

/// The version of several files together, if each has one.
pub fn joint_version(versions: Vec<Option<String>>) -> Option<String> {
    let versions: Option<Vec<String>> = versions.into_iter().collect();
    Some(versions?.join(" "))
}

#[async_trait(?Send)]
impl<S: Deref<Target: Source + Sized>> Source for WatchedSource<S> {
    async fn locate(&self, at: &Location) -> Result<Located, SourceError> {
        let located = self.source.locate(at).await?;
        if let Located::Folder { at, files } = &located
            && self.needs_watching(at)
        {
            let names = || files.iter().map(|file| &file.name).filter(|name| is_part_of_model(name)).cloned().collect();
            self.listings.borrow_mut().entry(at.clone()).or_insert_with(names);
        }
        Ok(located)
    }

    async fn open(&self, at: &Location, span: Span) -> Result<Reading, SourceError> {
        self.last_look.take();
        let note_absence = |error: &SourceError| {
            if error.fault == Fault::Missing && self.needs_watching(at) {
                self.absent.borrow_mut().insert(at.clone());
            }
        };
        let reading = self.source.open(at, span).await.inspect_err(note_absence)?;
        if self.needs_watching(at) {
            let marks = Marks { version: reading.version.clone(), size: reading.size };
            self.first_seen.borrow_mut().entry(at.clone()).or_insert(marks);
        }
        Ok(reading)
    }

    async fn pause(&self, duration: Duration) {
        self.source.pause(duration).await;
    }
}
