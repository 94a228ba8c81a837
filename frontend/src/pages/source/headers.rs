//! What the headers of a source, or of one shard, show.

use std::cell::{Cell, RefCell};

use shardlens_shared::api::Progress;
use shardlens_shared::catalog::{Contents, FileRow};
use shardlens_shared::check::{Opened, PeekReport};
use shardlens_shared::checkpoint::{Sighted, Subject};
use shardlens_shared::finding::Finding;
use shardlens_shared::source::{Source, SourceError};
use shardlens_shared::table::Table;
use shardlens_shared::view::View;
use yew::prelude::*;

use crate::env::{ServerStatus, use_env};
use crate::hooks::{PtrRc, use_task};
use crate::parts::{ArrivingTensors, ContentsView, DataTable, Failure, ModelCard, Verdict, progress, text};
use crate::router::{Link, use_router};

/// Milliseconds between two updates of a list that is filling.
const BETWEEN_UPDATES: f64 = 150.0;

/// All of a [`PeekReport`] but its tensors.
pub struct Gist {
    findings: Vec<Finding>,
    summary: String,
    files: PtrRc<Table>,
}

impl Gist {
    fn new(report: &PeekReport) -> Self {
        let files = PtrRc::new(FileRow::table(&FileRow::all(report)));
        Self { findings: report.findings.clone(), summary: report.summary(), files }
    }
}

/// Headers as they arrive.
#[derive(Clone, PartialEq)]
pub struct Reading {
    files: PtrRc<Vec<Sighted>>,
    total: usize,
    pub opened: Option<PtrRc<Opened>>,
    pub contents: Option<PtrRc<Contents>>,
    gist: Option<PtrRc<Gist>>,
}

impl Reading {
    fn of(files: Vec<Sighted>, total: usize) -> Self {
        Self { files: PtrRc::new(files), total, opened: None, contents: None, gist: None }
    }

    pub fn progress(&self) -> Html {
        progress(&Progress::of_headers(self.files.len(), self.total), None)
    }

    /// The verdict on the headers, or how far reading them has come.
    pub fn verdict(&self) -> Html {
        let basis = "Only headers were read. Verify checks every byte.";
        self.gist.as_ref().map_or_else(
            || self.progress(),
            |gist| html! { <Verdict findings={gist.findings.clone()} summary={gist.summary.clone()} {basis} /> },
        )
    }
}

/// Starts reading once `is_wanted`, and keeps what it has read.
#[hook]
pub fn use_headers(subject: &PtrRc<Subject>, is_wanted: bool) -> Reading {
    let was_wanted = use_mut_ref(|| false);
    *was_wanted.borrow_mut() |= is_wanted;
    let inputs = (use_env().browser, was_wanted.borrow().then(|| subject.clone()));
    let state = use_task(inputs, async |(browser, subject), tell: Callback<Reading>| {
        let Some(subject) = subject else { return };
        let (so_far, told_at) = (RefCell::new(Vec::new()), Cell::new(0.0));
        let arrived = |file: &Sighted, done, total| {
            let mut files = so_far.borrow_mut();
            let place = files.partition_point(|earlier: &Sighted| earlier.entry.name < file.entry.name);
            files.insert(place, file.clone());
            if done == total || js_sys::Date::now() - told_at.get() > BETWEEN_UPDATES {
                tell.emit(Reading::of(files.clone(), total));
                told_at.set(js_sys::Date::now());
            }
        };
        let opened = PtrRc::new(Opened::of(&*browser, (*subject).clone(), arrived).await);
        browser.breathe().await;
        let gist = PtrRc::new(Gist::new(&PeekReport::new(&opened)));
        browser.breathe().await;
        tell.emit(Reading {
            gist: Some(gist),
            contents: Some(PtrRc::new(Contents::read(&*browser, &opened).await)),
            opened: Some(opened.clone()),
            ..Reading::of(opened.survey.files.clone(), opened.survey.files.len())
        });
    });
    let nothing = use_memo((), |()| Reading::of(Vec::new(), 0));
    state.current().unwrap_or_else(|| (*nothing).clone())
}

#[derive(PartialEq, Properties)]
pub struct HeadersProps {
    pub reading: Reading,
    /// One that rests on more than headers.
    #[prop_or_default]
    pub verdict: Option<Html>,
    /// Shown after the verdict.
    #[prop_or_default]
    pub children: Html,
}

#[component]
pub fn Headers(HeadersProps { reading, verdict, children }: &HeadersProps) -> Html {
    let router = use_router();
    let files = reading.files.clone();
    let link = Callback::from(move |n: usize| {
        (files.len() > 1).then(|| View { shard: files[n].entry.name.clone(), ..router.first_page() })
    });
    let table = html! {
        if let Some(gist) = &reading.gist { <DataTable title="Files" table={gist.files.clone()} {link} has_bars=true /> }
    };
    html! {
        <>
            if let Some(contents) = &reading.contents { <ModelCard contents={contents.clone()} /> }
            { verdict.clone().unwrap_or_else(|| reading.verdict()) }
            { children.clone() }
            if let Some(contents) = &reading.contents {
                <ContentsView contents={contents.clone()} opened={reading.opened.clone()} files={table} />
            } else {
                <ArrivingTensors files={reading.files.clone()} />
            }
        </>
    }
}

#[derive(PartialEq, Properties)]
pub struct ShardProps {
    pub subject: PtrRc<Subject>,
}

/// The header of the view's shard, which alone is read.
#[component]
pub fn Shard(ShardProps { subject }: &ShardProps) -> Html {
    let (env, router) = (use_env(), use_router());
    let alone =
        use_memo((subject.clone(), router.view.shard.clone()), |(subject, name)| subject.only(name).map(PtrRc::new));
    // The files of a manifest from a link may be on the server that the link was opened on.
    use_effect_with((), move |()| {
        if env.server == ServerStatus::NotAsked {
            env.connect.emit(None);
        }
    });
    let reading = use_headers((*alone).as_ref().unwrap_or(subject), alone.is_some());
    html! {
        <>
            <div class="row">
                <Link to={router.first_page()}>{ "← All files" }</Link>
                <h2 class="name">{ text(&router.view.shard) }</h2>
            </div>
            if alone.is_some() {
                <Headers {reading} />
            } else {
                <Failure error={SourceError::other("this source lists no such file")} />
            }
        </>
    }
}
