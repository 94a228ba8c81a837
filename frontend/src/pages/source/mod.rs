//! The pages of one source: a manifest, a folder or repository, or a weights file. They all start
//! with the same verdict, but for a comparison, which is a page about its other side.

mod check;
mod compare;
mod fingerprint;
mod headers;
mod manifest;
mod scan;
mod wrong;

use std::rc::Rc;

use shardlens_shared::api::Kind;
use shardlens_shared::checkpoint::{Content, Input, PathMapping};
use shardlens_shared::report::Report;
use shardlens_shared::source::Location;
use shardlens_shared::values::Preview;
use shardlens_shared::view::{SourceTab, ViewState, short_name, telling_name};
use yew::prelude::*;

use super::intake::use_on_page;
use super::preview::TensorPage;
use crate::env::{Env, use_env};
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::parts::{Failure, Loading, ReportView, RunStatus, RunView, Share, Structure, Targets, Verdict, text, title};
use crate::router::{Link, Router, use_router};
use crate::store::{Activity, Results, Run, Sent, place_of, placement, use_results};

#[derive(PartialEq, Properties)]
pub struct SourceProps {
    pub input: Rc<Input>,
    /// What came with it, if it came from a link.
    #[prop_or_default]
    pub sent: Option<Sent>,
}

#[component]
pub fn SourcePage(SourceProps { input, sent }: &SourceProps) -> Html {
    match placement(input, &use_router().view, &use_env()) {
        Ok(placement) => html! { <Placed input={input.clone()} {placement} sent={sent.clone()} /> },
        Err(error) => html! { <>{ title("Cannot open", None, &input.name()) }<Failure {error} /></> },
    }
}

#[derive(PartialEq, Properties)]
struct PlacedProps {
    input: Rc<Input>,
    placement: PathMapping,
    sent: Option<Sent>,
}

#[component]
fn Placed(PlacedProps { input, placement, sent }: &PlacedProps) -> Html {
    let (env, router) = (use_env(), use_router());
    let results = use_results(input, placement, sent.as_ref());
    use_on_page(results.open.as_ref().map(|open| open.files.clone()));
    let pictures = use_state_eq(Vec::<PtrRc<Preview>>::new);
    // The pictures of a comparison are not the source's alone.
    let judged = (!results.has_claims && router.view.tab != SourceTab::Diff).then(|| results.entry.clone());
    let on_pictures = use_callback((pictures.setter(), judged), |shown: Vec<PtrRc<Preview>>, (pictures, judged)| {
        if let Some((entry, own)) = judged.as_ref().zip(shown.first()) {
            entry.note_picture(own);
        }
        pictures.set(shown);
    });
    let outgoing =
        use_ptr_memo((results.bundle.clone(), router.view.clone(), (*pictures).clone()), |(bundle, view, pictures)| {
            let mut outgoing = (**bundle).clone();
            // A picture is found again by its own name, which a typed name may only lead to.
            let shown = pictures.first().filter(|_| !view.tensor.is_empty());
            let tensor = shown.map_or(&view.tensor, |picture| &picture.tensor).clone();
            outgoing.set_view(&ViewState { tensor, ..(**view).clone() });
            if !view.tensor.is_empty() {
                outgoing.set_previews(pictures.iter().cloned().map(Into::into).collect());
            }
            outgoing
        });
    let files_with_pages = use_ptr_memo((results.open.clone(), results.bundle.clone()), |(open, bundle)| match open {
        Some(open) => open.files.entries.iter().map(|entry| entry.name.clone()).collect(),
        None => bundle.file_table().rows.iter().map(|row| row[0].text().into_owned()).collect(),
    });

    let runs = results.entry.runs(&router.view);
    let failure = match results.entry.opening.activity() {
        Activity::Failed(error) if results.open.is_none() => Some(html! { <Failure {error} /> }),
        _ => None,
    };
    if results.open.is_none() && !results.bundle.has_results() {
        return match failure {
            Some(failure) => {
                html! { <>{ title("Cannot open", None, &input.name()) }{ failure }{ run_statuses(&runs) }</> }
            }
            None => html! {
                <>
                    { title("Opening", None, &input.name()) }
                    <Loading what="Reading" />
                    if router.view.tab == SourceTab::Overview && router.view.tensor.is_empty() {
                        <headers::FirstRows files={results.entry.headers.arrived()} />
                    }
                </>
            },
        };
    }
    let is_busy = results.entry.headers.task.is_running() || runs.iter().any(|(_, run)| run.is_running());
    let available = available_tabs(&results);
    let tab = Some(router.view.tab).filter(|tab| available.contains(tab)).or(available.first().copied());
    let has_tensor_list = results.contents.is_some() || results.can_read && results.has_weights();
    let folder = results.open.as_ref().and_then(|open| open.files.at.clone());
    let (bundle, has_pictures) = (results.bundle.clone(), !results.has_claims);
    let targets = Targets { files: files_with_pages, folder, bundle, has_tensor_list, has_pictures };
    let comparison = results.report_on(SourceTab::Diff).filter(|_| tab == Some(SourceTab::Diff));
    let is_list = router.view.tensor.is_empty() && router.view.shard.is_empty();
    let below = comparison.iter().filter(|_| is_list).flat_map(|report| wrong::faults(report));
    let told_below: Vec<String> = below.map(|(finding, _)| finding.message.clone()).collect();
    let body = match tab {
        _ if !router.view.tensor.is_empty() => tensor_page(&results, &router.view, &env, on_pictures),
        _ if !router.view.shard.is_empty() => html! { <headers::Shard results={results.clone()} /> },
        Some(tab) => tab_page(tab, &results),
        None => lone_picture(&results, &router),
    };
    // Yew pairs siblings by position, so each part takes its place even when it is empty.
    html! {
        <>
            <div class="row">
                <div class="grow">{ comparison.as_deref().and_then(comparison_heading).unwrap_or_else(|| heading(&results)) }</div>
                { source_link(&results, &env).unwrap_or_default() }
                <Share bundle={outgoing} {is_busy} />
            </div>
            <Verdict overall={results.overall.clone()} {targets} {told_below} has_claims={results.has_claims} />
            { failure.unwrap_or_default() }
            { run_statuses(&runs) }
            if results.has_stale_report {
                <p class="card verdict doubtful" role="alert">
                    { "A job's result is not shown: it is of another source, or the manifest has changed since." }
                </p>
            }
            <div class="stack tabbed">
                { tabs(&available, tab, &results, &router) }
                { body }
            </div>
        </>
    }
}

