//! The server's jobs. One at a time works on this machine; the rest wait their turn.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::anyhow;
use axum::http::StatusCode;
use shardlens_shared::api::{Job, JobState, Request};
use shardlens_shared::check::Report;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use super::ApiError;
use crate::jobs::{self, JobFolder, Run, Spec, Stop};
use crate::source::NativeSource;
use crate::work::{self, Options};

/// Jobs that may wait or run at once.
const CAPACITY: usize = 16;

/// A job of this process. It is kept in memory only until the state folder tells how it ended.
#[derive(Clone)]
struct Own {
    spec: Spec,
    state: watch::Receiver<JobState>,
    cancel: CancellationToken,
    report: Option<Report>,
}

impl Own {
    fn state(&self) -> JobState {
        self.state.borrow().clone()
    }
}

pub struct Queue {
    machine: Arc<NativeSource>,
    options: Options,
    sbatch: Vec<String>,
    turn: Semaphore,
    own: Mutex<BTreeMap<String, Own>>,
    closing: CancellationToken,
}

impl Queue {
    pub fn new(machine: Arc<NativeSource>, options: Options, sbatch: Vec<String>) -> Arc<Self> {
        let (turn, closing) = (Semaphore::new(1), CancellationToken::new());
        Arc::new(Self { machine, options, sbatch, turn, own: Mutex::default(), closing })
    }

    fn own(&self) -> MutexGuard<'_, BTreeMap<String, Own>> {
        self.own.lock().expect("no holder panics")
    }

    pub(super) fn submit(self: &Arc<Self>, request: Request) -> Result<Job, ApiError> {
        self.start(JobFolder::new(), Spec::new(request, self.sbatch.clone()))
    }

    pub(super) fn resume(self: &Arc<Self>, id: &str) -> Result<Job, ApiError> {
        let (folder, spec) = self.recorded(id)?;
        if folder.state().is_active() {
            return Err(still_running());
        }
        self.start(folder, spec)
    }

    fn start(self: &Arc<Self>, folder: JobFolder, spec: Spec) -> Result<Job, ApiError> {
        let mut own = self.own();
        if own.get(&folder.id).is_some_and(|job| job.state().is_active()) {
            return Err(still_running());
        }
        if own.values().filter(|job| job.state().is_active()).count() >= CAPACITY {
            let message = format!("{CAPACITY} jobs are waiting or running already; wait for one, or cancel one");
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        let run = Run::begin(self.machine.clone(), folder.clone(), spec.clone(), self.options)?;
        let (job, cancel, is_local) =
            (spec.job(&folder.id, JobState::Queued), CancellationToken::new(), spec.request.slurm.is_none());
        own.insert(folder.id.clone(), Own { spec, state: run.watch(), cancel: cancel.clone(), report: None });
        let (queue, runtime) = (self.clone(), tokio::runtime::Handle::current());
        work::detach(move || {
            let turn = async { if is_local { queue.turn.acquire().await.ok() } else { None } };
            let stop = async {
                tokio::select! {
                    () = cancel.cancelled() => Stop::Cancelled,
                    () = queue.closing.cancelled() => Stop::Interrupted,
                }
            };
            // Even a fault of our own must not keep a place in the queue.
            let ending = catch_unwind(AssertUnwindSafe(|| runtime.block_on(run.finish(turn, stop))));
            queue.retire(
                &folder,
                ending.unwrap_or_else(|_| Err(Stop::Unusable(anyhow!("an internal fault; see the log")))),
            );
        });
        Ok(job)
    }

    fn retire(&self, folder: &JobFolder, ending: Result<Report, Stop>) {
        let state = jobs::final_state(&ending);
        let is_recorded = folder.state() == state && (ending.is_err() || folder.has_report());
        let mut own = self.own();
        let Some(job) = own.remove(&folder.id).filter(|_| !is_recorded) else { return };
        own.insert(folder.id.clone(), Own { state: watch::channel(state).1, report: ending.ok(), ..job });
        let ended: Vec<String> =
            own.iter().filter(|(_, job)| !job.state().is_active()).map(|(id, _)| id.clone()).collect();
        ended.iter().rev().skip(CAPACITY).for_each(|id| _ = own.remove(id));
    }

    /// A job in the state folder, which other servers and commands share, if this server may read
    /// what it is about.
    fn recorded(&self, id: &str) -> Result<(JobFolder, Spec), ApiError> {
        let unknown = || ApiError::new(StatusCode::NOT_FOUND, "this server has no such job");
        let folder = JobFolder::find(id).ok_or_else(unknown)?;
        let mut spec = folder.spec()?;
        let is_ours = spec.made_by == jobs::process_id();
        let is_permitted = is_ours || spec.request.task.places().iter().all(|at| self.machine.permits(at));
        if is_permitted { Ok((folder, spec)) } else { Err(unknown()) }
    }

    pub(super) fn history(&self) -> Vec<Job> {
        let recorded = JobFolder::history().filter_map(|folder| self.recorded(&folder.id).ok());
        let mut jobs: BTreeMap<String, Job> =
            recorded.map(|(folder, spec)| (folder.id.clone(), spec.job(&folder.id, folder.state()))).collect();
        jobs.extend(self.own().iter().map(|(id, job)| (id.clone(), job.spec.job(id, job.state()))));
        jobs.into_values().rev().collect()
    }

    pub(super) fn show(&self, id: &str) -> Result<Job, ApiError> {
        let own = self.own().get(id).cloned();
        let (state, spec, report) = match own {
            Some(job) => (job.state(), job.spec, job.report),
            None => {
                let (folder, spec) = self.recorded(id)?;
                let state = folder.state();
                let report = matches!(state, JobState::Finished { .. }).then(|| folder.report()).transpose()?;
                (state, spec, report)
            }
        };
        // A pasted manifest may be large, and a running job is asked after often.
        let task = (!state.is_active()).then(|| spec.request.task.clone());
        Ok(Job { report, task, ..spec.job(id, state) })
    }

    pub(super) async fn cancel(&self, id: &str) -> Result<Job, ApiError> {
        let own = self.own().get(id).map(|job| job.cancel.clone());
        match own {
            Some(cancel) => cancel.cancel(),
            None => jobs::cancel(&self.recorded(id)?.0).await?,
        }
        self.show(id)
    }

    /// Stops every job so that it can be resumed, and waits until each has said so.
    pub async fn close(&self) {
        self.closing.cancel();
        let states: Vec<_> = self.own().values().map(|job| job.state.clone()).collect();
        for mut state in states {
            while state.changed().await.is_ok() {}
        }
    }
}

fn still_running() -> ApiError {
    ApiError::new(StatusCode::CONFLICT, "this job is still running")
}
