//! The options of a server's job, and how running work is getting on.

use shardlens_shared::api::{Progress, Request, SlurmChoice, Task};
use shardlens_shared::human;
use shardlens_shared::report::Report;
use shardlens_shared::source::SourceError;
use shardlens_shared::view::{ViewState, in_page_words};
use yew::prelude::*;

use super::{Failure, Fields, field, on_single_click, text, tick};
use crate::env::use_env;
use crate::hooks::PtrRc;
use crate::router::use_router;
use crate::store::{Activity, Run, pack_report};

/// `task`, with the [`JobOptions`] among `fields`.
pub fn job_request(task: Task, fields: &Fields) -> Result<Request, SourceError> {
    let mut slurm = None;
    if fields.has("slurm") {
        let [partition, account, time, tasks] = ["partition", "account", "time", "tasks"].map(|name| fields.get(name));
        let not_a_count = |text: &str| SourceError::other(format!("Tasks: {text:?} is not a whole number"));
        let tasks = tasks.map(|text| text.parse().map_err(|_| not_a_count(&text))).transpose()?;
        slurm = Some(SlurmChoice { partition, account, time, tasks, sbatch: Vec::new() });
    }
    Ok(Request { task, strict: false, reuse: fields.has("reuse"), slurm })
}

/// The fields that every job has.
#[component]
pub fn JobOptions() -> Html {
    let (env, uses_slurm) = (use_env(), use_state(|| false));
    let Some(session) = env.session() else { return Html::default() };
    let onchange = {
        let uses_slurm = uses_slurm.clone();
        move |_| uses_slurm.set(!*uses_slurm)
    };
    html! {
        <>
            { tick("reuse", "Reuse earlier results for files that have not changed") }
            if session.slurm {
                <label>
                    <input type="checkbox" name="slurm" checked={*uses_slurm} {onchange} />
                    { " Run as a Slurm job array" }
                </label>
            }
            if *uses_slurm {
                <div class="fields">
                    { field("partition", "Partition", "", "") }
                    { field("account", "Account", "", "") }
                    { field("time", "Time limit of a task", "", "30:00") }
                    { field("tasks", "Tasks", "", "one for every 8 GB") }
                </div>
            }
        </>
    }
}

pub fn progress(progress: &Progress, cancel: Option<Callback<MouseEvent>>) -> Html {
    let share = (progress.total > 0).then(|| progress.share().to_string());
    html! {
        <div class="card padded stack tight">
            <div class="row">
                <p class="grow">{ text(&progress.line()) }</p>
                if let Some(onclick) = cancel { <button type="button" {onclick}>{ "Cancel" }</button> }
            </div>
            if let Some(share) = share {
                <progress aria-label="Progress" value={share} />
            } else {
                <progress aria-label="Progress" />
            }
        </div>
    }
}

#[derive(PartialEq, Properties)]
pub struct RunStatusProps {
    /// What the run is, such as `Scan`.
    pub name: &'static str,
    pub run: PtrRc<Run>,
    /// That of `run`. It is a property so that a change draws this again.
    pub activity: Activity,
    pub outdated: Option<(PtrRc<Report>, Vec<String>)>,
}

/// How a run is getting on, or why it has no report.
#[component]
pub fn RunStatus(RunStatusProps { name, run, activity, outdated }: &RunStatusProps) -> Html {
    let backend = use_env().backend();
    let resume = backend.clone().filter(|_| run.can_resume()).map(|backend| {
        let run = run.clone();
        on_single_click(move || run.resume(backend.clone()))
    });
    let stopped = |message: &str, resume: Option<Callback<MouseEvent>>| {
        html! {
            <div class="card verdict doubtful row" role="alert">
                <p class="grow">{ text(&in_page_words(message)) }</p>
                if let Some(onclick) = resume { <button type="button" {onclick}>{ "Resume" }</button> }
            </div>
        }
    };
    let cancel = {
        let run = run.clone();
        on_single_click(move || run.cancel(backend.clone()))
    };
    match (activity, outdated) {
        (Activity::Running(now), _) => match run.wanted_download() {
            Some(bytes) => download_question(name, bytes, run, cancel),
            None => progress(&Progress { stage: format!("{name}, {}", now.stage), ..now.clone() }, Some(cancel)),
        },
        (Activity::Cancelled, _) => stopped(&format!("{name} was cancelled, so it has proved nothing right."), None),
        (Activity::Failed(error), _) if resume.is_some() => stopped(&error.message, resume),
        (Activity::Failed(error), _) => html! { <Failure error={error.clone()} /> },
        (_, Some((report, changed))) => html! { <Outdated report={report.clone()} changed={changed.clone()} /> },
        (Activity::Done, None) if resume.is_some() => stopped(&format!("{name} left some work undone."), resume),
        (Activity::Done | Activity::Idle, None) => Html::default(),
    }
}

#[derive(PartialEq, Properties)]
struct OutdatedProps {
    report: PtrRc<Report>,
    changed: Vec<String>,
}

/// Such a report says nothing of the files as they are, but it can still be read, as a link's can.
#[component]
fn Outdated(OutdatedProps { report, changed }: &OutdatedProps) -> Html {
    let (what, when) = (report.kind.label().to_lowercase(), human::moment(&report.checked_at));
    let (status, changed) = (report.status(), human::short_list(changed));
    let (router, report) = (use_router(), report.clone());
    let onclick = on_single_click(move || {
        if let Ok(packed) = pack_report(&report) {
            router.go(ViewState { packed, ..ViewState::default() });
        }
    });
    let message = format!("Out of date: {changed} changed after the {what} of {when}, whose verdict was “{status}”.");
    html! {
        <div class="card verdict doubtful row" role="alert">
            <p class="grow">{ text(&message) }</p>
            <button type="button" {onclick}>{ "Read it anyway" }</button>
        </div>
    }
}

fn download_question(name: &str, bytes: u64, run: &PtrRc<Run>, cancel: Callback<MouseEvent>) -> Html {
    let (run, bytes) = (run.clone(), human::bytes(bytes));
    html! {
        <div class="card padded row" role="alert">
            <p class="grow">{ format!("{name}: this browser has to download {bytes} for it, and keeps none of that.") }</p>
            <button type="button" class="primary" onclick={on_single_click(move || run.allow_download())}>{ "Download" }</button>
            <button type="button" onclick={cancel}>{ "Cancel" }</button>
        </div>
    }
}