fn run_statuses(runs: &[(Kind, PtrRc<Run>)]) -> Html {
    let status = |(kind, run): &(Kind, PtrRc<Run>)| html! { <RunStatus name={kind.label()} run={run.clone()} activity={run.activity()} outdated={run.outdated()} /> };
    runs.iter().map(status).collect()
}

/// A comparison is called after the side that it judges.
fn comparison_heading(report: &Report) -> Option<Html> {
    let details = report.details.comparison()?;
    let sides = [details.base.clone(), details.other.clone()];
    let [base, other] = sides.each_ref().map(|side| telling_name(side, &sides));
    Some(title(&other, Some(&format!("{} against {base}", report.kind.label())), &details.other))
}

/// A manifest is called by its kind, and weights by their model's name.
fn heading(results: &Results) -> Html {
    let source = results.bundle.name();
    if let Some(manifest) = results.manifest() {
        return title(&manifest.family.to_string(), None, source);
    }
    let kind = match results.open.as_ref().map(|open| (&open.files.content, &open.files.at)) {
        Some((Content::Folder, Some(Location::Hub(_)))) => "Hub repository",
        Some((Content::Folder, _)) => "Folder",
        Some(_) => "Weights file",
        None => results.overall.checks().first().map_or("Results", |check| check.kind.label()),
    };
    let place = place_of(&results.bundle).address();
    // A model that lies among other weights files, such as those of a cache, does not name the whole.
    let whole_model = results
        .contents
        .as_deref()
        .and_then(|contents| contents.models.first().filter(|model| model.totals.files == contents.totals.files));
    let name = match whole_model {
        Some(model) if model.name != short_name(&place) => model.name.clone(),
        _ => telling_name(&place, &[]),
    };
    title(&name, Some(kind), source)
}

/// From a link's results to the source itself, if this page has a way there.
fn source_link(results: &Results, env: &Env) -> Option<Html> {
    let Input::At(at) = &*results.entry.input else { return None };
    let is_reachable = match at {
        Location::Hub(_) | Location::Url(_) => true,
        Location::Path(path) => path.starts_with('/') && env.session().is_some(),
        Location::S3 { .. } => env.session().is_some(),
        Location::Dropped(_) => false,
    };
    let to = ViewState::of_source(at.address());
    (results.has_claims && is_reachable).then(|| html! { <Link {to} class="button">{ "Open the source" }</Link> })
}

