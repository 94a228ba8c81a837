//! One run of a job, from its request to its report.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use shardlens_shared::api::{JobState, Kind, Progress, Task};
use shardlens_shared::check::{Opened, Report};
use shardlens_shared::checkpoint::{Input, Placement, Sighted};
use shardlens_shared::finding::{Code, Finding};
use shardlens_shared::human;
use tokio::sync::{Mutex, watch};

use super::outcomes::Outcomes;
use super::results::{self, ResultLog};
use super::{JobFolder, Spec, Unit, compare, scan, slurm, verify};
use crate::source::NativeSource;
use crate::work::Options;

const HEARTBEAT: Duration = Duration::from_secs(1);

/// Why a run has no report.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("cancelled")]
    Cancelled,
    /// Slurm tasks, if any, go on.
    #[error("interrupted")]
    Interrupted,
    #[error("{0:#}")]
    Unusable(anyhow::Error),
}

pub fn final_state(ending: &Result<Report, Stop>) -> JobState {
    match ending {
        Ok(report) => JobState::Finished { status: report.status() },
        Err(stop) => JobState::Stopped { reason: stop.to_string() },
    }
}

pub struct Run {
    pub(super) machine: Arc<NativeSource>,
    pub(super) folder: JobFolder,
    pub(super) spec: Spec,
    pub(super) options: Options,
    state: watch::Sender<JobState>,
    /// Whether the user has been told that the state folder cannot be written.
    unrecorded: Cell<bool>,
    /// What the report is to say of the run itself.
    notes: RefCell<Vec<Finding>>,
    /// Held while `sbatch` runs. To stop then would leave an array that nobody knows of.
    pub(super) submitting: Arc<Mutex<()>>,
}

impl Run {
    /// Records the job in `folder`, which may hold an earlier run of it.
    pub fn begin(machine: Arc<NativeSource>, folder: JobFolder, spec: Spec, options: Options) -> Result<Self> {
        let state = watch::Sender::new(JobState::Queued);
        let run = Self {
            machine,
            folder,
            spec,
            options,
            state,
            unrecorded: Cell::default(),
            notes: RefCell::default(),
            submitting: Arc::default(),
        };
        let begun = run.folder.begin(&run.spec);
        match run.spec.request.slurm {
            Some(_) => begun.context("Slurm tasks need a state folder; set SHARDLENS_STATE_DIR")?,
            None => run.record(|| begun),
        }
        Ok(run)
    }

    pub fn watch(&self) -> watch::Receiver<JobState> {
        self.state.subscribe()
    }

    /// Waits for `turn`, and runs until the report is ready or `stop` says why not.
    pub async fn finish<T>(
        self,
        turn: impl Future<Output = T>,
        stop: impl Future<Output = Stop>,
    ) -> Result<Report, Stop> {
        let work = async {
            let _turn = turn.await;
            self.report(Progress::new("opening", "file", 0));
            self.perform().await.map_err(Stop::Unusable)
        };
        let ending = tokio::select! {
            ending = work => ending,
            stop = stop => Err(stop),
            () = self.beat_until_cancelled() => Err(Stop::Cancelled),
        };
        drop(self.submitting.lock().await);
        if let Ok(report) = &ending {
            self.record(|| self.folder.set_report(report));
        }
        if matches!(ending, Err(Stop::Cancelled))
            && let Err(error) = slurm::cancel(&self.folder).await
        {
            crate::say(format!("{error:#}"));
        }
        self.record(|| self.folder.set_state(final_state(&ending)));
        ending
    }

    async fn perform(&self) -> Result<Report> {
        let mut report = match &self.spec.request.task {
            Task::Verify(request) => Report::Verify(verify::run(self, request).await?),
            Task::Scan(request) => Report::Scan(scan::run(self, request).await?),
            Task::Diff(request) => Report::Diff(compare::diff(self, request).await?),
            Task::CheckMerge(request) => Report::CheckMerge(compare::check_merge(self, request).await?),
        };
        report.add(self.notes.take());
        Ok(report)
    }

    async fn beat_until_cancelled(&self) {
        while !self.folder.is_cancelled() {
            tokio::time::sleep(HEARTBEAT).await;
            self.record(|| self.folder.set_state(self.state.borrow().clone()));
        }
    }

    /// A check goes on without its record; it only cannot be resumed.
    fn record(&self, write: impl FnOnce() -> Result<()>) {
        if let Err(error) = write()
            && !self.unrecorded.replace(true)
        {
            crate::say(format!("{error:#}; the check goes on, but is not recorded and cannot be resumed"));
        }
    }

    pub(super) fn report(&self, progress: Progress) {
        self.state.send_replace(JobState::Running { progress });
    }

    /// What a survey tells its progress to.
    pub(super) fn headers_read(&self) -> impl Fn(&Sighted, usize, usize) {
        |_, done, total| self.report(Progress::of_headers(done, total))
    }

    pub(super) async fn open(&self, input: &Input, placement: &Placement) -> Result<Opened> {
        Ok(Opened::read(&*self.machine, input, placement, self.headers_read()).await?)
    }

    /// The outcome of each of `units`, which were planned from the `headers`. A file that was
    /// replaced since would give rubbish, so its units fail.
    pub(super) async fn complete<U: Unit>(
        &self,
        units: &[U],
        headers: &[&Opened],
    ) -> Result<Vec<Result<U::Output, String>>> {
        let mut outcomes = Outcomes::new(units, self.reusable(units).await);
        match &self.spec.request.slurm {
            Some(choice) => slurm::complete(self, choice, &mut outcomes).await?,
            None => {
                let log = ResultLog::new(self.folder.results(), "");
                let report = |progress| self.report(progress);
                outcomes.work_here(&self.machine, self.options, log, report, |written| self.record(|| written)).await;
            }
        }
        let (mut results, mut changed) = (outcomes.into_results(), HashMap::new());
        for opened in headers.iter().filter(|_| !units.is_empty()) {
            changed.extend(self.machine.changed_files(&opened.survey).await);
        }
        for (unit, result) in units.iter().zip(&mut results) {
            if let Some((at, why)) = unit.places().into_iter().find_map(|at| changed.get_key_value(at)) {
                *result = Err(format!("{}: {why}", at.file_name()));
            }
        }
        if let failed @ 1.. = results.iter().filter(|result| result.is_err()).count() {
            let (failed, kind, id) = (human::count(failed, U::NOUN), self.spec.request.task.kind(), &self.folder.id);
            self.note(
                Code::Unfinished,
                format!("{failed} left undone; `shardlens {kind} --resume {id}` does only those"),
            );
        }
        Ok(results)
    }

    /// The results that this job, or on request any other, has recorded and that still hold.
    async fn reusable<U: Unit>(&self, units: &[U]) -> Vec<Option<U::Output>> {
        let mut folders = vec![self.folder.results()];
        if self.spec.request.reuse {
            folders.extend(JobFolder::history().map(|job| job.results()));
        }
        let mut earlier = results::reusable(&self.machine, units, &folders, "").await;
        earlier.iter_mut().flatten().for_each(U::mark_reused);
        let reused = earlier.iter().flatten().count();
        // A verification tells of this file by file.
        if reused > 0 && self.spec.request.task.kind() != Kind::Verify {
            let reused = human::count(reused, U::NOUN);
            self.note(
                Code::Reused,
                format!("the results of {reused} were reused from an earlier run, as their files are unchanged"),
            );
        }
        earlier
    }

    fn note(&self, code: Code, message: String) {
        self.notes.borrow_mut().push(Finding::note(code, message));
    }
}
