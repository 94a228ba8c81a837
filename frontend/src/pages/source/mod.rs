//! The pages of one source: a manifest, a folder or repository, or a weights file.

mod compare;
mod headers;
mod list;
mod manifest;
mod scan;
mod verify;

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use shardlens_shared::check::Report;
use shardlens_shared::checkpoint::{Content, Input, Placement, Subject};
use shardlens_shared::manifest::Family;
use shardlens_shared::share::Shared;
use shardlens_shared::source::{Location, SourceError};
use shardlens_shared::view::View;
use yew::prelude::*;

use self::headers::{Headers, Shard, use_headers};
use super::preview::TensorPage;
use super::received::Sent;
use crate::app::{Env, use_env};
use crate::hooks::{Big, use_loaded};
use crate::io::page;
use crate::parts::{Failure, JobStatus, Loading, ReportView, Share, Structure, title, use_job};
use crate::router::{Link, Router, use_router};

thread_local! {
    /// The last parts of the names in the manifest that is open.
    static LISTED: RefCell<HashSet<String>> = RefCell::default();
}

fn last_part(name: &str) -> &str {
    name.rsplit(['/', '\\']).next().unwrap_or(name)
}

/// Whether dropped files at these `paths` are meant to be checked against the open manifest.
pub fn open_manifest_lists<'a>(mut paths: impl Iterator<Item = &'a String>) -> bool {
    LISTED.with_borrow(|listed| paths.any(|path| listed.contains(last_part(path))))
}

/// A source, opened.
#[derive(Clone, PartialEq)]
pub struct Open {
    pub input: Rc<Input>,
    pub placement: Placement,
    pub subject: Big<Subject>,
}

impl Open {
    /// The source for the server, pinned to the commit that the page shows.
    fn pinned(&self) -> Input {
        self.subject.at.clone().map_or_else(|| (*self.input).clone(), Input::At)
    }
}

/// The view's places, or else those that the server was started with. A manifest from a link has
/// its files where it came from.
fn placement(input: &Input, view: &View, env: &Env) -> Result<Placement, SourceError> {
    let own = view.placement()?;
    let session =
        env.session().filter(|session| matches!(input, Input::Text { .. }) || session.sources.contains(&view.source));
    let started = session.map(|session| session.placement.clone()).unwrap_or_default();
    let origin = match input {
        Input::Text { name, .. } if name.starts_with('/') || name.contains("://") => {
            name.parse().ok().as_ref().map(Location::parent)
        }
        _ => None,
    };
    let maps = env.session().iter().flat_map(|session| session.placement.maps.clone()).chain(own.maps).collect();
    Ok(Placement { root: own.root.or(started.root).or(origin), maps })
}

#[derive(PartialEq, Properties)]
pub struct SourceProps {
    pub input: Rc<Input>,
    /// What came with it, if it came from a link.
    #[prop_or_default]
    pub sent: Option<Sent>,
}

#[component]
pub fn SourcePage(SourceProps { input, sent }: &SourceProps) -> Html {
    let (env, router) = (use_env(), use_router());
    let open = use_loaded(
        (env.browser.clone(), input.clone(), placement(input, &router.view, &env)),
        async |(browser, input, placement)| {
            let placement = placement?;
            let subject = Big::new(Subject::open(&*browser, &input, &placement).await?);
            Ok::<_, SourceError>(Open { input, placement, subject })
        },
    );
    use_effect_with(open.clone().and_then(Result::ok).map(|open| open.subject), |subject| {
        let entries =
            subject.iter().filter(|subject| subject.document().is_some()).flat_map(|subject| &subject.entries);
        LISTED.set(entries.map(|entry| last_part(&entry.name).to_owned()).collect());
        || drop(LISTED.take())
    });
    match open {
        Some(Ok(open)) => html! { <Tabs {open} sent={sent.clone()} /> },
        Some(Err(error)) => html! { <>{ title("Cannot open", &input.name()) }<Failure {error} /></> },
        None => html! { <>{ title("Opening", &input.name()) }<Loading what="Reading" /></> },
    }
}

#[derive(PartialEq, Properties)]
struct TabsProps {
    open: Open,
    sent: Option<Sent>,
}

fn tabs(subject: &Subject, router: &Router) -> Html {
    let has_weights = subject.entries.iter().any(|entry| entry.model.is_some());
    let is_document = subject.document().is_some();
    let all = [
        ("", "Overview", true),
        ("tensors", "Tensors", has_weights && is_document),
        ("structure", "Structure", has_weights),
        ("scan", "Scan", has_weights),
        ("diff", "Compare", has_weights && subject.at.is_some()),
        ("raw", "Raw", is_document),
    ];
    let current = if router.view.tab == "tensors" && !is_document { "" } else { &router.view.tab };
    let link = |(tab, label, _): (&str, &str, bool)| {
        html! {
            <Link to={router.afresh(|view| view.tab = tab.to_owned())} is_current={tab == current}>{ label }</Link>
        }
    };
    html! { <nav class="tabs" aria-label="Pages of this source">{ for all.into_iter().filter(|(.., is_there)| *is_there).map(link) }</nav> }
}

