//! Where the Hub sends the readers of its files. Each resolve counts against a rate limit, so a file
//! that is read in many ranges is resolved once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::OnceCell;
use url::Url;

/// A server runs for months, so with more files than this it starts afresh.
const MOST_FILES: usize = 10_000;

/// Where a file is, once one reader has found out for all.
pub type Target = Arc<OnceCell<Url>>;

/// The files that the Hub has been seen to redirect.
#[derive(Default)]
pub struct Redirects(Mutex<HashMap<Url, Target>>);

impl Redirects {
    fn targets(&self) -> MutexGuard<'_, HashMap<Url, Target>> {
        self.0.lock().expect("no holder panics")
    }

    pub fn target(&self, file: &Url) -> Option<Target> {
        self.targets().get(file).cloned()
    }

    /// The address that a read was sent to is signed for its range alone, so it cannot be kept.
    pub fn note(&self, file: &Url) {
        let mut targets = self.targets();
        if targets.len() >= MOST_FILES {
            targets.clear();
        }
        targets.entry(file.clone()).or_default();
    }

    /// Many readers meet the same `expired` address, and only the first of them drops it.
    pub fn forget(&self, file: &Url, expired: &Target) {
        if let Some(target) = self.targets().get_mut(file).filter(|target| Arc::ptr_eq(target, expired)) {
            *target = Target::default();
        }
    }
}
