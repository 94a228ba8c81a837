//! One run of a job, from its request to its report.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use shardlens_shared::api::{JobState, Progress, Request};
use shardlens_shared::check::{self, HashUnit};
use shardlens_shared::human;
use shardlens_shared::report::Report;
use shardlens_shared::source::{Location, Source, SourceError};
use shardlens_shared::verdict::{Code, Finding};
use shardlens_shared::watch::{CHANGED, WatchedSource};
use shardlens_shared::work::{ChangedFiles, Results, Runner, Unit};
use tokio::sync::{Mutex, Semaphore, SetOnce, watch};

use super::folder::{JobFolder, Spec};
use super::outcomes::Outcomes;
use super::results::{self, ResultLog, key_of};
use super::{slurm, start};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::source::NativeSource;
use crate::values::Gpu;
use crate::{platform, runtime, system};

const HEARTBEAT: Duration = Duration::from_secs(1);

/// How long an interrupted run is waited for.
const PATIENCE: Duration = Duration::from_millis(500);

/// What a run shares with those who follow it from other threads.
pub struct Control {
    state: watch::Sender<JobState>,
    /// Why it is to stop early.
    stop: SetOnce<Error>,
    ending: SetOnce<Result<Report>>,
    /// When someone who waits first saw it interrupted.
    interrupted_at: OnceLock<Instant>,
    /// Held while `sbatch` runs. To stop then would leave an array that nobody knows of.
    pub submitting: Arc<Mutex<()>>,
}

impl Control {
    fn new() -> Self {
        Self {
            state: watch::Sender::new(JobState::Queued),
            stop: SetOnce::new(),
            ending: SetOnce::new(),
            submitting: Arc::default(),
            interrupted_at: OnceLock::new(),
        }
    }

    pub fn state(&self) -> JobState {
        self.ending.get().map_or_else(|| self.state.borrow().clone(), final_state)
    }

    /// Only the first reason counts.
    pub fn stop(&self, reason: Error) {
        _ = self.stop.set(reason);
    }

    pub fn end(&self, ending: Result<Report>) {
        _ = self.ending.set(ending);
    }

    pub fn ending(&self) -> Option<Result<Report>> {
        self.ending.get().cloned()
    }

    pub async fn ended(&self) -> Result<Report> {
        tokio::select! {
            biased;
            ending = self.ending.wait() => ending.clone(),
            () = self.ignores_interrupt() => Err(Error::Interrupted),
        }
    }

    /// A run notices that it is to stop only between its steps, and to plan a large check is one step.
    /// Its results are recorded as they come, so nobody need wait for that.
    async fn ignores_interrupt(&self) {
        if *self.stop.wait().await != Error::Interrupted {
            return std::future::pending().await;
        }
        drop(self.submitting.lock().await);
        tokio::time::sleep_until((*self.interrupted_at.get_or_init(Instant::now) + PATIENCE).into()).await;
    }
}

pub fn final_state(ending: &Result<Report>) -> JobState {
    match ending {
        Ok(report) => JobState::Finished { status: report.status() },
        Err(error) => JobState::Stopped { reason: error.to_string() },
    }
}

pub struct Run {
    /// Checks read through this, so that every file they open is looked at again at the end.
    pub files: WatchedSource<Arc<NativeSource>>,
    source: Arc<NativeSource>,
    pub config: Arc<Config>,
    pub folder: JobFolder,
    pub control: Arc<Control>,
    spec: Arc<Spec>,
    /// Whether the user has been told that the state folder cannot be written.
    has_warned: Cell<bool>,
    /// What the report is to say of the run itself.
    findings: RefCell<Vec<Finding>>,
}

impl Run {
    /// Records the job in `folder`, which may hold an earlier run of it.
    pub fn begin(source: Arc<NativeSource>, config: Arc<Config>, folder: JobFolder, spec: Arc<Spec>) -> Result<Self> {
        let run = Self {
            files: WatchedSource::new(source.clone(), Some(JobFolder::parent(&config.state_dir).display().to_string())),
            source,
            config,
            folder,
            control: Arc::new(Control::new()),
            spec,
            has_warned: Cell::default(),
            findings: RefCell::default(),
        };
        match run.folder.begin(&run.spec) {
            Err(error) if run.request().slurm.is_some() => {
                return Err(Error::Slurm(format!("Slurm tasks need a state folder; set SHARDLENS_STATE_DIR: {error}")));
            }
            written => run.warn_if_unrecorded(written),
        }
        Ok(run)
    }

    pub fn request(&self) -> &Request {
        &self.spec.request
    }

    /// Blocks until the job ends, and records how. Work on this machine waits for a permit of `turn`.
    pub fn finish(self, turn: &Semaphore) -> Result<Report> {
        // Even a fault of our own must end the job, or those who wait for it would wait for ever.
        let ending = catch_unwind(AssertUnwindSafe(|| runtime::block_on(self.run_until_stopped(turn))))
            .unwrap_or_else(|_| Err(Error::Internal("an internal fault; see the log".to_owned())));
        if let Ok(report) = &ending {
            self.warn_if_unrecorded(self.folder.set_sightings(&self.files.sightings()));
            self.warn_if_unrecorded(self.folder.set_report(report));
        }
        self.warn_if_unrecorded(self.folder.set_state(final_state(&ending)));
        ending
    }

