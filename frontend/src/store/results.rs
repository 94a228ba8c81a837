//! What the pages of one source show: the store's results, with those that came in a link.

use std::rc::Rc;

use gloo::events::EventListener;
use shardlens_shared::api::{Depth, DiffDepth, DiffRequest, Kind, Task};
use shardlens_shared::catalog::Contents;
use shardlens_shared::checkpoint::{Input, PathMapping};
use shardlens_shared::manifest::Manifest;
use shardlens_shared::report::Report;
use shardlens_shared::share::{Bundle, Check, Overall};
use shardlens_shared::source::{Location, SourceError};
use shardlens_shared::view::{SourceTab, ViewState};
use wasm_bindgen_futures::spawn_local;
use yew::prelude::*;

use super::headers::Headers;
use super::{Activity, Entry, Open, Run, use_store};
use crate::env::{Env, use_env};
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::router::{Router, use_router};

/// What came in a link or a saved report.
#[derive(Clone, PartialEq)]
pub struct Sent(pub PtrRc<Bundle>);

impl Sent {
    /// Its manifest, or else the source that it is about, which the reader may have no way to.
    pub fn input(&self) -> Input {
        let Self(bundle) = self;
        let name = bundle.name().to_owned();
        match bundle.manifest() {
            Some(text) => Input::Text { name, text: text.to_owned() },
            None => Input::At(place_of(bundle)),
        }
    }
}

/// The place that a link's `bundle` is about; in a comparison, its base. The sender's dropped files
/// are never the reader's, so their name counts as a path that only a server could have.
pub fn place_of(bundle: &Bundle) -> Location {
    let named_after = bundle.reports().find(|report| report.name() == bundle.name());
    let comparison = named_after.and_then(|report| report.details.comparison());
    let base = comparison.map_or(bundle.name(), |details| &details.base);
    let at = base.parse().ok().filter(|at| !matches!(at, Location::Dropped(_)));
    at.unwrap_or_else(|| Location::Path(base.to_owned()))
}

/// The view's places, or else those that the server was started with. A manifest from a link has
/// its files where it came from.
pub fn placement(input: &Input, view: &ViewState, env: &Env) -> Result<PathMapping, SourceError> {
    let own = view.placement()?;
    let is_served = |sources: &[String]| matches!(input, Input::Text { .. }) || sources.contains(&view.source);
    let served_root =
        env.session().filter(|session| is_served(&session.sources)).and_then(|session| session.placement.root.clone());
    let origin = match input {
        Input::Text { name, .. } => name.parse::<Location>().ok(),
        Input::At(_) => None,
    };
    // A relative path and a drop meant something only to the sender.
    let origin = origin.filter(|at| match at {
        Location::Path(path) => path.starts_with('/'),
        Location::Dropped(_) => false,
        _ => true,
    });
    let served_maps = env.session().map(|session| session.placement.maps.clone()).unwrap_or_default();
    let root = own.root.or(served_root).or(origin.as_ref().map(Location::parent));
    Ok(PathMapping { root, maps: [served_maps, own.maps].concat() })
}

#[derive(Clone, PartialEq)]
pub struct Results {
    pub entry: PtrRc<Entry>,
    /// `None` while it opens, if it cannot be opened, and for a link that has no manifest.
    pub open: Option<Open>,
    /// All that is known, as it would be shared.
    pub bundle: PtrRc<Bundle>,
    /// Of the open page: the source's, or that of its comparison.
    pub overall: PtrRc<Overall>,
    /// Of all headers, whether read here or sent.
    pub contents: Option<PtrRc<Contents>>,
    pub header_activity: Activity,
    /// Whether some results are only the word of a link's sender.
    pub has_claims: bool,
    /// Whether the page has a way to the files, and may take it unasked.
    pub can_read: bool,
    /// Whether a job's report is left out, because it is not about the source as that is now.
    pub has_stale_report: bool,
}

impl Results {
    pub fn manifest(&self) -> Option<&Manifest> {
        self.open.as_ref()?.files.document().map(|document| &document.manifest)
    }

    pub fn report_on(&self, tab: SourceTab) -> Option<PtrRc<Report>> {
        let shown = self.bundle.reports().filter(|report| report.is_shown_on(tab));
        shown.max_by_key(|report| &report.checked_at).cloned().map(PtrRc::from)
    }

    pub fn is_receipt(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.is_receipt)
    }

    pub fn has_weights(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.files.entries.iter().any(|entry| entry.model.is_some()))
    }
}

