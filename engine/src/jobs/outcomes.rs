//! What a job has so far, and doing the rest on this machine.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use shardlens_shared::api::Progress;
use shardlens_shared::work::{Results, Unit};

use super::results::{Record, ResultLog, key_of};
use super::start::start;
use crate::config::Config;
use crate::error::Result;
use crate::platform;
use crate::source::NativeSource;

const TICK: Duration = Duration::from_millis(200);

/// The outcome of each unit that has one.
pub struct Outcomes<'a, U: Unit> {
    pub units: &'a [U],
    pub by_unit: Vec<Option<Result<U::Output, String>>>,
    /// For each unit that was done on this machine, the version of the files that it read.
    /// Units of one file share its text.
    versions: Vec<Option<Arc<str>>>,
}

impl<'a, U: Unit> Outcomes<'a, U> {
    /// `earlier` has the results that need not be computed again.
    pub fn new(units: &'a [U], earlier: Vec<Option<U::Output>>) -> Self {
        let by_unit = earlier.into_iter().map(|output| output.map(Ok)).collect();
        Self { units, by_unit, versions: vec![None; units.len()] }
    }

    /// The positions of the units that have no outcome yet.
    pub fn pending(&self) -> Vec<usize> {
        (0..self.units.len()).filter(|&n| self.by_unit[n].is_none()).collect()
    }

    /// Progress at the start of work on the pending units.
    pub fn progress(&self) -> Progress {
        let pending = self.pending();
        let bytes = pending.iter().map(|&n| self.units[n].bytes()).fold(0, u64::saturating_add);
        Progress { done: self.units.len() - pending.len(), bytes, ..Progress::new(U::STAGE, U::NOUN, self.units.len()) }
    }

    /// Does the pending units on this machine. `on_write` hears how each write to `log` went.
    pub async fn work_here(
        &mut self,
        source: &Arc<NativeSource>,
        config: &Config,
        mut log: ResultLog,
        mut on_progress: impl FnMut(Progress),
        mut on_write: impl FnMut(Result<()>),
    ) {
        let (pending, mut progress, started) = (self.pending(), self.progress(), Instant::now());
        let units: Vec<U> = pending.iter().map(|&n| self.units[n].clone()).collect();
        let mut results = start(source, units, config);
        // Putting the units in batches has left copies of them behind.
        platform::release_freed_memory();
        let mut known_versions = HashSet::new();
        let mut ticks = tokio::time::interval(TICK);
        loop {
            tokio::select! {
                ended = results.next() => {
                    let Some((n, outcome)) = ended else { return on_write(log.flush()) };
                    let record = Record::new(key_of(&self.units[pending[n]]), outcome);
                    on_write(log.add(&record));
                    self.by_unit[pending[n]] = Some(record.outcome);
                    self.versions[pending[n]] = record.version.map(|version| share(&mut known_versions, &version));
                    progress.done += 1;
                }
                _ = ticks.tick() => {
                    on_write(log.flush());
                    progress.bytes_done = results.bytes_read();
                    progress.seconds = started.elapsed().as_secs_f64();
                    on_progress(progress.clone());
                }
            }
        }
    }

    /// What `confirm` makes of each unit, its result, and the version of its files if it was done on this machine.
    pub fn into_results(
        self,
        confirm: impl Fn(&U, Result<U::Output, String>, Option<&str>) -> Result<U::Output, String>,
    ) -> Results<U> {
        let lost = || Err("the thread that worked on it ended".to_owned());
        let Self { units, by_unit, versions } = self;
        // The results take over the memory of the outcomes.
        let outcomes = by_unit.into_iter().enumerate();
        outcomes.map(|(n, outcome)| confirm(&units[n], outcome.unwrap_or_else(lost), versions[n].as_deref())).collect()
    }
}

fn share(known: &mut HashSet<Arc<str>>, text: &str) -> Arc<str> {
    known.get(text).cloned().unwrap_or_else(|| {
        let shared: Arc<str> = text.into();
        known.insert(shared.clone());
        shared
    })
}
