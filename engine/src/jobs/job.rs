//! Starting and finding jobs, and the handle by which one is followed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use shardlens_shared::api::{JobInfo, JobState, Request};
use shardlens_shared::check;
use shardlens_shared::report::Report;
use shardlens_shared::verdict::Status;
use tokio::sync::Semaphore;

use super::folder::{JobFolder, Spec};
use super::recorded::Recorded;
use super::run::{Control, Run, final_state};
use super::slurm;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::source::{FileIdentity, NativeSource};
use crate::{runtime, system};

/// While the state folder cannot be written, this many ended jobs are kept in memory instead.
const UNRECORDED_JOBS: usize = 16;

/// How often the folder of another process's job is read while waiting for it.
const POLL: Duration = Duration::from_millis(250);

/// The jobs of one engine, and those that it finds in the state folder.
pub struct Jobs {
    source: Arc<NativeSource>,
    config: Arc<Config>,
    /// Tells this engine from all others that share the state folder.
    id: String,
    /// A job holds the one permit while it works on this machine.
    turn: Semaphore,
    /// The jobs that it started, by id, until the state folder tells how each one ended.
    own: Mutex<BTreeMap<String, Record>>,
}

/// What is known of a job.
#[derive(Clone)]
struct Record {
    folder: JobFolder,
    spec: Arc<Spec>,
    /// `None` unless this engine runs it, or ran it.
    control: Option<Arc<Control>>,
}

impl Record {
    fn state(&self) -> JobState {
        self.control.as_ref().map_or_else(|| self.folder.state(), |control| control.state())
    }
}

impl Jobs {
    pub fn new(source: Arc<NativeSource>, config: Arc<Config>) -> Self {
        Self { source, config, id: system::random_hex::<8>(), turn: Semaphore::new(1), own: Mutex::default() }
    }

    fn own(&self) -> MutexGuard<'_, BTreeMap<String, Record>> {
        self.own.lock().expect("no holder panics")
    }

    fn handle(self: &Arc<Self>, record: Record) -> Job {
        Job { jobs: self.clone(), record }
    }

    pub fn start(self: &Arc<Self>, mut request: Request) -> Result<Job> {
        // The job may be resumed from another working folder.
        request.task.places().into_iter().for_each(system::make_absolute);
        self.launch(JobFolder::new(&self.config.state_dir), system::now(), request)
    }

    /// Runs the job in `folder`, which may hold an earlier run of it.
    fn launch(self: &Arc<Self>, folder: JobFolder, created_at: String, request: Request) -> Result<Job> {
        // Held to the end, so that two callers cannot resume the same job.
        let mut own = self.own();
        let is_active_here = own.get(&folder.id).is_some_and(|record| record.state().is_active());
        if is_active_here || folder.state().is_active() {
            return Err(Error::JobActive(folder.id));
        }
        let spec = Arc::new(Spec { created_at, request, made_by: self.id.clone() });
        let run = Run::begin(self.source.clone(), self.config.clone(), folder.clone(), spec.clone())?;
        let control = run.control.clone();
        let record = Record { folder, spec, control: Some(control.clone()) };

        let (jobs, folder) = (self.clone(), record.folder.clone());
        system::detach(move || {
            let ending = run.finish(&jobs.turn);
            let is_recorded = folder.state() == final_state(&ending) && (ending.is_err() || folder.has_report());
            // Under the lock, so that a resume cannot come between ending the job and forgetting it.
            let mut own = jobs.own();
            control.end(ending);
            forget_ended(&mut own, &folder.id, is_recorded);
        })?;
        own.insert(record.folder.id.clone(), record.clone());
        Ok(self.handle(record))
    }

    pub fn find(self: &Arc<Self>, id: &str) -> Result<Option<Job>> {
        let own = self.own().get(id).cloned();
        let record = match (own, JobFolder::find(&self.config.state_dir, id)) {
            (Some(own), _) => Some(own),
            (None, Some(folder)) => self.read_if_permitted(folder)?,
            (None, None) => None,
        };
        Ok(record.map(|record| self.handle(record)))
    }

    /// Newest first.
    pub fn history(self: &Arc<Self>) -> Vec<Job> {
        let folders = JobFolder::history(&self.config.state_dir);
        let recorded = folders.filter_map(|folder| self.read_if_permitted(folder).ok().flatten());
        let mut by_id: BTreeMap<String, Record> = recorded.map(|record| (record.folder.id.clone(), record)).collect();
        by_id.extend(self.own().clone());
        by_id.into_values().rev().map(|record| self.handle(record)).collect()
    }

    /// Deletes the jobs that ended longer than `age` ago, and tells their ids.
    pub fn prune(&self, age: Duration) -> Result<Vec<String>> {
        let mut pruned = Vec::new();
        for folder in JobFolder::all(&self.config.state_dir).filter(JobFolder::is_job) {
            let is_old = folder.last_change().and_then(|at| at.elapsed().ok()).is_some_and(|silence| silence >= age);
            // The tasks of an array may still be writing results, with nobody following them.
            if is_old && !folder.state().is_active() && !slurm::is_at_work(&folder) {
                folder.remove()?;
                pruned.push(folder.id);
            }
        }
        Ok(pruned)
    }

    pub fn active(self: &Arc<Self>) -> Vec<Job> {
        let own = self.own();
        own.values().filter(|record| record.state().is_active()).map(|record| self.handle(record.clone())).collect()
    }

    /// Servers and commands share the state folder, and a server must not show results about files
    /// that it may not read.
    fn read_if_permitted(&self, folder: JobFolder) -> Result<Option<Record>> {
        let mut spec = folder.spec()?;
        let is_ours = spec.made_by == self.id;
        let is_permitted = is_ours || spec.request.task.places().iter().all(|at| self.source.permits(at));
        Ok(is_permitted.then(|| Record { folder, spec: Arc::new(spec), control: None }))
    }
}