/// The results for `input` in the current view. This starts whatever work the view needs.
#[hook]
pub fn use_results(input: &Rc<Input>, placement: &PathMapping, sent: Option<&Sent>) -> Results {
    let (env, router) = (use_env(), use_router());
    let entry = use_store().entry(input, placement, &router.link());
    let runs = entry.runs(&router.view);
    let open = entry.opening.result();
    let sent = sent.map(|Sent(bundle)| bundle.clone());

    let is_opened_here = sent.as_ref().is_none_or(|sent| sent.manifest().is_some());
    use_effect_with((entry.clone(), env.browser.clone()), move |(entry, browser)| {
        // A source that could not be opened is tried again on each visit.
        if is_opened_here && entry.opening.result().is_none() {
            entry.open(browser.clone());
        }
    });
    use_jobs_in_address(&runs, &env, &router);
    use_watch_for_changes(&entry, &env, &router.view);

    // A job's report cannot be matched with its source until that has opened.
    let is_opening = is_opened_here && open.is_none() && !matches!(entry.opening.activity(), Activity::Failed(_));
    let reports: Vec<PtrRc<Report>> = runs.iter().filter_map(|(_, run)| run.report()).filter(|_| !is_opening).collect();
    let current_reports = use_memo((reports.clone(), open.clone()), |(reports, open)| {
        let is_current = |report: &&PtrRc<Report>| open.as_ref().is_none_or(|open| is_about(report, open));
        reports.iter().filter(is_current).cloned().collect::<Vec<_>>()
    });
    // The reader's own verification is of their copy, so what the sender found in theirs gives way.
    let is_verified_here = current_reports.iter().any(|report| report.details.verification().is_some());
    let sent = sent.filter(|_| !is_verified_here);
    let has_claims = sent.as_ref().is_some_and(|sent| sent.has_results());
    let can_read = !has_claims && open.as_ref().is_some_and(|open| open.is_reachable(&env));
    use_needed_work(&entry, open.as_ref(), can_read, has_claims, &env, &router.view);

    let headers = entry.headers.task.result();
    let contents = headers.as_ref().map(|headers| headers.contents.clone());
    let contents = contents.or_else(|| sent.as_ref()?.contents().cloned().map(PtrRc::from));
    let start = sent.or(open.as_ref().map(|open| open.bundle.clone()));
    let headers = headers.or_else(|| entry.failed_shard());
    let inputs = (start, headers, entry.picture_check(), current_reports.clone(), input.clone());
    let bundle = use_ptr_memo(inputs, |(start, headers, pictures, reports, input)| {
        let start = start.as_deref().cloned().unwrap_or_else(|| Bundle::new(input.name()));
        gather(start, headers.as_ref(), pictures.as_deref(), reports)
    });
    let overall = use_ptr_memo((bundle.clone(), router.view.tab), |(bundle, tab)| bundle.overall_on(*tab));
    let has_stale_report = current_reports.len() < reports.len();
    let header_activity = entry.headers.task.activity();
    Results { entry, header_activity, open, bundle, overall, contents, has_claims, can_read, has_stale_report }
}

fn gather(
    mut bundle: Bundle,
    headers: Option<&Headers>,
    pictures: Option<&Check>,
    reports: &[PtrRc<Report>],
) -> Bundle {
    if let Some(headers) = headers {
        bundle.add_check((*headers.check).clone());
        bundle.set_contents(Some(headers.contents.clone().into()));
    }
    if let Some(check) = pictures {
        bundle.add_check(check.clone());
    }
    reports.iter().for_each(|report| bundle.add_report(report.clone().into()));
    bundle
}

fn is_about(report: &Report, open: &Open) -> bool {
    // A merge report's comparison is of the checkpoints that it names.
    let compares_others = open.merge_places().is_some() && report.kind.is_comparison();
    compares_others || report.is_about(&open.files)
}

/// Files may be replaced at any time. So they are looked at whenever the reader turns to another page of their source,
/// or comes back to the window.
#[hook]
fn use_watch_for_changes(entry: &PtrRc<Entry>, env: &Env, view: &ViewState) {
    use_effect_with((entry.clone(), env.browser.clone(), view.tab, view.tensor.clone()), |(entry, browser, ..)| {
        let (entry, browser) = (entry.clone(), browser.clone());
        let look = move || {
            let (entry, browser) = (entry.clone(), browser.clone());
            spawn_local(async move { entry.look_for_changes(&browser).await });
        };
        look();
        let listener = EventListener::new(&gloo::utils::window(), "focus", move |_| look());
        || drop(listener)
    });
}