    async fn run_until_stopped(&self, turn: &Semaphore) -> Result<Report> {
        let work = async {
            let _permit = if self.request().slurm.is_none() { turn.acquire().await.ok() } else { None };
            self.set_progress(Progress::new("opening", "file", 0));
            self.check().await
        };
        let ending = tokio::select! {
            ending = work => ending,
            reason = self.control.stop.wait() => Err(reason.clone()),
            () = self.beat_until_cancelled() => Err(Error::Cancelled),
        };
        // Waits for an `sbatch` that is under way, so that its array is known and can be cancelled.
        drop(self.control.submitting.lock().await);
        if matches!(ending, Err(Error::Cancelled))
            && let Err(error) = slurm::cancel(&self.folder).await
        {
            tracing::warn!("{error}");
        }
        ending
    }

    async fn check(&self) -> Result<Report> {
        let mut report = check::run(&self.request().task, self).await?;
        slurm::forget_arrays(&self.folder);
        report.verdict.add(self.findings.take());
        if self.request().strict {
            report.verdict.strict();
        }
        Ok(report)
    }

    /// Shows other processes that the job is alive, until one of them cancels it.
    async fn beat_until_cancelled(&self) {
        while !self.folder.is_cancelled() {
            tokio::time::sleep(HEARTBEAT).await;
            self.warn_if_unrecorded(self.folder.set_state(self.control.state()));
        }
    }

    /// A check goes on without its record; it only cannot be resumed.
    fn warn_if_unrecorded(&self, written: Result<()>) {
        if let Err(error) = written
            && !self.has_warned.replace(true)
        {
            tracing::warn!("{error}; the check goes on, but is not recorded and cannot be resumed");
        }
    }

    /// Does `units`, here or under Slurm.
    async fn compute<'a, U: Unit>(&self, units: &'a [U]) -> Result<Outcomes<'a, U>> {
        self.files.watch(units.iter().flat_map(U::files)).await;
        let mut outcomes = Outcomes::new(units, self.reusable(units).await);
        match &self.request().slurm {
            Some(choice) => slurm::complete(self, choice, &mut outcomes).await?,
            None => {
                // One clear refusal is better than the same one for every tensor.
                if start::needs_gpu::<U>(&self.config) {
                    Gpu::shared()?;
                }
                let log = ResultLog::new(self.folder.results(), "");
                let on_progress = |progress| self.set_progress(progress);
                let on_write = |written| self.warn_if_unrecorded(written);
                outcomes.work_here(&self.source, &self.config, log, on_progress, on_write).await;
            }
        }
        Ok(outcomes)
    }

    /// The result of each unit, less those that are not about the files as they are now.
    fn confirm<U: Unit>(&self, outcomes: Outcomes<U>, changed: &ChangedFiles) -> Results<U> {
        let results = outcomes.into_results(|unit, result, version| {
            let files = unit.files();
            match files.iter().find_map(|&at| changed.get_key_value(at)) {
                Some((at, reason)) if result.is_ok() => Err(format!("{}: {reason}", at.file_name())),
                // A link or folder was swapped for another while the unit read through it, and then put back.
                _ if self.files.contradicts(&files, version) => Err(CHANGED.to_owned()),
                _ => result,
            }
        });
        let undone = results.iter().filter(|result| result.is_err()).count();
        if undone > 0 {
            let (undone, kind, id) = (human::count(undone, U::NOUN), self.request().task.kind(), &self.folder.id);
            let advice = format!("{undone} left undone; `shardlens {kind} --resume {id}` does only those");
            self.note(Code::Unfinished, advice);
        }
        results
    }

    /// The results that this job, or on request any other, has recorded and that still hold.
    async fn reusable<U: Unit>(&self, units: &[U]) -> Vec<Option<U::Output>> {
        let files: HashSet<&Location> = units.iter().flat_map(U::files).collect();
        let sources: HashSet<String> = files.iter().map(key_of).collect();
        let others = self.request().reuse.then(|| JobFolder::history(&self.config.state_dir)).into_iter().flatten();
        let others = others.filter(|job| job.id != self.folder.id && job.has_any_source(U::KIND, &sources));
        let folders = [self.folder.results()].into_iter().chain(others.map(|job| job.results()));
        let mut earlier = results::reusable(&self.source, units, folders, "").await;
        self.warn_if_unrecorded(self.folder.set_sources(U::KIND, &sources));
        earlier.iter_mut().flatten().for_each(U::mark_reused);
        let reused = earlier.iter().flatten().count();
        // A verification tells of its digests file by file.
        if reused > 0 && U::KIND != HashUnit::KIND {
            let reused = human::count(reused, U::NOUN);
            self.note(
                Code::Reused,
                format!("the results of {reused} were reused from an earlier run, as their files are unchanged"),
            );
        }
        earlier
    }

    fn note(&self, code: Code, message: String) {
        self.findings.borrow_mut().push(Finding::note(code, message));
    }
}

impl Runner for Run {
    fn source(&self) -> &dyn Source {
        &self.files
    }

    fn now(&self) -> String {
        system::now()
    }

    fn set_progress(&self, progress: Progress) {
        self.control.state.send_replace(JobState::Running { progress });
    }

    async fn complete<U: Unit>(&self, units: &[U]) -> Result<Results<U>, SourceError> {
        if units.is_empty() {
            return Ok(Vec::new());
        }
        self.release_memory();
        let outcomes = self.compute(units).await?;
        Ok(self.confirm(outcomes, &self.changed_files().await))
    }

    fn release_memory(&self) {
        platform::release_freed_memory();
    }

    async fn changed_files(&self) -> ChangedFiles {
        self.files.changed_files().await
    }
}
