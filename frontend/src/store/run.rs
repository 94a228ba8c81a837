//! A check of any kind, whether a server's job or done in the browser, and whether its report still holds.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use shardlens_shared::api::{JobInfo, Request};
use shardlens_shared::report::Report;
use shardlens_shared::source::SourceError;
use shardlens_shared::verdict::Status;
use shardlens_shared::watch::Sightings;
use wasm_bindgen_futures::spawn_local;
use yew::Callback;

use super::in_browser::{self, Controls};
use super::job::{Ending, Job};
use super::task::{Activity, Reporter, Task};
use crate::env::Env;
use crate::hooks::PtrRc;
use crate::io::Browser;
use crate::io::backend::Backend;

/// Who knows which files a report is about.
#[derive(Clone)]
enum Witness {
    Job(Backend, String),
    Browser(PtrRc<Browser>, PtrRc<Sightings>),
}

impl Witness {
    async fn changed_files(&self) -> Vec<String> {
        match self {
            Self::Job(backend, id) => backend.get(&format!("jobs/{id}/changes")).await.unwrap_or_default(),
            Self::Browser(browser, sightings) => sightings.changed_names(&**browser).await,
        }
    }
}

#[derive(Clone)]
struct Outcome {
    report: PtrRc<Report>,
    witness: Witness,
    /// The files that have changed since. With any, the report is out of date.
    changed_files: Vec<String>,
}

impl Outcome {
    fn is_known_failure(&self) -> bool {
        self.changed_files.is_empty() && self.report.status() == Status::Failed
    }
}

pub struct Run {
    task: Rc<Task<Outcome>>,
    job: Rc<Job>,
    /// `None` unless the browser does the work.
    controls: RefCell<Option<Rc<Controls>>>,
    was_asked_for: Cell<bool>,
}

/// An earlier pass must not stand for a run that may yet be cancelled. An earlier fault stays known.
fn withdraw_pass(task: &Task<Outcome>) {
    task.set_result(task.result().filter(|outcome| outcome.report.status() != Status::Passed));
}

/// Keeps what a run that was stopped had found, unless a whole run's failure is known.
fn keep_faults(task: &Task<Outcome>, outcome: Outcome) {
    if outcome.is_known_failure() && !task.result().is_some_and(|earlier| earlier.is_known_failure()) {
        task.set_result(Some(outcome));
    }
}

