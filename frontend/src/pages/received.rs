//! Results that are opened by themselves: from a link, from the saved reports, or from the history.

use shardlens_shared::api::{Task, VerifyRequest};
use shardlens_shared::check::Report;
use shardlens_shared::checkpoint::Input;
use shardlens_shared::share::Shared;
use shardlens_shared::source::SourceError;
use shardlens_shared::view::View;
use yew::prelude::*;

use super::source::SourcePage;
use crate::env::{ServerStatus, use_env};
use crate::hooks::{PtrRc, use_loaded};
use crate::io::backend::Backend;
use crate::parts::{Failure, JobStatus, Loading, ReportView, Share, Shareable, title, use_job};
use crate::router::use_router;
use crate::store::Sent;

fn heading(report: &Report) -> &'static str {
    match report {
        Report::Verify(_) => "Verification",
        Report::Scan(_) => "Scan",
        Report::Diff(_) => "Diff",
        Report::CheckMerge(_) => "Merge check",
    }
}

#[component]
pub fn Received() -> Html {
    let router = use_router();
    let sent = use_loaded((router.packed.clone(), router.view.saved.clone()), async |(packed, id)| {
        let shared = match packed.is_empty() {
            true => {
                Backend::default().get(&format!("saved/{}", id.replace(|c: char| !c.is_ascii_hexdigit(), "-"))).await
            }
            false => Shared::unpack(&packed).map_err(|error| SourceError::other(error.to_string())),
        };
        shared.map(Sent::new)
    });
    match sent {
        None => html! { <Loading what="Opening" /> },
        Some(Err(error)) => html! { <Failure {error} /> },
        Some(Ok(ref sent @ Sent { input: Some(ref input), .. })) => {
            html! { <SourcePage input={input.clone()} sent={sent.clone()} /> }
        }
        Some(Ok(Sent { shared, report: Some(report), .. })) => html! {
            <>
                <div class="row">
                    <div class="grow">{ title(heading(&report), &shared.name) }</div>
                    <Share content={move |()| Shareable::Result((*shared).clone().into())} />
                </div>
                <ReportView {report} is_claim=true />
            </>
        },
        Some(Ok(_)) => {
            html! { <Failure error={SourceError::other("this link holds neither a manifest nor a report")} /> }
        }
    }
}

/// A job of the history.
#[component]
pub fn JobPage() -> Html {
    let (env, router) = (use_env(), use_router());
    let followed = use_job(&router.view.job);
    let known = followed.clone().and_then(Result::ok);
    // A verification reads best beside its manifest.
    use_effect_with(known.as_ref().map(|followed| followed.job.clone()), move |job| {
        if let Some(job) = job
            && let Some(Task::Verify(VerifyRequest { source: Input::At(at), placement, .. })) = &job.task
        {
            router.replace(View { job: job.id.clone(), ..View::of_source(at.address()).placed(placement) });
        }
    });
    let Some(known) = known else {
        return match (env.server, &followed) {
            (ServerStatus::Absent, _) => {
                let error = SourceError::other("jobs live on a Shardlens server, and this page has none");
                html! { <Failure {error} /> }
            }
            (_, None) => html! { <Loading what="Opening the job" /> },
            _ => html! { <JobStatus {followed} /> },
        };
    };
    let content =
        |report: PtrRc<Report>| move |()| Shareable::Result(Shared::of_report((*report).clone(), None).into());
    html! {
        <>
            <div class="row">
                <div class="grow">{ title(known.report.as_deref().map_or("Job", heading), &known.job.source) }</div>
                if let Some(report) = known.report.clone() { <Share content={content(report)} /> }
            </div>
            <JobStatus {followed} />
            if let Some(report) = known.report.clone() { <ReportView {report} /> }
        </>
    }
}
