//! Each source's results and running work. The store lies above the pages, so that changing tab
//! ends no work, and all pages show the same results.

mod entry;
mod first_look;
mod headers;
mod in_browser;
mod job;
mod pasted;
mod results;
mod run;
mod task;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use shardlens_shared::checkpoint::{Input, PathMapping};
use shardlens_shared::source::Location;
use yew::prelude::*;

pub use entry::{Entry, Open};
pub use pasted::{pack_manifest, pack_report, unpack};
pub use results::{Results, Sent, place_of, placement, use_results};
pub use run::Run;
pub use task::Activity;

use crate::hooks::PtrRc;

/// The results of a large checkpoint take much memory, so only those of the latest sources stay.
const MOST_ENTRIES: usize = 8;

#[derive(Clone, PartialEq)]
pub struct Store {
    /// The most recently used last.
    entries: PtrRc<RefCell<Vec<PtrRc<Entry>>>>,
    changed: Callback<()>,
    /// Grows with every change, which makes the store's users draw again.
    revision: u64,
}

impl Store {
    /// The pages of a `link` have an entry of their own, so that no earlier work on its source is taken
    /// for the sender's, or replaces that.
    pub fn entry(&self, input: &Rc<Input>, placement: &PathMapping, link: &Rc<str>) -> PtrRc<Entry> {
        let is_it =
            |entry: &PtrRc<Entry>| entry.input == *input && entry.placement == *placement && entry.link == *link;
        let mut entries = self.entries.borrow_mut();
        let entry = match entries.iter().position(is_it) {
            Some(known) => entries.remove(known),
            None => PtrRc::new(Entry::new(input.clone(), placement.clone(), link.clone(), self.changed.clone())),
        };
        if entries.len() >= MOST_ENTRIES
            && let Some(oldest) = entries.iter().position(|entry| !entry.is_busy())
        {
            entries.remove(oldest);
        }
        entries.push(entry.clone());
        entry
    }

    /// Forgets what was found under the name of a new drop. An address from before a reload may have had that name.
    pub fn forget_drop(&self, name: &str) {
        let is_in_drop = |at: &Location| matches!(at, Location::Dropped(path) if path.split('/').next() == Some(name));
        self.entries.borrow_mut().retain(|entry| !entry.places().iter().any(is_in_drop));
        self.changed.emit(());
    }
}

/// For the app, which provides it to all pages.
#[hook]
pub fn use_new_store() -> Store {
    let revision = use_state(|| 0);
    let (setter, changes) = (revision.setter(), Cell::new(0));
    let changed = use_callback((), move |(), ()| {
        changes.set(changes.get() + 1);
        setter.set(changes.get());
    });
    let entries = use_memo((), |()| PtrRc::new(RefCell::default()));
    Store { entries: (*entries).clone(), changed, revision: *revision }
}

#[hook]
pub fn use_store() -> Store {
    use_context().expect("the app provides it")
}
