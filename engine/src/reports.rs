//! Saved reports: each a file that never changes, under a name that nobody can guess.

use std::path::PathBuf;

use anyhow::{Context, Result};
use shardlens_shared::api::Saved;
use shardlens_shared::human;
use shardlens_shared::share::Shared;

use crate::state;

const MOST_REPORTS: usize = 1000;
const MOST_BYTES: u64 = 2_000_000_000;
const ID_BYTES: usize = 16;

/// A small file beside each report describes it, so that listing need not read them all.
const LABEL: &str = ".label.json";

#[derive(Debug, thiserror::Error)]
#[error(
    "the saved reports have reached their limit of {} or {}; revoke some",
    human::count(MOST_REPORTS, "report"),
    human::bytes(MOST_BYTES)
)]
pub struct Full;

fn folder() -> PathBuf {
    state::folder().join("reports")
}

/// Those of a report's content and label, if `id` has the form of one.
fn paths(id: &str) -> Option<[PathBuf; 2]> {
    let is_id = id.len() == 2 * ID_BYTES && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| [".json", LABEL].map(|ending| folder().join(format!("{id}{ending}"))))
}

pub fn save(shared: &Shared) -> Result<Saved> {
    let names = state::names(&folder());
    let bytes: u64 = names.iter().filter_map(|name| Some(folder().join(name).metadata().ok()?.len())).sum();
    if names.iter().filter(|name| name.ends_with(LABEL)).count() >= MOST_REPORTS || bytes >= MOST_BYTES {
        return Err(Full.into());
    }
    let saved = Saved {
        id: state::random::<ID_BYTES>(),
        name: human::clip(&shared.name, 300).into_owned(),
        saved_at: state::now(),
        status: shared.status(),
    };
    let [content, label] = paths(&saved.id).context("a new id is valid")?;
    // The label comes last, so that all that is listed is whole.
    state::write(&content, shared)?;
    state::write(&label, &saved).inspect_err(|_| _ = std::fs::remove_file(&content))?;
    Ok(saved)
}

pub fn open(id: &str) -> Result<Option<Shared>> {
    paths(id).filter(|[_, label]| label.exists()).map(|[content, _]| state::read(&content)).transpose()
}

/// Newest first.
pub fn list() -> Vec<Saved> {
    let labels = state::names(&folder()).into_iter().filter(|name| name.ends_with(LABEL));
    let mut all: Vec<Saved> = labels.filter_map(|name| state::read(&folder().join(name)).ok()).collect();
    all.sort_by(|a, b| b.saved_at.cmp(&a.saved_at));
    all
}

/// `None` if there is no such report.
pub fn revoke(id: &str) -> Result<Option<()>> {
    let Some([content, label]) = paths(id).filter(|[_, label]| label.exists()) else { return Ok(None) };
    [label, content]
        .iter()
        .try_for_each(|path| {
            std::fs::remove_file(path).with_context(|| format!("{} cannot be deleted", path.display()))
        })
        .map(Some)
}