#[component]
fn Tabs(TabsProps { open, sent }: &TabsProps) -> Html {
    let router = use_router();
    let (view, subject) = (&router.view, &open.subject);
    let kind = match view.tab.as_str() {
        "scan" => &["scan"][..],
        "diff" => &["diff", "check-merge"],
        _ => &["verify"],
    };
    let followed = use_job(&view.job)
        .filter(|followed| followed.as_ref().map_or(true, |followed| kind.contains(&&*followed.job.kind)));
    // What the page found out by itself: a verification in the browser, or a diff of headers.
    let own = use_state_eq(|| None::<Big<Report>>);
    let is_own_here =
        |report: &Big<Report>| matches!(**report, Report::Verify(_)) == (kind == ["verify"]) && view.tab != "scan";
    let of_job = followed.clone().and_then(|followed| followed.ok()?.report);
    let is_stale = *use_memo((of_job.clone(), subject.clone()), |(report, subject)| {
        report.as_ref().is_some_and(|report| !report.is_about(subject))
    });
    let found = of_job.filter(|_| !is_stale).or((*own).clone().filter(is_own_here));
    let claimed = sent.as_ref().and_then(|sent| sent.report.clone()).filter(|_| found.is_none() && kind == ["verify"]);
    let report = found.or(claimed.clone());

    let family = subject.document().map(|document| document.manifest.family);
    let is_peeked = family.is_none() || family == Some(Family::WeightIndex) && sent.is_none();
    let wants_headers = matches!(view.tab.as_str(), "tensors" | "structure") && view.tensor.is_empty() || is_peeked;
    let reading = use_headers(subject, wants_headers);

    let content =
        use_callback((open.clone(), report.clone(), view.clone(), sent.clone()), |(), (open, report, view, sent)| {
            shareable(open, report.as_deref(), view, sent.as_ref())
        });
    let result = |is_brief: bool| {
        report.clone().map(|report| html! { <ReportView {report} is_claim={claimed.is_some()} {is_brief} /> })
    };
    let setter = own.setter();
    let tell = use_callback((), move |report, ()| setter.set(report));
    let status = html! {
        <>
            <JobStatus {followed} />
            if is_stale {
                <p class="card verdict doubtful" role="alert">{ "This job's result is not shown: it is of another source, or the manifest has changed since." }</p>
            }
        </>
    };
    // Yew pairs siblings by position, so an absent result must still take its place.
    let body = match view.tab.as_str() {
        _ if !view.tensor.is_empty() => {
            html! { <TensorPage input={Rc::new(open.pinned())} placement={open.placement.clone()} /> }
        }
        _ if !view.shard.is_empty() => html! { <Shard subject={subject.clone()} /> },
        "raw" => manifest::raw(subject),
        "scan" => html! { <><scan::Scan open={open.clone()} />{ status }{ result(false).unwrap_or_default() }</> },
        "diff" => {
            html! { <><compare::Compare open={open.clone()} {tell} />{ status }{ result(false).unwrap_or_default() }</> }
        }
        "structure" => {
            reading.opened.clone().map_or_else(|| reading.progress(), |opened| html! { <Structure {opened} /> })
        }
        "tensors" if family.is_some() => html! { <Headers {reading} /> },
        _ => {
            let verify = html! { <><verify::Verify open={open.clone()} {tell} is_done={own.is_some()} />{ status }</> };
            match family {
                Some(_) => html! {
                    <manifest::Overview open={open.clone()} report={report.clone()} verdict={result(true)} {verify}
                        headers={is_peeked.then_some(reading)} />
                },
                None => html! { <Headers {reading} verdict={result(false)}>{ verify }</Headers> },
            }
        }
    };
    let heading = match (&subject.content, &subject.at) {
        (Content::Document(document), _) => document.manifest.family.to_string(),
        (Content::Weights, _) => "Weights file".to_owned(),
        (Content::Folder, Some(Location::Hub(_))) => "Hub repository".to_owned(),
        (Content::Folder, _) => "Folder".to_owned(),
    };
    html! {
        <>
            <div class="row"><div class="grow">{ title(&heading, &subject.name) }</div><Share {content} /></div>
            { tabs(subject, &router) }
            { body }
        </>
    }
}

/// The result on the page, or the address of the view if the page shows none.
fn shareable(open: &Open, report: Option<&Report>, view: &View, sent: Option<&Sent>) -> Result<Shared, Box<View>> {
    let (name, text) = (open.subject.name.clone(), open.subject.document().map(|document| document.text.clone()));
    let is_in_detail = !view.tensor.is_empty() && sent.is_none();
    match (report, text, sent) {
        (Some(report), manifest, _) if !is_in_detail => Ok(Shared {
            name: report.name(),
            manifest: manifest.filter(|_| matches!(report, Report::Verify(_))),
            report: Some(report.clone()),
            read: None,
        }),
        (_, _, Some(sent)) => Ok((*sent.shared).clone()),
        (_, Some(text), _) if !is_in_detail => Ok(Shared::of_manifest(name, text, page::now())),
        _ => Err(View { source: name, job: String::new(), ..view.clone() }.without_secrets().into()),
    }
}
