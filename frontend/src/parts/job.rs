//! Starting a job on the server, and following it.

use std::time::Duration;

use shardlens_shared::api::{Job, JobState, Progress, Request, SlurmChoice, Task};
use shardlens_shared::check::Report;
use shardlens_shared::source::{Fault, SourceError};
use shardlens_shared::view::View;
use yew::prelude::*;

use super::{Failure, Fields, field, text, tick};
use crate::env::use_env;
use crate::hooks::{PtrRc, act, use_task};
use crate::io::backend::Backend;
use crate::router::Router;

const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A job as last heard of.
#[derive(Clone, PartialEq)]
pub struct Followed {
    pub job: PtrRc<Job>,
    pub report: Option<PtrRc<Report>>,
    /// Follows it anew, after it was resumed.
    again: Callback<()>,
}

/// `None` without an id, and until the first answer.
#[hook]
pub fn use_job(id: &str) -> Option<Result<Followed, SourceError>> {
    let (backend, round) = (use_env().backend(), use_state(|| 0u32));
    let again = {
        let round = round.clone();
        Callback::from(move |()| round.set(*round + 1))
    };
    let follow = async move |(backend, id, _): (Option<Backend>, String, u32), tell: Callback<_>| {
        let Some(backend) = backend.filter(|_| Job::is_id(&id)) else {
            return;
        };
        let mut pause = Duration::from_millis(50);
        loop {
            let answer = backend.get::<Job>(&format!("jobs/{id}")).await;
            // A tunnel that drops may come back, and the job goes on meanwhile.
            let goes_on =
                answer.as_ref().map_or_else(|error| error.fault == Fault::Interrupted, |job| job.state.is_active());
            tell.emit(answer.map(|mut job| Followed {
                report: job.report.take().map(PtrRc::new),
                job: PtrRc::new(job),
                again: again.clone(),
            }));
            if !goes_on {
                return;
            }
            gloo::timers::future::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    };
    use_task((backend, id.to_owned(), *round), follow).current()
}

/// Starts `task` with the [`JobOptions`] among `fields`, and goes to `view` to follow it.
pub fn start_job(
    backend: Backend,
    task: Task,
    fields: &Fields,
    router: &Router,
    view: View,
    failed: UseStateSetter<Option<SourceError>>,
) {
    let [partition, account, time, tasks] = ["partition", "account", "time", "tasks"].map(|name| fields.get(name));
    let slurm = fields.get("slurm").map(|_| SlurmChoice {
        partition,
        account,
        time,
        tasks: tasks.and_then(|tasks| tasks.parse().ok()),
    });
    let (request, router) = (Request { task, reuse: fields.has("reuse"), slurm }, router.clone());
    wasm_bindgen_futures::spawn_local(async move {
        let started = backend.post::<Job>("jobs", &request).await;
        failed.set(started.map(|job| router.go(view.following(job.id))).err());
    });
}

/// The fields that every job has.
#[component]
pub fn JobOptions() -> Html {
    let env = use_env();
    html! {
        if let Some(session) = env.session() {
            { tick("reuse", "Reuse earlier results for files that have not changed") }
            if session.slurm {
                { tick("slurm", "Run as a Slurm job array") }
                <div class="fields">
                    { field("partition", "Partition", "", "") }
                    { field("account", "Account", "", "") }
                    { field("time", "Time limit of a task", "", "30:00") }
                    { field("tasks", "Tasks", "", "one for every 8 GB") }
                </div>
            }
        }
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
pub struct JobStatusProps {
    pub followed: Option<Result<Followed, SourceError>>,
}

/// How a job is getting on, until it has a report.
#[component]
pub fn JobStatus(JobStatusProps { followed }: &JobStatusProps) -> Html {
    let (backend, refusal) = (use_env().backend().unwrap_or_default(), use_state(|| None::<SourceError>));
    let Followed { job, report, again } = match followed {
        Some(Ok(followed)) => followed,
        Some(Err(error)) => return html! { <Failure error={error.clone()} /> },
        None => return Html::default(),
    };
    let ask = |action| {
        let (backend, route, again, refusal) =
            (backend.clone(), format!("jobs/{}/{action}", job.id), again.clone(), refusal.setter());
        act(async move || {
            refusal.set(backend.post::<Job>(&route, &()).await.err());
            again.emit(());
        })
    };
    let state = match &job.state {
        JobState::Queued => progress(&Progress::new("waiting for its turn", "", 0), Some(ask("cancel"))),
        JobState::Running { progress: now } => progress(now, Some(ask("cancel"))),
        JobState::Stopped { reason } => html! {
            <div class="card verdict doubtful row" role="alert">
                <p class="grow">{ text(&format!("The {} job stopped: {reason}", job.kind)) }</p>
                <button type="button" onclick={ask("resume")}>{ "Resume" }</button>
            </div>
        },
        JobState::Finished { .. } if report.as_deref().is_some_and(Report::is_unfinished) => html! {
            <div><button type="button" onclick={ask("resume")}>{ "Resume what was left undone" }</button></div>
        },
        JobState::Finished { .. } => Html::default(),
    };
    html! { <>{ state } if let Some(error) = (*refusal).clone() { <Failure {error} /> }</> }
}
