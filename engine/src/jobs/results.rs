//! The results of finished units, recorded as they come so that a killed job loses little.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use shardlens_shared::source::Location;

use super::unit::Unit;
use crate::error::Result;
use crate::source::{NativeSource, joint_version};
use crate::state;
use crate::work::Outcome;

/// Results that come faster than this share a file.
const BATCH: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
pub struct Record<T> {
    /// The [`Unit::key`] of what was done.
    pub key: String,
    /// The version that its files had when they were read.
    pub version: Option<String>,
    pub outcome: Result<T, String>,
}

impl<T> Record<T> {
    pub fn new(key: String, outcome: Outcome<T>) -> Self {
        match outcome {
            Ok(done) => Self { key, version: done.version, outcome: Ok(done.output) },
            Err(error) => Self { key, version: None, outcome: Err(error.to_string()) },
        }
    }
}

/// Writes records in batches, to files whose names start with `prefix`.
pub struct ResultLog {
    folder: PathBuf,
    prefix: String,
    unwritten: Vec<serde_json::Value>,
    written_at: Option<Instant>,
}

impl ResultLog {
    pub fn new(folder: PathBuf, prefix: &str) -> Self {
        Self { folder, prefix: prefix.to_owned(), unwritten: Vec::new(), written_at: None }
    }

    pub fn add<T: Serialize>(&mut self, record: &Record<T>) -> Result<()> {
        self.unwritten.push(serde_json::to_value(record).expect("plain data serialises"));
        if self.written_at.is_some_and(|at| at.elapsed() < BATCH) { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        let path = self.folder.join(format!("{}{}.json", self.prefix, state::new_id()));
        let written = state::write(&path, &std::mem::take(&mut self.unwritten));
        self.written_at = Some(Instant::now());
        written
    }
}

impl Drop for ResultLog {
    fn drop(&mut self) {
        _ = self.flush();
    }
}

/// The records in those files of `folder` that start with `prefix` and are not yet `seen`.
pub fn read<U: Unit>(folder: &Path, prefix: &str, seen: &mut HashSet<String>) -> Vec<Record<U::Output>> {
    let mut records = Vec::new();
    for name in state::names(folder).into_iter().filter(|name| name.starts_with(prefix)) {
        // What is unreadable is tried again at the next look, or its work is done again.
        if !seen.contains(&name)
            && let Ok(batch) = state::read::<Vec<_>>(&folder.join(&name))
        {
            records.extend(batch);
            seen.insert(name);
        }
    }
    records
}

/// For each of `units`, a result recorded in one of `folders` from files that have not changed since.
pub async fn reusable<U: Unit>(
    source: &NativeSource,
    units: &[U],
    folders: &[PathBuf],
    prefix: &str,
) -> Vec<Option<U::Output>> {
    let keys: Vec<String> = units.iter().map(U::key).collect();
    let mut by_key: HashMap<&str, Vec<Record<U::Output>>> = keys.iter().map(|key| (key.as_str(), Vec::new())).collect();
    for record in folders.iter().flat_map(|folder| read::<U>(folder, prefix, &mut HashSet::new())) {
        // A failure is tried again, and without a version nothing shows that a file is unchanged.
        if let Some(records) = by_key.get_mut(record.key.as_str())
            && record.outcome.is_ok()
            && record.version.is_some()
        {
            records.push(record);
        }
    }

    let mut versions = CurrentVersions { source, known: HashMap::new() };
    let mut outputs = Vec::with_capacity(units.len());
    for (unit, key) in units.iter().zip(&keys) {
        let records = &by_key[key.as_str()];
        let version = if records.is_empty() { None } else { versions.of(unit.places()).await };
        let current = records.iter().find(|record| record.version == version);
        outputs.push(current.and_then(|record| record.outcome.clone().ok()));
    }
    outputs
}

/// Asks for each file's version once, since many units may share a file.
struct CurrentVersions<'a> {
    source: &'a NativeSource,
    known: HashMap<&'a Location, Option<String>>,
}

impl<'a> CurrentVersions<'a> {
    async fn of(&mut self, files: Vec<&'a Location>) -> Option<String> {
        let mut versions = Vec::new();
        for at in files {
            if !self.known.contains_key(at) {
                self.known.insert(at, self.source.version(at).await.ok().flatten());
            }
            versions.push(self.known[at].clone());
        }
        joint_version(versions)
    }
}
