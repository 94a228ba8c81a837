//! The work on one source, with its files in one place.

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;

use futures::future::{join_all, pending, select};
use shardlens_shared::api::{self, CheckRequest, Depth, Kind, Progress};
use shardlens_shared::checkpoint::{Document, ExpectedFiles, Input, MergePlaces, PathMapping};
use shardlens_shared::manifest::Detail;
use shardlens_shared::preview;
use shardlens_shared::share::{Bundle, Check};
use shardlens_shared::source::{Location, Source, SourceError};
use shardlens_shared::values::Preview;
use shardlens_shared::verdict::Status;
use shardlens_shared::view::{Jobs, ViewState};
use yew::Callback;

use super::first_look::Overheard;
use super::headers::{HeaderReading, Headers};
use super::run::Run;
use super::task::Task;
use crate::env::Env;
use crate::hooks::PtrRc;
use crate::io::{Browser, page};

/// A source, opened.
#[derive(Clone, PartialEq)]
pub struct Open {
    pub input: Rc<Input>,
    pub placement: PathMapping,
    pub files: PtrRc<ExpectedFiles>,
    /// Whether it is a manifest with the digests of tensors, which needs no files to be compared.
    pub is_receipt: bool,
    /// What is known before any listed file is read.
    pub(super) bundle: PtrRc<Bundle>,
}

impl Open {
    pub async fn read(source: &dyn Source, input: Rc<Input>, placement: PathMapping) -> Result<Self, SourceError> {
        let files = ExpectedFiles::open(source, &input, &placement).await?;
        let bundle = Bundle::of_source(&files, page::now());
        let is_receipt = files.document().and_then(Document::receipt).is_some();
        Ok(Self { input, placement, is_receipt, files: PtrRc::new(files), bundle: PtrRc::new(bundle) })
    }

    /// The source for the server, pinned to the commit that the page shows.
    pub fn pinned(&self) -> Input {
        self.files.at.clone().map_or_else(|| (*self.input).clone(), Input::At)
    }

    /// Whether the page has any way to its files.
    pub fn is_reachable(&self, env: &Env) -> bool {
        let mut places = self.files.entries.iter().flat_map(|entry| &entry.places);
        let needs_server = |at: &Location| matches!(at, Location::Path(_) | Location::S3 { .. });
        self.files.at.is_some() || places.any(|at| env.session().is_some() || !needs_server(at))
    }

    pub fn check(&self, depth: Depth) -> api::Task {
        api::Task::Check(CheckRequest::new(self.pinned(), self.placement.clone(), depth))
    }

    /// For a merge report, where its checkpoints are.
    pub fn merge_places(&self) -> Option<MergePlaces> {
        let Detail::Merge(merge) = &self.files.document()?.manifest.detail else { return None };
        Some(MergePlaces::new(merge, self.files.at.as_ref().map(Location::parent).as_ref(), &self.placement))
    }

    /// What a comparison starts from: the source itself, or the base that a merge report names.
    pub fn base(&self) -> Option<(Input, PathMapping)> {
        match self.merge_places() {
            None if self.is_receipt => Some((self.pinned(), self.placement.clone())),
            // A merge report's root is its output's.
            Some(places) => Some((Input::At(places.base?), self.placement.without_root())),
            None => Some((Input::At(self.files.at.clone()?), self.placement.clone())),
        }
    }
}

/// Things that are made when they are first asked for, by name.
struct ByName<T>(RefCell<Vec<(String, PtrRc<T>)>>);

impl<T> ByName<T> {
    fn get_or_add(&self, name: &str, make: impl FnOnce() -> T) -> PtrRc<T> {
        let mut all = self.0.borrow_mut();
        if let Some((_, known)) = all.iter().find(|(known, _)| known == name) {
            return known.clone();
        }
        let new = PtrRc::new(make());
        all.push((name.to_owned(), new.clone()));
        new
    }

    fn all(&self) -> Vec<PtrRc<T>> {
        self.0.borrow().iter().map(|(_, value)| value.clone()).collect()
    }
}

pub struct Entry {
    pub input: Rc<Input>,
    pub placement: PathMapping,
    /// The packed text or saved id of the link that it came in, if any.
    pub(super) link: Rc<str>,
    pub opening: Task<Open>,
    pub headers: PtrRc<HeaderReading>,
    /// The headers that were read alone, for a shard's page.
    shards: ByName<HeaderReading>,
    /// One for each page, and for a comparison one for each other side and set of options.
    runs: ByName<Run>,
    /// What is doubtful in the pictures that were looked at.
    pictures: RefCell<Option<PtrRc<Check>>>,
    changed: Callback<()>,
}

