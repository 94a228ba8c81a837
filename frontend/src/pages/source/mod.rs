//! The pages of one source: a manifest, a folder or repository, or a weights file.

mod compare;
mod headers;
mod manifest;
mod scan;
mod shown;
mod verify;

use std::rc::Rc;

use shardlens_shared::checkpoint::{Content, Input, Placement, Subject};
use shardlens_shared::manifest::Family;
use shardlens_shared::source::{Location, SourceError};
use shardlens_shared::view::{Tab, View};
use yew::prelude::*;

use self::headers::{Headers, Reading, Shard, use_headers};
use self::shown::{Shown, shareable, use_shown};
use super::intake::use_on_page;
use super::preview::TensorPage;
use crate::env::{Env, use_env};
use crate::hooks::{PtrRc, use_loaded};
use crate::parts::{Failure, Loading, Share, Structure, title};
use crate::router::{Link, Router, use_router};
use crate::store::{Open, Sent};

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
            let subject = PtrRc::new(Subject::open(&*browser, &input, &placement).await?);
            Ok::<_, SourceError>(Open { input, placement, subject })
        },
    );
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

#[component]
fn Tabs(TabsProps { open, sent }: &TabsProps) -> Html {
    let router = use_router();
    let (view, subject) = (&router.view, &open.subject);
    use_on_page(subject);
    let shown = use_shown(subject, sent.as_ref());
    // Weights and indexes say nothing without their headers, so those are read unasked.
    let is_peeked =
        subject.document().is_none_or(|document| document.manifest.family == Family::WeightIndex && sent.is_none());
    let lists_tensors = matches!(view.tab, Tab::Tensors | Tab::Structure) || !view.tensor.is_empty();
    let reading = use_headers(subject, is_peeked || lists_tensors);
    let content = use_callback(
        (subject.clone(), shown.report.clone(), view.clone(), sent.clone()),
        |(), (subject, report, view, sent)| shareable(subject, report.as_deref(), view, sent.as_ref()),
    );
    html! {
        <>
            <div class="row">
                <div class="grow">{ title(&heading(subject), &subject.name) }</div>
                <Share {content} />
            </div>
            { tabs(subject, &router) }
            { body(open, view, shown, reading, is_peeked) }
        </>
    }
}

fn heading(subject: &Subject) -> String {
    match (&subject.content, &subject.at) {
        (Content::Document(document), _) => document.manifest.family.to_string(),
        (Content::Weights, _) => "Weights file".to_owned(),
        (Content::Folder, Some(Location::Hub(_))) => "Hub repository".to_owned(),
        (Content::Folder, _) => "Folder".to_owned(),
    }
}

fn tabs(subject: &Subject, router: &Router) -> Html {
    let has_weights = subject.entries.iter().any(|entry| entry.model.is_some());
    let is_document = subject.document().is_some();
    let is_there = |tab: &Tab| match tab {
        Tab::Overview => true,
        Tab::Tensors => has_weights && is_document,
        Tab::Structure | Tab::Scan => has_weights,
        Tab::Diff => has_weights && subject.at.is_some(),
        Tab::Raw => is_document,
    };
    let current = Some(router.view.tab).filter(is_there).unwrap_or_default();
    let link = |tab: Tab| {
        html! {
            <Link to={View { tab, ..router.first_page() }} is_current={tab == current}>{ tab.label() }</Link>
        }
    };
    let links = Tab::ALL.into_iter().filter(is_there).map(link);
    html! { <nav class="tabs" aria-label="Pages of this source">{ for links }</nav> }
}

fn body(open: &Open, view: &View, shown: Shown, reading: Reading, is_peeked: bool) -> Html {
    let (open, tell, is_document) = (open.clone(), shown.tell.clone(), open.subject.document().is_some());
    // Yew pairs siblings by position, so an absent result must still take its place.
    let with_result =
        |form: Html| html! { <>{ form }{ shown.status.clone() }{ shown.in_full().unwrap_or_default() }</> };
    match view.tab {
        _ if !view.tensor.is_empty() => {
            html! { <TensorPage source={Rc::new(open.pinned())} placement={open.placement} contents={reading.contents} /> }
        }
        _ if !view.shard.is_empty() => html! { <Shard subject={open.subject} /> },
        Tab::Raw => manifest::raw(&open.subject),
        Tab::Scan => with_result(html! { <scan::Scan {open} /> }),
        Tab::Diff => with_result(html! { <compare::Compare {open} {tell} /> }),
        Tab::Structure => match reading.contents.clone() {
            Some(contents) => html! { <Structure {contents} /> },
            None => reading.progress(),
        },
        Tab::Tensors if is_document => html! { <Headers {reading} /> },
        Tab::Overview | Tab::Tensors => {
            let verify = html! {
                <><verify::Verify open={open.clone()} {tell} is_done={shown.was_told} />{ shown.status.clone() }</>
            };
            if is_document {
                let (verdict, headers) = (shown.in_brief(), is_peeked.then_some(reading));
                html! { <manifest::Overview {open} report={shown.report} {verdict} {verify} {headers} /> }
            } else {
                html! { <Headers {reading} verdict={shown.in_full()}>{ verify }</Headers> }
            }
        }
    }
}
