//! One run of a job, from its request to its report.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use shardlens_shared::api::{JobState, Progress, Task};
use shardlens_shared::check::{Opened, Report};
use shardlens_shared::checkpoint::{Input, Placement, Sighted};
use shardlens_shared::source::SourceError;
use tokio::sync::watch;

use super::ledger::{self, Ledger, Record};
use super::{JobFolder, Spec, Unit, compare, scan, slurm, verify};
use crate::source::Machine;
use crate::work::Options;

const TICK: Duration = Duration::from_millis(200);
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
    pub(super) machine: Arc<Machine>,
    pub(super) folder: JobFolder,
    pub(super) spec: Spec,
    pub(super) options: Options,
    state: watch::Sender<JobState>,
    /// Whether the user has been told that the state folder cannot be written.
    unrecorded: Cell<bool>,
    /// Units whose results are from an earlier run.
    reused: Cell<usize>,
}

/// What a job has so far, by unit.
pub(super) struct Tally<'a, U: Unit> {
    pub units: &'a [U],
    pub outcomes: Vec<Option<Result<U::Output, String>>>,
}

impl<U: Unit> Tally<'_, U> {
    /// The positions of the units that have no outcome yet.
    pub fn open(&self) -> Vec<usize> {
        (0..self.units.len()).filter(|&n| self.outcomes[n].is_none()).collect()
    }

    /// Progress at the start of work on the open units.
    pub fn progress(&self) -> Progress {
        let open = self.open();
        let bytes = open.iter().map(|&n| self.units[n].size()).fold(0, u64::saturating_add);
        Progress { done: self.units.len() - open.len(), bytes, ..Progress::new(U::STAGE, U::NOUN, self.units.len()) }
    }
}

impl Run {
    /// Records the job in `folder`, which may hold an earlier run of it.
    pub fn begin(machine: Arc<Machine>, folder: JobFolder, spec: Spec, options: Options) -> Result<Self> {
        let state = watch::Sender::new(JobState::Queued);
        let run = Self { machine, folder, spec, options, state, unrecorded: Cell::new(false), reused: Cell::new(0) };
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
            Task::Verify(request) => return Ok(Report::Verify(verify::run(self, request).await?)),
            Task::Scan(request) => Report::Scan(scan::run(self, request).await?),
            Task::Diff(request) => Report::Diff(compare::diff(self, request).await?),
            Task::CheckMerge(request) => Report::CheckMerge(compare::check_merge(self, request).await?),
        };
        report.note_reuse(self.reused.get());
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

    /// Values are found by way of headers, so a file that is replaced in between gives rubbish.
    pub(super) async fn ensure_unchanged(&self, opened: &Opened) -> Result<()> {
        self.machine
            .changed_file(&opened.survey)
            .await
            .map_or(Ok(()), |at| Err(SourceError::changed().about(at).into()))
    }

    /// The outcome of each of `units`.
    pub(super) async fn complete<U: Unit>(&self, units: &[U]) -> Result<Vec<Result<U::Output, String>>> {
        let mut folders = vec![self.folder.results()];
        if self.spec.request.reuse {
            folders.extend(JobFolder::history().map(|job| job.results()));
        }
        let mut earlier = ledger::reusable(&self.machine, units, &folders, "").await;
        self.reused.set(earlier.iter().flatten().count());
        earlier.iter_mut().flatten().for_each(U::mark_reused);
        let mut tally = Tally { units, outcomes: earlier.into_iter().map(|output| output.map(Ok)).collect() };
        match &self.spec.request.slurm {
            Some(choice) => slurm::complete(self, choice, &mut tally).await?,
            None => {
                let ledger = Ledger::new(self.folder.results(), "");
                let report = |progress| self.report(progress);
                work_here(&self.machine, self.options, &mut tally, ledger, report, |written| self.record(|| written))
                    .await;
            }
        }
        let lost = || Err("the thread that worked on it ended".to_owned());
        Ok(tally.outcomes.into_iter().map(|outcome| outcome.unwrap_or_else(lost)).collect())
    }
}

/// Does the open units on this machine. `recorded` hears how each write to `ledger` went.
pub(super) async fn work_here<U: Unit>(
    machine: &Arc<Machine>,
    options: Options,
    tally: &mut Tally<'_, U>,
    mut ledger: Ledger,
    mut report: impl FnMut(Progress),
    mut recorded: impl FnMut(Result<()>),
) {
    let (open, mut progress, started) = (tally.open(), tally.progress(), Instant::now());
    let units: Vec<U> = open.iter().map(|&n| tally.units[n].clone()).collect();
    let mut working = U::start(machine, &units, options);
    let mut ticks = tokio::time::interval(TICK);
    loop {
        tokio::select! {
            ended = working.next() => {
                let Some((n, outcome)) = ended else { return recorded(ledger.flush()) };
                let record = Record::new(units[n].key(), outcome);
                recorded(ledger.add(&record));
                tally.outcomes[open[n]] = Some(record.outcome);
                progress.done += 1;
            }
            _ = ticks.tick() => {
                recorded(ledger.flush());
                report(Progress { bytes_done: working.bytes_read(), seconds: started.elapsed().as_secs_f64(), ..progress.clone() });
            }
        }
    }
}
