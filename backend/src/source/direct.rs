//! A source for one worker thread. It reads local ranges without leaving the thread, and makes
//! sure that each file stays the same from its first read to its last.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use shardlens_shared::source::{Located, Location, Reading, Source, SourceError, Span, read_range};

use super::{Machine, Stamp, io_error, local, open_regular};

/// A file's version when it was first read, and the file itself if it is local.
type Seen = (Option<String>, Option<File>);

pub struct Direct<'a> {
    machine: &'a Machine,
    seen: RefCell<HashMap<Location, Seen>>,
}

impl<'a> Direct<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self { machine, seen: RefCell::default() }
    }

    /// The version of each of `places` that was read, or an error if any file has changed since.
    pub fn versions(&self, places: &[&Location]) -> Result<Vec<Option<String>>, SourceError> {
        let seen = self.seen.borrow();
        for (version, file) in seen.values() {
            let now = file.as_ref().map(File::metadata).transpose().map_err(io_error)?;
            if now.is_some_and(|now| Some(Stamp::of(&now).to_string()) != *version) {
                return Err(SourceError::changed());
            }
        }
        Ok(places.iter().map(|at| super::pinned(at).or_else(|| seen.get(*at)?.0.clone())).collect())
    }
}

#[async_trait(?Send)]
impl Source for Direct<'_> {
    async fn locate(&self, at: &Location) -> Result<Located, SourceError> {
        self.machine.locate(at).await
    }

    async fn open(&self, at: &Location, span: Span) -> Result<Reading, SourceError> {
        let reading = self.machine.open(at, span).await?;
        let mut seen = self.seen.borrow_mut();
        let (first, _) = seen.entry(at.clone()).or_insert((reading.version.clone(), None));
        if *first == reading.version { Ok(reading) } else { Err(SourceError::changed()) }
    }

    async fn pause(&self, duration: Duration) {
        self.machine.pause(duration).await;
    }

    async fn read(&self, at: &Location, range: Range<u64>) -> Result<Bytes, SourceError> {
        let Location::Path(path) = at else { return read_range(self, at, range).await };
        let mut seen = self.seen.borrow_mut();
        let (_, file) = match seen.entry(at.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let (file, metadata) = open_regular(self.machine.access(), path.as_ref())?;
                new.insert((Some(Stamp::of(&metadata).to_string()), Some(file)))
            }
        };
        local::read_at(file.as_ref().ok_or_else(SourceError::changed)?, range)
    }
}