impl Entry {
    pub(super) fn new(input: Rc<Input>, placement: PathMapping, link: Rc<str>, changed: Callback<()>) -> Self {
        Self {
            input,
            placement,
            link,
            opening: Task::new(changed.clone()),
            headers: PtrRc::new(HeaderReading::new(changed.clone())),
            shards: ByName(RefCell::default()),
            runs: ByName(RefCell::default()),
            pictures: RefCell::default(),
            changed,
        }
    }

    pub fn shard(&self, name: &str) -> PtrRc<HeaderReading> {
        self.shards.get_or_add(name, || HeaderReading::new(self.changed.clone()))
    }

    /// The first of the headers that were read alone and failed.
    pub(super) fn failed_shard(&self) -> Option<Headers> {
        let read = self.shards.all().into_iter().filter_map(|reading| reading.task.result());
        read.into_iter().find(|headers| headers.check.status() == Status::Failed)
    }

    pub(super) fn picture_check(&self) -> Option<PtrRc<Check>> {
        self.pictures.borrow().clone()
    }

    /// Keeps what `preview` finds, since a NaN is still there after the reader has looked elsewhere.
    pub fn note_picture(&self, preview: &Preview) {
        let mut doubts = self.picture_check().map(|check| check.verdict.findings().to_vec()).unwrap_or_default();
        let is_noted = doubts.iter().any(|doubt| doubt.tensor.as_ref() == Some(&preview.tensor));
        if let Some(doubt) = preview::verdict(preview).findings().first().filter(|_| !is_noted) {
            doubts.push(doubt.clone());
            self.pictures.replace(Some(PtrRc::new(Check::of_pictures(&doubts, page::now()))));
            self.changed.emit(());
        }
    }

    fn run_named(&self, name: &str) -> PtrRc<Run> {
        self.runs.get_or_add(name, || Run::new(self.changed.clone()))
    }

    /// For a check of this source alone.
    pub fn run(&self, kind: Kind) -> PtrRc<Run> {
        self.run_named(kind.tab().label())
    }

    /// The comparison that `view` asks for.
    pub fn comparison(&self, view: &ViewState) -> PtrRc<Run> {
        self.run_named(&ViewState::default().with_comparison_of(view).fragment())
    }

    /// The run behind each of the jobs that `view` may follow.
    pub fn runs(&self, view: &ViewState) -> Vec<(Kind, PtrRc<Run>)> {
        let run = |kind: Kind| if kind.is_comparison() { self.comparison(view) } else { self.run(kind) };
        Jobs::KINDS.map(|(kind, _)| (kind, run(kind))).into()
    }

    pub(super) fn is_busy(&self) -> bool {
        self.runs.all().iter().any(|run| run.is_running())
    }

    pub(super) fn places(&self) -> Vec<Location> {
        let source = if let Input::At(at) = &*self.input { Some(at.clone()) } else { None };
        source.into_iter().chain(self.placement.clone().places().map(|at| at.clone())).collect()
    }

    pub(super) fn open(&self, browser: PtrRc<Browser>) {
        let (input, placement, headers) = (self.input.clone(), self.placement.clone(), self.headers.clone());
        self.opening.start("opening", async move |reporter| {
            let (source, first_shards) = Overheard::new(&browser);
            // With a root, the files that count are not those of the listing.
            let is_in_place = placement.root.is_none();
            let show_first_shards = async {
                if is_in_place {
                    headers.show_meanwhile(first_shards.await);
                    reporter.report(Progress::new("opening", "", 0));
                }
                pending().await
            };
            select(pin!(Open::read(&source, input, placement)), pin!(show_first_shards)).await.factor_first().0
        });
    }

    /// Takes the source as it is now. Headers are read again if they may have been mended or replaced.
    pub fn refresh(&self, open: Open, browser: &PtrRc<Browser>) {
        let has_changed = self.opening.result().is_none_or(|earlier| *earlier.files != *open.files);
        let had_faults = self.headers.task.result().is_some_and(|headers| headers.check.status() != Status::Passed);
        if !self.headers.task.is_idle() && (has_changed || had_faults) {
            self.headers.start(browser.clone(), (*open.files).clone(), open.placement.clone());
        }
        self.shards.0.take();
        if has_changed {
            self.pictures.take();
            self.opening.set_result(Some(open));
        }
    }

    /// Sets aside the reports whose files have changed. All else that was read of those files is then read again.
    pub async fn look_for_changes(&self, browser: &PtrRc<Browser>) {
        if join_all(self.runs.all().iter().map(|run| run.look_for_changes())).await.contains(&true)
            && let Ok(open) = Open::read(&**browser, self.input.clone(), self.placement.clone()).await
        {
            self.opening.set_result(None);
            self.refresh(open, browser);
        }
    }
}
