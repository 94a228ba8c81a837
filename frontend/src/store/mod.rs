//! What the viewer knows about sources, apart from how pages show it.

use std::rc::Rc;

use shardlens_shared::check::Report;
use shardlens_shared::checkpoint::{Input, Placement, Subject};
use shardlens_shared::share::Shared;

use crate::hooks::PtrRc;

/// A source, opened.
#[derive(Clone, PartialEq)]
pub struct Open {
    pub input: Rc<Input>,
    pub placement: Placement,
    pub subject: PtrRc<Subject>,
}

impl Open {
    /// The source for the server, pinned to the commit that the page shows.
    pub fn pinned(&self) -> Input {
        self.subject.at.clone().map_or_else(|| (*self.input).clone(), Input::At)
    }
}

/// What was shared, in the pieces that pages take.
#[derive(Clone, PartialEq)]
pub struct Sent {
    pub shared: PtrRc<Shared>,
    pub report: Option<PtrRc<Report>>,
    pub input: Option<Rc<Input>>,
}

impl Sent {
    pub fn new(shared: Shared) -> Self {
        let input = shared.manifest.clone().map(|text| Rc::new(Input::Text { name: shared.name.clone(), text }));
        Self { report: shared.report.clone().map(PtrRc::new), input, shared: PtrRc::new(shared) }
    }
}
