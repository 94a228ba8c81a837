//! The results of finished units, recorded as they come so that a killed job loses little.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use sha2::{Digest, Sha256};
use shardlens_shared::source::Location;
use shardlens_shared::watch::joint_version;
use shardlens_shared::work::Unit;

use crate::error::Result;
use crate::source::NativeSource;
use crate::state;
use crate::work::Outcome;

/// Results that come faster than this share a file.
const BATCH: Duration = Duration::from_millis(250);

/// A file with more records than this is compressed.
const MOST_PLAIN_RECORDS: usize = 16;

/// A short name for `content`. It changes with the source code, so that no result from before a fix is reused.
pub fn key_of(content: &impl Serialize) -> String {
    let json = serde_json::to_vec(content).expect("plain data serialises");
    let digest = Sha256::new().chain_update(env!("RESULTS_VERSION")).chain_update(json).finalize();
    hex::encode(&digest[..16])
}

#[derive(Serialize, Deserialize)]
pub struct Record<T> {
    /// The [`key_of`] the unit that was done.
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
    unwritten: Vec<Box<RawValue>>,
    written_at: Option<Instant>,
}

impl ResultLog {
    pub fn new(folder: PathBuf, prefix: &str) -> Self {
        Self { folder, prefix: prefix.to_owned(), unwritten: Vec::new(), written_at: None }
    }

    pub fn add<T: Serialize>(&mut self, record: &Record<T>) -> Result<()> {
        self.unwritten.push(to_raw_value(record).expect("plain data serialises"));
        if self.written_at.is_some_and(|at| at.elapsed() < BATCH) { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        let extension = if self.unwritten.len() > MOST_PLAIN_RECORDS { "json.gz" } else { "json" };
        let path = self.folder.join(format!("{}{}.{extension}", self.prefix, state::new_id()));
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
/// The folders are read one by one, and only until every unit has its result.
pub async fn reusable<U: Unit>(
    source: &NativeSource,
    units: &[U],
    mut folders: impl Iterator<Item = PathBuf>,
    prefix: &str,
) -> Vec<Option<U::Output>> {
    let mut outputs: Vec<Option<U::Output>> = vec![None; units.len()];
    // A new job has no results to look through, and then needs no keys.
    let mut wanted = LazyCell::new(|| {
        let mut by_key: HashMap<String, Vec<usize>> = HashMap::new();
        units.iter().enumerate().for_each(|(position, unit)| by_key.entry(key_of(unit)).or_default().push(position));
        by_key
    });
    let mut versions = CurrentVersions { source, known: HashMap::new() };
    while outputs.iter().any(Option::is_none)
        && let Some(folder) = folders.next()
    {
        // A failure is tried again, and without a version nothing shows that a file is unchanged.
        for record in read::<U>(&folder, prefix, &mut HashSet::new()) {
            if let Record { key, version: version @ Some(_), outcome: Ok(output) } = record
                && let Some(positions) = wanted.get(&key)
                && versions.of(units[positions[0]].files()).await == version
            {
                wanted.remove(&key).into_iter().flatten().for_each(|position| outputs[position] = Some(output.clone()));
            }
        }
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
