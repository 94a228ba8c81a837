//! The options of a server's job, and how running work is getting on.

use shardlens_shared::api::{Progress, Request, SlurmChoice, Task};
use shardlens_shared::source::SourceError;
use shardlens_shared::view::in_page_words;
use yew::prelude::*;

use super::{Failure, Fields, field, text, tick};
use crate::env::use_env;
use crate::hooks::PtrRc;
use crate::store::{Activity, Run};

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
}

/// How a run is getting on, or why it has no report.
#[component]
pub fn RunStatus(RunStatusProps { name, run, activity }: &RunStatusProps) -> Html {
    let backend = use_env().backend();
    let resume = backend.clone().filter(|_| run.can_resume()).map(|backend| {
        let run = run.clone();
        Callback::from(move |_: MouseEvent| run.resume(backend.clone()))
    });
    let stopped = |message: &str, resume: Option<Callback<MouseEvent>>| {
        html! {
            <div class="card verdict doubtful row" role="alert">
                <p class="grow">{ text(&in_page_words(message)) }</p>
                if let Some(onclick) = resume { <button type="button" {onclick}>{ "Resume" }</button> }
            </div>
        }
    };
    match activity {
        Activity::Running(now) => {
            let run = run.clone();
            let named = Progress { stage: format!("{name}, {}", now.stage), ..now.clone() };
            progress(&named, Some(Callback::from(move |_| run.cancel(backend.clone()))))
        }
        Activity::Cancelled => stopped(&format!("{name} was cancelled, so it has proved nothing."), None),
        Activity::Failed(error) if resume.is_some() => stopped(&error.message, resume),
        Activity::Failed(error) => html! { <Failure error={error.clone()} /> },
        Activity::Done if resume.is_some() => stopped(&format!("{name} left some work undone."), resume),
        Activity::Done | Activity::Idle => Html::default(),
    }
}
