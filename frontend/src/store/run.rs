//! A verification, scan or comparison, whether a server's job or done in the browser.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use shardlens_shared::api::{JobInfo, JobState, Progress, Request};
use shardlens_shared::report::Report;
use shardlens_shared::source::{Fault, SourceError};
use shardlens_shared::verdict::Status;
use wasm_bindgen_futures::spawn_local;
use yew::Callback;

use super::task::{Activity, Reporter, Task};
use crate::hooks::PtrRc;
use crate::io::Browser;
use crate::io::backend::Backend;
use crate::io::runner::PageRunner;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The server's side of a run.
#[derive(Default)]
struct Job {
    /// Empty if the browser does the work.
    id: RefCell<String>,
    /// The jobs that this run has followed. Going back to the address of one does not revive it.
    seen: RefCell<Vec<String>>,
    can_resume: Cell<bool>,
}

impl Job {
    fn adopt(&self, id: &str) {
        self.id.replace(id.to_owned());
        self.seen.borrow_mut().push(id.to_owned());
    }

    /// Asks after the job until it ends.
    async fn follow(&self, backend: &Backend, reporter: &Reporter) -> Result<PtrRc<Report>, SourceError> {
        let (route, mut pause) = (format!("jobs/{}", self.id.borrow()), FIRST_PAUSE);
        self.can_resume.set(false);
        loop {
            match backend.get::<JobInfo>(&route).await {
                Ok(JobInfo { state: JobState::Queued, .. }) => {
                    reporter.report(Progress::new("waiting for its turn", "", 0))
                }
                Ok(JobInfo { state: JobState::Running { progress }, .. }) => reporter.report(progress),
                Ok(JobInfo { state: JobState::Stopped { reason }, kind, .. }) => {
                    self.can_resume.set(true);
                    return Err(SourceError::other(format!("The {kind} job stopped: {reason}")));
                }
                Ok(JobInfo { report, .. }) => {
                    let report = report.ok_or_else(|| SourceError::other("the job ended without a report"))?;
                    self.can_resume.set(report.is_unfinished());
                    return Ok(PtrRc::new(report));
                }
                // A tunnel that drops may come back, and the job goes on meanwhile.
                Err(error) if error.fault == Fault::Interrupted => {
                    reporter.report(Progress::new(&error.message, "", 0))
                }
                Err(error) => return Err(error),
            }
            gloo::timers::future::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

pub struct Run {
    task: Rc<Task<PtrRc<Report>>>,
    job: Rc<Job>,
    is_in_browser: Cell<bool>,
}

/// An earlier pass must not stand for a run that may yet be cancelled. An earlier fault stays known.
fn withdraw_pass(task: &Task<PtrRc<Report>>) {
    task.set_result(task.result().filter(|report| report.status() != Status::Passed));
}

impl Run {
    pub(super) fn new(changed: Callback<()>) -> Self {
        Self { task: Task::new(changed).into(), job: Rc::default(), is_in_browser: Cell::new(false) }
    }

    pub fn activity(&self) -> Activity {
        self.task.activity()
    }

    pub fn is_idle(&self) -> bool {
        self.task.is_idle()
    }

    pub fn is_running(&self) -> bool {
        self.task.is_running()
    }

    pub fn report(&self) -> Option<PtrRc<Report>> {
        self.task.result()
    }

    /// Empty if it has no job on the server.
    pub fn job_id(&self) -> String {
        self.job.id.borrow().clone()
    }

    pub fn is_in_browser(&self) -> bool {
        self.is_in_browser.get()
    }

    pub fn can_resume(&self) -> bool {
        self.job.can_resume.get() && !self.is_running()
    }

    pub fn start_in_browser(
        &self,
        browser: PtrRc<Browser>,
        check: impl AsyncFnOnce(&PageRunner) -> Result<Report, SourceError> + 'static,
    ) {
        self.is_in_browser.set(true);
        self.job.id.take();
        self.job.can_resume.set(false);
        withdraw_pass(&self.task);
        self.task.start("reading headers", async move |reporter| {
            let runner = PageRunner { browser: &browser, on_progress: &|progress| reporter.report(progress) };
            check(&runner).await.map(PtrRc::new)
        });
    }

    pub fn start_on_server(&self, backend: Backend, request: Request) {
        let (job, task) = (self.job.clone(), Rc::downgrade(&self.task));
        self.is_in_browser.set(false);
        self.task.start("starting", async move |reporter| {
            job.adopt(&backend.post::<JobInfo>("jobs", &request).await?.id);
            task.upgrade().inspect(|task| withdraw_pass(task));
            job.follow(&backend, &reporter).await
        });
    }

    /// Follows the job that an address names, unless it has done so before.
    pub(super) fn adopt(&self, backend: &Backend, id: &str) {
        if JobInfo::is_id(id) && !self.job.seen.borrow().iter().any(|seen| seen == id) {
            let (job, backend) = (self.job.clone(), backend.clone());
            job.adopt(id);
            self.is_in_browser.set(false);
            self.task.set_result(None);
            self.task.start("opening the job", async move |reporter| job.follow(&backend, &reporter).await);
        }
    }

    pub fn resume(&self, backend: Backend) {
        let (job, route) = (self.job.clone(), format!("jobs/{}/resume", self.job_id()));
        self.task.start("resuming", async move |reporter| {
            backend.post::<JobInfo>(&route, &()).await?;
            job.follow(&backend, &reporter).await
        });
    }

    pub fn cancel(&self, backend: Option<Backend>) {
        let id = self.job_id();
        match backend.filter(|_| !id.is_empty()) {
            // The job is still followed, so its state tells whether this worked.
            Some(backend) => {
                spawn_local(async move { _ = backend.post::<JobInfo>(&format!("jobs/{id}/cancel"), &()).await })
            }
            None => self.task.cancel(),
        }
    }
}