/// Follows the jobs that the address names, and keeps the latest ones there for a reload.
#[hook]
fn use_jobs_in_address(runs: &[(Kind, PtrRc<Run>)], env: &Env, router: &Router) {
    let router = router.clone();
    let ids: Vec<String> = runs.iter().map(|(_, run)| run.job_id()).collect();
    use_effect_with((runs.to_vec(), ids, router.view.clone(), env.backend()), move |(runs, _, view, backend)| {
        let Some(backend) = backend else { return };
        let mut latest = (**view).clone();
        for (kind, run) in runs {
            run.adopt(backend, &view.jobs[*kind]);
            latest.jobs[*kind] = run.job_id();
        }
        if latest != **view {
            router.replace(latest);
        }
    });
}

/// Starts what `view` shows and nobody has to ask for. Each piece of work starts only once.
#[hook]
fn use_needed_work(
    entry: &PtrRc<Entry>,
    open: Option<&Open>,
    can_read: bool,
    has_claims: bool,
    env: &Env,
    view: &Rc<ViewState>,
) {
    let (env, shard) = (env.clone(), entry.shard(&view.shard));
    use_effect_with(
        (entry.clone(), open.cloned(), can_read, view.clone(), shard),
        move |(entry, open, can_read, view, shard)| {
            let (Some(open), browser) = (open, &env.browser) else { return };
            let check = entry.run(Kind::Check);
            if check.is_idle() && view.jobs[Kind::Check].is_empty() && is_checked_unasked(entry, open, view) {
                check.start_unasked(browser.clone(), Ok(open.check(Depth::Values)));
            }
            let comparison = entry.comparison(view);
            if (*can_read || open.is_receipt && !has_claims)
                && comparison.is_idle()
                && view.jobs[Kind::Diff].is_empty()
                && !view.other.is_empty()
                && let Some((base, placement)) = open.base()
            {
                let task = view.comparison(base, placement).map(|task| unasked_comparison(task, open, &env));
                comparison.start_unasked(browser.clone(), task);
            }
            if !can_read {
                return;
            }
            if entry.headers.task.is_idle() && needs_headers(open, view) {
                entry.headers.start(browser.clone(), (*open.files).clone(), open.placement.clone());
            }
            if shard.task.is_idle()
                && let Some(alone) = open.files.only(&view.shard)
            {
                shard.start(browser.clone(), alone, open.placement.clone());
            }
        },
    );
}

fn is_dropped(at: &Location) -> bool {
    matches!(at, Location::Dropped(_))
}

/// What the page makes by itself of an address that asks for `task`. Only its user starts a job on a server, and only
/// headers are compared unasked where a diff would download the values.
fn unasked_comparison(mut task: Task, open: &Open, env: &Env) -> Task {
    let needs_server = env.backend_for(task.places()).is_some();
    let sources = task.sources();
    let Some(other) = sources.other.cloned() else { return task };
    let is_at_hand =
        is_dropped(&other) || !open.is_receipt && matches!(&*sources.first, Input::At(at) if is_dropped(at));
    if is_at_hand || task.kind() != Kind::Diff && !needs_server {
        return task;
    }
    let (base, placement) = (sources.first.into_owned(), sources.placement.clone());
    let (depth, pairing) = (DiffDepth::Headers, Default::default());
    Task::Diff(DiffRequest {
        base,
        other,
        placement,
        depth,
        only_changed: Vec::new(),
        must_change: Vec::new(),
        pairing,
    })
}

/// Dropped files cost nothing to read, so they are checked at once, unless they were dropped to be compared.
fn is_checked_unasked(entry: &Entry, open: &Open, view: &ViewState) -> bool {
    entry.places().iter().any(is_dropped) && !open.files.entries.is_empty() && view.tab != SourceTab::Diff
}

/// The verdict must not depend on the tabs that were visited, so weights are always looked at if they have a place.
fn needs_headers(open: &Open, view: &ViewState) -> bool {
    // A pasted manifest or a link may name any host, which is not asked until the reader wants its tensors.
    let has_place = open.files.at.is_some() || !view.root.is_empty();
    open.files.document().is_none()
        || has_place && !open.files.models.is_empty()
        || matches!(view.tab, SourceTab::Tensors | SourceTab::Structure)
        || !view.tensor.is_empty() && view.tab != SourceTab::Diff
}