/// Forgets the job `id` if the state folder tells how it ended, and the oldest others beyond the limit.
fn forget_ended(own: &mut BTreeMap<String, Record>, id: &str, is_recorded: bool) {
    if is_recorded {
        own.remove(id);
    }
    let ended = own.values().filter(|record| !record.state().is_active());
    let oldest: Vec<String> = ended.rev().skip(UNRECORDED_JOBS).map(|record| record.folder.id.clone()).collect();
    for id in oldest {
        own.remove(&id);
    }
}

/// A job that waits, runs or has ended, here or in another process. Dropping this does not stop it.
#[derive(Clone)]
pub struct Job {
    jobs: Arc<Jobs>,
    record: Record,
}

impl Job {
    /// The name by which [`Engine::job`](crate::Engine::job) finds it again.
    pub fn id(&self) -> &str {
        &self.record.folder.id
    }

    /// What was asked.
    pub fn request(&self) -> &Request {
        &self.record.spec.request
    }

    /// How far it has come, or how it ended.
    pub fn state(&self) -> JobState {
        self.record.state()
    }

    /// The job as a history lists it, without its task and report.
    pub fn info(&self) -> JobInfo {
        let Spec { created_at, request, .. } = &*self.record.spec;
        let mut info = JobInfo::new(self.id().to_owned(), &request.task, created_at.clone(), self.state());
        info.strict = request.strict;
        info
    }

    /// `None` unless it has finished.
    pub fn report(&self) -> Result<Option<Report>> {
        let Record { folder, control, .. } = &self.record;
        match control {
            Some(control) => Ok(control.ending().and_then(Result::ok)),
            None => folder.has_report().then(|| folder.report()).transpose(),
        }
    }

    /// The names of the files that have changed since its report was made, as far as that is known.
    pub fn changed_files(&self) -> Vec<String> {
        let sightings = self.record.folder.sightings().unwrap_or_default();
        runtime::block_on(sightings.changed_names(&*self.jobs.source))
    }

    /// For a job that was stopped: the report on the work that it had done, if that shows a fault already.
    pub fn faults_so_far(&self) -> Option<Report> {
        let recorded = Recorded { source: &self.jobs.source, folder: &self.record.folder };
        let report = runtime::block_on(check::run(&self.request().task, &recorded)).ok()?;
        (report.status() == Status::Failed).then_some(report)
    }

    /// Changes whenever its recorded report does. `None` if it has none on disk.
    pub fn report_version(&self) -> Option<String> {
        Some(FileIdentity::of(&self.record.folder.report_path()?.metadata().ok()?).to_string())
    }

    /// Blocks until it ends.
    pub fn wait(&self) -> Result<Report> {
        runtime::block_on(self.ended())
    }

    /// Blocks until it ends, or gives `None` after `timeout`.
    pub fn wait_for(&self, timeout: Duration) -> Option<Result<Report>> {
        runtime::block_on(async { tokio::time::timeout(timeout, self.ended()).await.ok() })
    }

    async fn ended(&self) -> Result<Report> {
        let Record { folder, control, .. } = &self.record;
        if let Some(control) = control {
            return control.ended().await;
        }
        loop {
            match folder.state() {
                JobState::Finished { .. } => return folder.report(),
                JobState::Stopped { reason } if reason == Error::Cancelled.to_string() => return Err(Error::Cancelled),
                JobState::Stopped { reason } => return Err(Error::Stopped(reason)),
                JobState::Queued | JobState::Running { .. } => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// Stops it and its Slurm tasks, wherever it runs. What it has finished stays recorded.
    /// Tells whether there was anything to stop.
    pub fn cancel(&self) -> Result<bool> {
        let Record { folder, control, .. } = &self.record;
        if let Some(control) = control.as_ref().filter(|control| control.state().is_active()) {
            control.stop(Error::Cancelled);
            return Ok(true);
        }
        if folder.state().is_active() {
            folder.ask_to_cancel()?;
        } else if self.slurm_array().is_some() {
            // Its tasks go on with nobody following them.
            folder.set_state(final_state(&Err(Error::Cancelled)))?;
        } else {
            return Ok(false);
        }
        runtime::block_on(slurm::cancel(folder)).map(|()| true)
    }

    /// Stops this engine's work on it, but lets its Slurm tasks go on.
    pub fn interrupt(&self) {
        if let Some(control) = &self.record.control {
            control.stop(Error::Interrupted);
        }
    }

    /// Runs it again, and does only what is left undone. `request` is its own, with any changes to
    /// how it is to run.
    pub fn resume(&self, request: Request) -> Result<Self> {
        let Record { folder, spec, .. } = &self.record;
        if request.task != spec.request.task {
            return Err(Error::Config(format!("job {} cannot be resumed as another check", folder.id)));
        }
        self.jobs.launch(folder.clone(), spec.created_at.clone(), request)
    }

    /// The id of its Slurm job array, if that may still be in the queue.
    pub fn slurm_array(&self) -> Option<String> {
        slurm::array_of(&self.record.folder)
    }

    /// Takes it out of the history if it has ended with nothing done, as after a mistyped path.
    pub fn discard_if_empty(&self) {
        if !self.state().is_active() {
            self.record.folder.remove_if_empty();
        }
    }
}
