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
    /// Of its files, when they were read.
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

/// Writes records to files whose names start alike.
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
    let mut recorded: HashMap<&str, Vec<(String, U::Output)>> =
        keys.iter().map(|key| (key.as_str(), Vec::new())).collect();
    for record in folders.iter().flat_map(|folder| read::<U>(folder, prefix, &mut HashSet::new())) {
        if let Some(known) = recorded.get_mut(record.key.as_str()) {
            known.extend(record.version.zip(record.outcome.ok()));
        }
    }
    let mut versions: HashMap<&Location, Option<String>> = HashMap::new();
    let mut found = Vec::with_capacity(units.len());
    for (unit, key) in units.iter().zip(&keys) {
        let (known, mut now) = (&recorded[key.as_str()], Vec::new());
        for at in unit.places().into_iter().filter(|_| !known.is_empty()) {
            if !versions.contains_key(at) {
                versions.insert(at, source.version(at).await.ok().flatten());
            }
            now.push(versions[at].clone());
        }
        let now = joint_version(now);
        found.push(known.iter().find(|(version, _)| now.as_ref() == Some(version)).map(|(_, output)| output.clone()));
    }
    found
}
