//! The Verify button. The server does the work if it can reach the files, and else the browser.

use shardlens_shared::api::{Progress, Task, VerifyRequest};
use shardlens_shared::check::{Depth, Report};
use shardlens_shared::source::{Location, SourceError};
use shardlens_shared::view::View;
use yew::prelude::*;

use super::placement;
use crate::env::{ServerStatus, use_env};
use crate::hooks::{PtrRc, use_task};
use crate::io::local_verify;
use crate::pages::intake::Chooser;
use crate::parts::{Failure, Fields, JobOptions, TokenForm, field, progress, start_job, tick};
use crate::router::use_router;
use crate::store::Open;

#[derive(PartialEq, Properties)]
pub struct VerifyProps {
    pub open: Open,
    /// Hears the report of a verification in the browser, and when it no longer holds.
    pub tell: Callback<Option<PtrRc<Report>>>,
    /// Whether it has heard one already.
    pub is_done: bool,
}

#[derive(Clone)]
enum InBrowser {
    Running(Progress),
    Failed(SourceError),
    Done,
}

/// Verifies in the browser whenever `request` is a new one, and shows how that goes.
#[hook]
fn use_in_browser(
    request: &UseStateHandle<Option<PtrRc<VerifyRequest>>>,
    tell: &Callback<Option<PtrRc<Report>>>,
) -> Html {
    let inputs = (use_env().browser, (**request).clone(), tell.clone());
    let state = use_task(inputs, async |(browser, request, tell), state: Callback<InBrowser>| {
        let Some(request) = request else { return };
        tell.emit(None);
        match local_verify::verify(&browser, &request, |now| state.emit(InBrowser::Running(now))).await {
            Ok(report) => {
                tell.emit(Some(PtrRc::new(Report::Verify(report))));
                state.emit(InBrowser::Done);
            }
            Err(error) => state.emit(InBrowser::Failed(error)),
        }
    });
    let request = request.setter();
    match state.current() {
        Some(InBrowser::Running(now)) => progress(&now, Some(Callback::from(move |_| request.set(None)))),
        Some(InBrowser::Failed(error)) => html! { <Failure {error} /> },
        Some(InBrowser::Done) | None => Html::default(),
    }
}

#[component]
pub fn Verify(VerifyProps { open, tell, is_done }: &VerifyProps) -> Html {
    let (env, router, refusal) = (use_env(), use_router(), use_state(|| None::<SourceError>));
    // Files that are dropped on a manifest are checked against it at once.
    let are_dropped = matches!(open.placement.root, Some(Location::Dropped(_)));
    let own_request = use_state(|| {
        let request = || VerifyRequest { source: open.pinned(), placement: open.placement.clone(), depth: Depth::Hash };
        (are_dropped && !is_done).then(request).map(PtrRc::new)
    });
    let in_browser = use_in_browser(&own_request, tell);
    let chooser = html! { <Chooser label="Choose its files…" /> };
    if env.server == ServerStatus::NotAsked && !are_dropped {
        let onclick = env.connect.reform(|_| None);
        return html! {
            <div class="row"><button type="button" {onclick}>{ "Verify it yourself…" }</button>{ chooser }</div>
        };
    }
    let onsubmit = {
        let (env, router, open, refusal) = (env.clone(), router.clone(), open.clone(), refusal.setter());
        Fields::on_submit(move |fields| {
            let (root, map, page) = (fields.text("root"), fields.text("map"), router.first_page());
            // A scan or diff of other files says nothing about these.
            let page = if (&root, &map) == (&page.root, &page.map) { page } else { page.without_jobs() };
            let view = View { root, map, ..page };
            let placement = match placement(&open.input, &view, &env) {
                Ok(placement) => placement,
                Err(error) => return refusal.set(Some(error)),
            };
            let depth = if fields.has("headers") { Depth::Headers } else { Depth::Hash };
            let request = VerifyRequest { source: open.pinned(), placement, depth };
            let mut task = Task::Verify(request.clone());
            match env.backend_for(task.places()) {
                Some(backend) => start_job(backend, task, &fields, &router, view, refusal.clone()),
                None => own_request.set(Some(PtrRc::new(request))),
            }
        })
    };
    let has_no_place = open.subject.at.is_none() && open.placement.root.is_none();
    let View { root, map, .. } = &*router.view;
    html! {
        <>
            if env.server.needs_token() && !are_dropped { <TokenForm /> }
            <form class="row" {onsubmit}>
                <button class="primary">{ "Verify" }</button>
                if open.subject.document().is_some() { { chooser } }
                <details class="options" open={has_no_place && env.session().is_some()}>
                    <summary>{ "Options" }</summary>
                    <div class="card padded stack tight">
                        <div class="fields">
                            { field("root", "The folder that holds the files", root, "/scratch/model") }
                            { field("map", "Moved paths, as OLD=NEW; OLD=NEW", map, "/lustre/old=/mnt/new") }
                        </div>
                        { tick("headers", "Check headers only, and hash nothing") }
                        <JobOptions />
                    </div>
                </details>
            </form>
            { in_browser }
            if let Some(error) = &*refusal { <Failure error={error.clone()} /> }
        </>
    }
}
