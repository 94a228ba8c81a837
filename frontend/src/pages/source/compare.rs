//! The form of a diff or merge check. The page compares headers by itself, and the server values.

use shardlens_shared::api::{DiffRequest, MergeRequest, Task};
use shardlens_shared::check::{DiffPlan, Extent, Report, Sides};
use shardlens_shared::checkpoint::Input;
use shardlens_shared::source::SourceError;
use shardlens_shared::view::{Tab, View};
use yew::prelude::*;

use crate::env::use_env;
use crate::hooks::{PtrRc, use_loaded};
use crate::io::{Browser, page};
use crate::parts::{Failure, Fields, JobOptions, Loading, field, start_job, tick};
use crate::router::use_router;
use crate::store::Open;

#[derive(PartialEq, Properties)]
pub struct CompareProps {
    pub open: Open,
    /// Hears the diff of the headers, and when it no longer holds.
    pub tell: Callback<Option<PtrRc<Report>>>,
}

async fn of_headers(browser: &Browser, base: &Open, other: &str) -> Result<Report, SourceError> {
    let sides = Sides::open(browser, &base.pinned(), &Input::At(other.parse()?), &base.placement, |_, _, _| ()).await?;
    Ok(Report::Diff(DiffPlan::new(&sides, Extent::Headers).report(&[], &[], page::now())))
}

fn task(open: &Open, fields: &Fields) -> Result<Task, SourceError> {
    let base = open.subject.at.clone().ok_or_else(|| SourceError::other("open its folder to compare it"))?;
    let other = fields.get("other").ok_or_else(|| SourceError::other("say what to compare it with"))?.parse()?;
    let placement = open.placement.clone();
    if let Some(adapter) = fields.get("adapter") {
        return Ok(Task::CheckMerge(MergeRequest { base, merged: other, adapter: adapter.parse()?, placement }));
    }
    let only_changed = fields.text("only").split_whitespace().map(str::to_owned).collect();
    let depth = if fields.has("sample") { Extent::Sample } else { Extent::Full };
    Ok(Task::Diff(DiffRequest { base, other, placement, depth, only_changed }))
}

#[component]
pub fn Compare(CompareProps { open, tell }: &CompareProps) -> Html {
    let (env, router, refusal) = (use_env(), use_router(), use_state(|| None::<SourceError>));
    let view = router.view.clone();
    let inputs = (env.browser.clone(), open.clone(), view.other.clone(), tell.clone());
    let failure = use_loaded(inputs, async |(browser, open, other, tell)| {
        tell.emit(None);
        if other.is_empty() {
            return None;
        }
        of_headers(&browser, &open, &other).await.map(|report| tell.emit(Some(PtrRc::new(report)))).err()
    });
    let has_server = env.session().is_some();
    let (open, failed) = (open.clone(), refusal.setter());
    let onsubmit = Fields::on_submit(move |fields| {
        let (other, adapter) = (fields.text("other"), fields.text("adapter"));
        let view = View { tab: Tab::Diff, other, adapter, diff_job: String::new(), ..router.first_page() };
        match task(&open, &fields) {
            Ok(mut task) => match env.backend_for(task.places()) {
                Some(backend) => start_job(backend, task, &fields, &router, view, failed.clone()),
                None => router.go(view),
            },
            Err(error) => failed.set(Some(error)),
        }
    });
    let options = html! {
        <details class="options">
            <summary>{ "Options" }</summary>
            <div class="card padded stack tight">
                { field("only", "Pass if only these changed", "", "layers.*.ffn.experts") }
                { tick("sample", "Only sample the values, which can prove a difference but never identity") }
                <JobOptions />
            </div>
        </details>
    };
    let is_reading = failure.is_none() && !view.other.is_empty() && view.diff_job.is_empty();
    html! {
        <>
            <form class="stack tight" {onsubmit}>
                <div class="fields">
                    { field("other", "Compare this base with", &view.other, "a path, URL or hf://org/repo") }
                    if has_server { { field("adapter", "The LoRA adapter merged into it, if any", &view.adapter, "") } }
                </div>
                <div class="row">
                    <button class="primary">{ if has_server { "Compare values" } else { "Compare headers" } }</button>
                    if has_server { { options } }
                </div>
            </form>
            if is_reading { <Loading what="Reading the headers of both" /> }
            if let Some(error) = (*refusal).clone().or(failure.flatten()) { <Failure {error} /> }
        </>
    }
}