/// Those that have something to show, or can get it.
fn available_tabs(results: &Results) -> Vec<SourceTab> {
    let has_manifest = results.manifest().is_some();
    let can_read_weights = results.can_read && results.has_weights();
    let has_tensors = results.contents.is_some() || can_read_weights;
    let has_base = results.open.as_ref().is_some_and(|open| open.base().is_some());
    let is_available = |tab: &SourceTab| match tab {
        SourceTab::Overview => {
            results.open.is_some() || has_tensors || results.report_on(SourceTab::Overview).is_some()
        }
        SourceTab::Tensors => has_tensors && has_manifest,
        SourceTab::Structure => has_tensors,
        SourceTab::Run => results.report_on(SourceTab::Run).is_some(),
        SourceTab::Scan => can_read_weights || results.report_on(SourceTab::Scan).is_some(),
        SourceTab::Diff => {
            can_read_weights && has_base || results.is_receipt() || results.report_on(SourceTab::Diff).is_some()
        }
        SourceTab::Fingerprint => {
            can_read_weights || results.is_receipt() || results.report_on(SourceTab::Fingerprint).is_some()
        }
        SourceTab::Raw => has_manifest,
    };
    SourceTab::ALL.iter().copied().filter(is_available).collect()
}

fn tabs(available: &[SourceTab], current: Option<SourceTab>, results: &Results, router: &Router) -> Html {
    let link = |&tab: &SourceTab| {
        let page = ViewState { tab, ..router.first_page() };
        let to = if tab == SourceTab::Diff { compare::with_merge_output(page, results) } else { page };
        html! { <Link {to} is_current={Some(tab) == current}>{ tab.label() }</Link> }
    };
    html! {
        if !available.is_empty() {
            <nav class="tabs" aria-label="Pages of this source">{ for available.iter().map(link) }</nav>
        }
    }
}

fn tab_page(tab: SourceTab, results: &Results) -> Html {
    let report = results.report_on(tab).map(|report| html! { <ReportView {report} /> }).unwrap_or_default();
    let results = results.clone();
    match tab {
        SourceTab::Raw => manifest::raw(&results),
        SourceTab::Run => results.report_on(tab).map(|report| html! { <RunView {report} /> }).unwrap_or_default(),
        SourceTab::Scan => html! { <><scan::Scan {results} />{ report }</> },
        SourceTab::Diff => {
            let wrong = results
                .report_on(tab)
                .map(|report| html! { <wrong::WrongWeights {report} results={results.clone()} /> });
            html! { <>{ wrong.unwrap_or_default() }{ report }<compare::Compare {results} /></> }
        }
        SourceTab::Fingerprint => {
            html! { <><fingerprint::FingerprintForm results={results.clone()} /><fingerprint::Fingerprints {results} /></> }
        }
        SourceTab::Structure => match results.contents.clone() {
            Some(contents) => html! { <Structure {contents} /> },
            None => headers::reading_progress(&results.header_activity),
        },
        SourceTab::Tensors => html! { <headers::Model {results} /> },
        _ => {
            let check = html! { <check::Check results={results.clone()} /> };
            if results.manifest().is_some() {
                let fingerprints = html! { <fingerprint::Fingerprints results={results.clone()} is_brief=true /> };
                html! { <>{ check }{ fingerprints }<manifest::Overview {results} /></> }
            } else {
                html! { <headers::Model {results}>{ check }</headers::Model> }
            }
        }
    }
}

fn tensor_page(results: &Results, view: &ViewState, env: &Env, on_shown: Callback<Vec<PtrRc<Preview>>>) -> Html {
    let open = results.open.as_ref().filter(|open| open.is_reachable(env));
    let of_comparison = open.filter(|_| view.tab == SourceTab::Diff).and_then(|open| open.base());
    let (source, placement) = match (of_comparison, open) {
        (Some((base, placement)), _) => (Rc::new(base), placement),
        (None, Some(open)) => (Rc::new(open.pinned()), open.placement.clone()),
        // Asked for as a whole, the source says that it is out of reach, and not that each shard is missing.
        (None, None) => (Rc::new(Input::At(place_of(&results.bundle))), PathMapping::default()),
    };
    let received: Vec<PtrRc<Preview>> = results.bundle.previews().iter().cloned().map(PtrRc::from).collect();
    html! { <TensorPage {source} {placement} contents={results.contents.clone()} {received} {on_shown} /> }
}

/// All that there is to show of a link that holds only a preview.
fn lone_picture(results: &Results, router: &Router) -> Html {
    let to = results.bundle.view().within(&router.view);
    html! {
        if !to.tensor.is_empty() {
            <p class="card empty">{ "This link holds the picture of " }<Link to={to.clone()} class="name">{ text(&to.tensor) }</Link></p>
        }
    }
}
