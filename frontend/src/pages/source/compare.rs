//! The form of a diff or merge check. The page compares headers by itself, and the server values.

use shardlens_shared::api::{DiffRequest, MergeRequest, Task};
use shardlens_shared::check::{DiffPlan, Extent, Opened, Report, Sides};
use shardlens_shared::checkpoint::{Input, Placement};
use shardlens_shared::source::{Location, SourceError};
use yew::prelude::*;

use super::Open;
use crate::app::use_env;
use crate::hooks::{Big, use_loaded};
use crate::io::{Browser, page};
use crate::parts::{Failure, Fields, JobOptions, Loading, field, start_job, tick};
use crate::router::use_router;

#[derive(PartialEq, Properties)]
pub struct CompareProps {
    pub open: Open,
    /// Hears the diff of the headers, and when it no longer holds.
    pub tell: Callback<Option<Big<Report>>>,
}

async fn of_headers(browser: &Browser, base: &Input, other: &str) -> Result<Report, SourceError> {
    let open = async |input: &Input| Opened::read(browser, input, &Placement::default(), |_, _, _| ()).await;
    let other = Input::At(other.parse()?);
    let (base, other) = futures::try_join!(open(base), open(&other))?;
    let sides = Sides::read(browser, base, other).await;
    Ok(Report::Diff(DiffPlan::new(&sides, Extent::Headers).report(&[], &[], page::now())))
}

fn task(base: Location, fields: &Fields) -> Result<Task, SourceError> {
    let other = fields.get("other").ok_or_else(|| SourceError::other("say what to compare it with"))?.parse()?;
    Ok(match fields.get("adapter") {
        Some(adapter) => Task::CheckMerge(MergeRequest { base, merged: other, adapter: adapter.parse()? }),
        None => {
            let only_changed =
                fields.get("only").iter().flat_map(|patterns| patterns.split_whitespace()).map(str::to_owned).collect();
            Task::Diff(DiffRequest {
                base,
                other,
                depth: if fields.get("sample").is_some() { Extent::Sample } else { Extent::Full },
                only_changed,
            })
        }
    })
}

#[component]
pub fn Compare(CompareProps { open, tell }: &CompareProps) -> Html {
    let (env, router, refusal) = (use_env(), use_router(), use_state(|| None::<SourceError>));
    let view = router.view.clone();
    let failure = use_loaded(
        (env.browser.clone(), open.clone(), view.other.clone(), tell.clone()),
        async |(browser, open, other, tell)| {
            tell.emit(None);
            if other.is_empty() {
                None
            } else {
                of_headers(&browser, &open.pinned(), &other).await.map(|report| tell.emit(Some(Big::new(report)))).err()
            }
        },
    );
    let has_server = env.session().is_some();
    let (base, failed) = (open.subject.at.clone(), refusal.setter());
    let onsubmit = Fields::on_submit(move |fields| {
        let view = router.afresh(|view| {
            [view.other, view.adapter, view.job] =
                [fields.get("other"), fields.get("adapter"), None].map(Option::unwrap_or_default);
            view.tab = "diff".to_owned();
        });
        match base.clone().map(|base| task(base, &fields)) {
            Some(Ok(mut task)) => match env.backend_for(task.places()) {
                Some(backend) => start_job(backend, task, &fields, &router, view, failed.clone()),
                None => router.go(view),
            },
            other => failed.set(other.and_then(Result::err)),
        }
    });
    html! {
        <>
            <form class="stack tight" {onsubmit}>
                <div class="fields">
                    { field("other", "Compare this base with", &view.other, "a path, URL or hf://org/repo") }
                    if has_server { { field("adapter", "The LoRA adapter merged into it, if any", &view.adapter, "") } }
                </div>
                <div class="row">
                    <button class="primary">{ if has_server { "Compare values" } else { "Compare headers" } }</button>
                    if has_server {
                        <details class="options">
                            <summary>{ "Options" }</summary>
                            <div class="card padded stack tight">
                                { field("only", "Pass if only these changed", "", "layers.*.ffn.experts") }
                                { tick("sample", "Only sample the values, which can prove a difference but never identity") }
                                <JobOptions />
                            </div>
                        </details>
                    }
                </div>
            </form>
            if failure.is_none() && !view.other.is_empty() && view.job.is_empty() { <Loading what="Reading the headers of both" /> }
            if let Some(error) = (*refusal).clone().or(failure.flatten()) { <Failure {error} /> }
        </>
    }
}