impl Run {
    pub(super) fn new(changed: Callback<()>) -> Self {
        let task = Task::new(changed).into();
        Self { task, job: Rc::default(), controls: RefCell::default(), was_asked_for: Cell::new(false) }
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

    /// Work that the page began by itself gives way to what its user asks for.
    pub fn is_running_as_asked(&self) -> bool {
        self.is_running() && self.was_asked_for.get()
    }

    /// `None` too if it is out of date.
    pub fn report(&self) -> Option<PtrRc<Report>> {
        self.task.result().filter(|outcome| outcome.changed_files.is_empty()).map(|outcome| outcome.report)
    }

    /// The report that is out of date, and the files that have changed.
    pub fn outdated(&self) -> Option<(PtrRc<Report>, Vec<String>)> {
        let outcome = self.task.result().filter(|outcome| !outcome.changed_files.is_empty())?;
        Some((outcome.report, outcome.changed_files))
    }

    /// Looks at the files of its report again, and tells whether that has just turned out to be out of date.
    pub async fn look_for_changes(&self) -> bool {
        let Some(outcome) = self.task.result() else { return false };
        let changed_files = outcome.witness.changed_files().await;
        let is_still_latest = self.task.result().is_some_and(|latest| latest.report == outcome.report);
        let has_news = is_still_latest && changed_files != outcome.changed_files;
        if has_news {
            self.task.set_result(Some(Outcome { changed_files, ..outcome }));
        }
        has_news
    }

    /// The job that a reload is to open, or an empty text. A known failure goes before a job that has no result yet.
    pub fn job_id(&self) -> String {
        match self.task.result().filter(Outcome::is_known_failure) {
            Some(Outcome { witness: Witness::Job(_, id), .. }) => id,
            _ => self.job.id(),
        }
    }

    pub fn can_resume(&self) -> bool {
        self.job.can_resume() && !self.is_running()
    }

    /// The bytes that it waits for leave to download.
    pub fn wanted_download(&self) -> Option<u64> {
        self.controls.borrow().as_ref()?.wanted_download().filter(|_| self.is_running())
    }

    pub fn allow_download(&self) {
        self.controls.borrow().iter().for_each(|controls| controls.allow_download());
    }

    /// On the server if that can reach all its files, and else in the browser.
    pub fn start(&self, env: &Env, mut request: Request) {
        match env.backend_for(request.task.places()) {
            Some(backend) => self.start_on_server(backend, request),
            None => self.start_unasked(env.browser.clone(), Ok(request.task)),
        }
        self.was_asked_for.set(true);
    }

    /// In the browser, since nobody has asked the server for a job.
    pub(super) fn start_unasked(
        &self,
        browser: PtrRc<Browser>,
        check: Result<shardlens_shared::api::Task, SourceError>,
    ) {
        let (controls, orders) = Controls::new();
        self.controls.replace(Some(controls.clone()));
        self.was_asked_for.set(false);
        self.job.forget();
        withdraw_pass(&self.task);
        let task = Rc::downgrade(&self.task);
        self.task.start("starting", async move |reporter| {
            let (report, sightings) = in_browser::check(&browser, &check?, &controls, orders, &reporter).await?;
            let witness = Witness::Browser(browser, PtrRc::new(sightings));
            let outcome = Outcome { report: PtrRc::new(report), witness, changed_files: Vec::new() };
            if !controls.was_stopped() {
                return Ok(outcome);
            }
            task.upgrade().inspect(|task| keep_faults(task, outcome));
            Err(SourceError::cancelled())
        });
    }

    fn start_on_server(&self, backend: Backend, request: Request) {
        let (job, task) = (self.job.clone(), Rc::downgrade(&self.task));
        self.follow("starting", backend, async move |backend| {
            job.adopt(&backend.post::<JobInfo>("jobs", &request).await?.id);
            task.upgrade().inspect(|task| withdraw_pass(task));
            Ok(())
        });
    }

    /// Follows the job that an address names, unless it has done so before.
    pub(super) fn adopt(&self, backend: &Backend, id: &str) {
        if JobInfo::is_id(id) && !self.job.has_seen(id) {
            self.job.adopt(id);
            self.task.set_result(None);
            self.was_asked_for.set(true);
            self.follow("opening the job", backend.clone(), async |_| Ok(()));
        }
    }

    pub fn resume(&self, backend: Backend) {
        let route = format!("jobs/{}/resume", self.job.id());
        self.follow("resuming", backend, async move |backend| backend.post::<JobInfo>(&route, &()).await.map(drop));
    }

    /// Does `begin`, and then follows its job to the end.
    fn follow(
        &self,
        stage: &str,
        backend: Backend,
        begin: impl AsyncFnOnce(&Backend) -> Result<(), SourceError> + 'static,
    ) {
        let (job, task) = (self.job.clone(), Rc::downgrade(&self.task));
        self.controls.take();
        self.task.start(stage, async move |reporter: Reporter| {
            begin(&backend).await?;
            let witness = Witness::Job(backend.clone(), job.id());
            match job.follow(&backend, &reporter).await? {
                Ending::Finished(report) => {
                    Ok(Outcome { report, changed_files: witness.changed_files().await, witness })
                }
                Ending::Stopped(error) => {
                    // This reads the headers again, which the word that it has stopped need not wait for.
                    spawn_local(async move {
                        if let Some((report, task)) = job.faults_so_far(&backend).await.zip(task.upgrade()) {
                            keep_faults(&task, Outcome { report, witness, changed_files: Vec::new() });
                        }
                    });
                    Err(error)
                }
            }
        });
    }

    pub fn cancel(&self, backend: Option<Backend>) {
        let (controls, id) = (self.controls.borrow().clone(), self.job.id());
        match (controls, backend) {
            (Some(controls), _) => controls.stop(),
            // The job is still followed, so its state tells whether this worked.
            (None, Some(backend)) if !id.is_empty() => {
                spawn_local(async move { _ = backend.post::<JobInfo>(&format!("jobs/{id}/cancel"), &()).await })
            }
            (None, _) => self.task.cancel(),
        }
    }
}
