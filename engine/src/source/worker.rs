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
use shardlens_shared::watch::joint_version;

use super::{FileIdentity, NativeSource, local, open_regular};
use crate::system::io_error;

/// A file as it was when it was first read.
struct Seen {
    version: Option<String>,
    /// Kept open if it is local, so that later reads need no new open.
    file: Option<File>,
}

pub struct WorkerSource<'a> {
    source: &'a NativeSource,
    seen: RefCell<HashMap<Location, Seen>>,
}

impl<'a> WorkerSource<'a> {
    pub fn new(source: &'a NativeSource) -> Self {
        Self { source, seen: RefCell::default() }
    }

    /// Fails if a local file has changed since it was first read. Remote ones are checked at each read.
    pub fn ensure_unchanged(&self) -> Result<(), SourceError> {
        self.seen.borrow().keys().try_for_each(|at| self.ensure_is_unchanged(at))
    }

    /// The same for one file.
    fn ensure_is_unchanged(&self, at: &Location) -> Result<(), SourceError> {
        let seen = self.seen.borrow();
        let Some(Seen { version, file: Some(file) }) = seen.get(at) else { return Ok(()) };
        let now = FileIdentity::of(&file.metadata().map_err(io_error)?).to_string();
        if Some(now) == *version { Ok(()) } else { Err(SourceError::changed()) }
    }

    /// The version in which `files` were read together, if each has one. Fails if one has changed since.
    pub fn confirmed_version(&self, files: &[&Location]) -> Result<Option<String>, SourceError> {
        files.iter().try_for_each(|at| self.ensure_is_unchanged(at))?;
        Ok(joint_version(files.iter().map(|at| self.version(at)).collect()))
    }

    fn version(&self, at: &Location) -> Option<String> {
        at.pinned_commit().or_else(|| self.seen.borrow().get(at)?.version.clone())
    }
}

#[async_trait(?Send)]
impl Source for WorkerSource<'_> {
    async fn locate(&self, at: &Location) -> Result<Located, SourceError> {
        self.source.locate(at).await
    }

    async fn open(&self, at: &Location, span: Span) -> Result<Reading, SourceError> {
        let reading = self.source.open(at, span).await?;
        let mut seen = self.seen.borrow_mut();
        let first = seen.entry(at.clone()).or_insert(Seen { version: reading.version.clone(), file: None });
        if first.version == reading.version { Ok(reading) } else { Err(SourceError::changed()) }
    }

    async fn pause(&self, duration: Duration) {
        self.source.pause(duration).await;
    }

    async fn read(&self, at: &Location, range: Range<u64>) -> Result<Bytes, SourceError> {
        let Location::Path(path) = at else { return read_range(self, at, range).await };
        let mut seen = self.seen.borrow_mut();
        let Seen { file, .. } = match seen.entry(at.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let (file, metadata) = open_regular(self.source.access(), path.as_ref())?;
                new.insert(Seen { version: Some(FileIdentity::of(&metadata).to_string()), file: Some(file) })
            }
        };
        local::read_at(file.as_ref().ok_or_else(SourceError::changed)?, range)
    }
}
