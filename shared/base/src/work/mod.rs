//! How a check gets its reading done, wherever it runs.
//!
//! A check is one async function. It cuts its work into [`Unit`]s, and hands them to a [`Runner`]: the engine's
//! threads and Slurm, the browser's workers, or the plain loop of [`InTurn`].

// A check stays on its thread, so nobody needs these futures to be `Send`.
#![allow(async_fn_in_trait)]

mod batches;
mod progress;

use std::collections::HashMap;
use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::batches::{Batch, batches, read_ahead};
pub use self::progress::Progress;
use crate::source::{Location, Source, SourceError};

/// Is told the bytes read, and stops the work by returning `false`.
pub type Advance<'a> = &'a dyn Fn(u64) -> bool;

/// For each unit, its output or why it has none.
pub type Results<U> = Vec<Result<<U as Unit>::Output, String>>;

/// Why a unit has no output after its check was cancelled.
pub const STOPPED: &str = "the check was stopped before it got there";

/// The files that are not known to be still as they were read, each with the reason.
pub type ChangedFiles = HashMap<Location, String>;

/// A piece of work that can be done anywhere, in any order, and twice.
pub trait Unit: Clone + Serialize + DeserializeOwned + Send + 'static {
    type Output: Clone + Serialize + DeserializeOwned + Send + 'static;

    /// Tells a Slurm task or a worker what it was sent.
    const KIND: &str;
    /// What doing these is called in a progress line.
    const STAGE: &str;
    /// What one of them is called there.
    const NOUN: &str;

    /// The files that it reads.
    fn files(&self) -> Vec<&Location>;

    /// About how many bytes it reads.
    fn bytes(&self) -> u64;

    /// The ranges that it will read, as far as they are known beforehand.
    fn reads(&self) -> Vec<(&Location, Range<u64>)> {
        Vec::new()
    }

    /// Does it on this thread. An error says nothing of the files' content, so the unit may be tried again.
    async fn run(&self, source: &dyn Source, advance: Advance<'_>) -> Result<Self::Output, SourceError>;

    /// Marks an output as one from an earlier run, if its report tells of those one by one.
    fn mark_reused(_: &mut Self::Output) {}
}

/// All that a check needs from the place where it runs.
pub trait Runner {
    fn source(&self) -> &dyn Source;

    /// The time in RFC 3339, in UTC.
    fn now(&self) -> String;

    /// Called after a stage that has freed much, so that the next one does not add to it.
    fn release_memory(&self) {}

    fn set_progress(&self, progress: Progress);

    /// Does `units`. A check may call this many times, and with any kind of unit.
    async fn complete<U: Unit>(&self, units: &[U]) -> Result<Results<U>, SourceError>;

    /// Looks again at all files that were read, if this runner keeps track of them.
    async fn changed_files(&self) -> ChangedFiles {
        ChangedFiles::new()
    }
}

/// Does one unit after another, and has no clock.
pub struct InTurn<'a>(pub &'a dyn Source);

impl Runner for InTurn<'_> {
    fn source(&self) -> &dyn Source {
        self.0
    }

    fn now(&self) -> String {
        String::new()
    }

    fn set_progress(&self, _: Progress) {}

    async fn complete<U: Unit>(&self, units: &[U]) -> Result<Results<U>, SourceError> {
        let mut results = Vec::new();
        for unit in units {
            results.push(unit.run(self.0, &|_| true).await.map_err(|error| error.message));
        }
        Ok(results)
    }
}
