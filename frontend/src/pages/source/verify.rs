//! The Verify button. The server does the work if it can reach the files, and else the browser.

use shardlens_shared::api::{Progress, Task, VerifyRequest};
use shardlens_shared::check::{Depth, Report};
use shardlens_shared::checkpoint::Placement;
use shardlens_shared::source::{Location, SourceError};
use yew::prelude::*;

use super::Open;
use crate::app::{Reach, use_env};
use crate::hooks::{Big, use_task};
use crate::io::local_verify;
use crate::pages::TokenForm;
use crate::pages::intake::Chooser;
use crate::parts::{Failure, Fields, JobOptions, field, progress, start_job, tick};
use crate::router::use_router;

#[derive(PartialEq, Properties)]
pub struct VerifyProps {
    pub open: Open,
    /// Hears the report of a verification in the browser, and when it no longer holds.
    pub tell: Callback<Option<Big<Report>>>,
    /// Whether it has heard one already.
    pub is_done: bool,
}

#[component]
pub fn Verify(VerifyProps { open, tell, is_done }: &VerifyProps) -> Html {
    let (env, router, refusal) = (use_env(), use_router(), use_state(|| None::<SourceError>));
    // Files that are dropped on a manifest are checked against it at once.
    let are_dropped = matches!(open.placement.root, Some(Location::Dropped(_)));
    let in_browser = use_state(|| {
        (are_dropped && !is_done).then(|| {
            Big::new(VerifyRequest { source: open.pinned(), placement: open.placement.clone(), depth: Depth::Hash })
        })
    });
    let inputs = (env.browser.clone(), (*in_browser).clone(), tell.clone());
    let running =
        use_task(inputs, async |(browser, request, done), tell: Callback<Option<Result<Progress, SourceError>>>| {
            let Some(request) = request else { return };
            done.emit(None);
            let result = local_verify::verify(&browser, &request, |progress| tell.emit(Some(Ok(progress)))).await;
            tell.emit(result.map(|report| done.emit(Some(Big::new(Report::Verify(report))))).err().map(Err));
        });
    if env.reach == Reach::NotAsked && !are_dropped {
        let onclick = env.connect.reform(|_| None);
        return html! { <div class="row"><button type="button" {onclick}>{ "Verify it yourself…" }</button><Chooser label="Choose its files…" /></div> };
    }
    let onsubmit = {
        let (env, router, open, refusal, in_browser) =
            (env.clone(), router.clone(), open.clone(), refusal.setter(), in_browser.setter());
        Fields::on_submit(move |fields| {
            let view = router.afresh(|view| {
                [view.root, view.map, view.job] =
                    [fields.get("root"), fields.get("map"), None].map(Option::unwrap_or_default)
            });
            let typed = match view.placement() {
                Ok(typed) => typed,
                Err(error) => return refusal.set(Some(error)),
            };
            let placement = Placement {
                root: typed.root.or(open.placement.root.clone()),
                maps: [open.placement.maps.clone(), typed.maps].concat(),
            };
            let request = VerifyRequest {
                source: open.pinned(),
                placement,
                depth: if fields.get("headers").is_some() { Depth::Headers } else { Depth::Hash },
            };
            let mut task = Task::Verify(request.clone());
            match env.backend_for(task.places()) {
                Some(backend) => start_job(backend, task, &fields, &router, view, refusal.clone()),
                None => in_browser.set(Some(Big::new(request))),
            }
        })
    };
    let has_no_place = open.subject.at.is_none() && open.placement.root.is_none();
    html! {
        <>
            if matches!(env.reach, Reach::NeedsToken(_)) && !are_dropped { <TokenForm /> }
            <form class="row" {onsubmit}>
                <button class="primary">{ "Verify" }</button>
                if open.subject.document().is_some() { <Chooser label="Choose its files…" /> }
                <details class="options" open={has_no_place && env.session().is_some()}>
                    <summary>{ "Options" }</summary>
                    <div class="card padded stack tight">
                        <div class="fields">
                            { field("root", "The folder that holds the files", &router.view.root, "/scratch/model") }
                            { field("map", "Moved paths, as OLD=NEW; OLD=NEW", &router.view.map, "/lustre/old=/mnt/new") }
                        </div>
                        { tick("headers", "Check headers only, and hash nothing") }
                        <JobOptions />
                    </div>
                </details>
            </form>
            { running.current().flatten().map(|state| match state {
                Ok(now) => progress(&now, Some(Callback::from(move |_| in_browser.set(None)))),
                Err(error) => html! { <Failure {error} /> },
            }).unwrap_or_default() }
            if let Some(error) = &*refusal { <Failure error={error.clone()} /> }
        </>
    }
}
