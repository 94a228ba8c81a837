//! Saved reports: each a file that never changes, under a name that nobody can guess.

use std::path::PathBuf;

use shardlens_shared::api::Saved;
use shardlens_shared::human;
use shardlens_shared::share::{Bundle, Outgoing};

use crate::error::{Error, Result};
use crate::{state, system};

const MOST_REPORTS: usize = 1000;
const MOST_BYTES: u64 = 2_000_000_000;
const ID_BYTES: usize = 16;

/// A small file beside each report describes it, so that listing need not read them all.
const LABEL: &str = ".label.json";

/// The saved reports in an engine's state folder.
pub struct SavedReports {
    folder: PathBuf,
}

struct Files {
    content: PathBuf,
    label: PathBuf,
}

impl SavedReports {
    pub(crate) fn in_folder(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Keeps `bundle` under a new id.
    pub fn save(&self, bundle: &Outgoing) -> Result<Saved> {
        self.ensure_room()?;
        let (tone, word) = bundle.overall().badge();
        let saved = Saved {
            id: system::random_hex::<ID_BYTES>(),
            name: human::clip(bundle.name(), 300).into_owned(),
            saved_at: system::now(),
            status: bundle.status(),
            verdict: Some((tone, word.to_owned())),
        };
        let Files { content, label } = self.files(&saved.id);
        // The label comes last, so that all that is listed is whole.
        state::write_durably(&content, bundle)?;
        state::write_durably(&label, &saved).inspect_err(|_| _ = std::fs::remove_file(&content))?;
        Ok(saved)
    }

    /// `None` if there is no such report.
    pub fn open(&self, id: &str) -> Result<Option<Bundle>> {
        self.find(id).map(|files| state::read(&files.content)).transpose()
    }

    /// Whether there is a report with this id.
    pub fn has(&self, id: &str) -> bool {
        self.find(id).is_some()
    }

    /// Newest first.
    pub fn list(&self) -> Vec<Saved> {
        let labels = state::names(&self.folder).into_iter().filter(|name| name.ends_with(LABEL));
        let mut all: Vec<Saved> = labels.filter_map(|name| state::read(&self.folder.join(name)).ok()).collect();
        all.sort_by(|a, b| b.saved_at.cmp(&a.saved_at));
        all
    }

    /// Deletes a report. `None` if there is no such report.
    pub fn revoke(&self, id: &str) -> Result<Option<()>> {
        let Some(Files { content, label }) = self.find(id) else { return Ok(None) };
        for path in [label, content] {
            std::fs::remove_file(&path).map_err(|cause| Error::state(&path, "deleted", cause))?;
        }
        Ok(Some(()))
    }

    fn files(&self, id: &str) -> Files {
        Files { content: self.folder.join(format!("{id}.json")), label: self.folder.join(format!("{id}{LABEL}")) }
    }

    /// Anyone may send an `id`, so it becomes part of a path only if it has the form of one.
    fn find(&self, id: &str) -> Option<Files> {
        let is_id = id.len() == 2 * ID_BYTES && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| self.files(id)).filter(|files| files.label.exists())
    }

    fn ensure_room(&self) -> Result<()> {
        let names = state::names(&self.folder);
        let reports = names.iter().filter(|name| name.ends_with(LABEL)).count();
        let bytes: u64 = names.iter().filter_map(|name| Some(self.folder.join(name).metadata().ok()?.len())).sum();
        if reports < MOST_REPORTS && bytes < MOST_BYTES {
            return Ok(());
        }
        let (reports, bytes) = (human::count(MOST_REPORTS, "report"), human::bytes(MOST_BYTES));
        Err(Error::Limit(format!("the saved reports have reached their limit of {reports} or {bytes}; revoke some")))
    }
}
