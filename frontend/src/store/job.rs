//! The server's side of a run.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use shardlens_shared::api::{JobInfo, JobState, Progress};
use shardlens_shared::report::Report;
use shardlens_shared::source::{Fault, SourceError};

use super::task::Reporter;
use crate::hooks::PtrRc;
use crate::io::backend::Backend;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Job {
    /// Empty if the browser does the work.
    id: RefCell<String>,
    /// The jobs that this run has followed. Going back to the address of one does not revive it.
    seen: RefCell<Vec<String>>,
    can_resume: Cell<bool>,
}

pub enum Ending {
    Finished(PtrRc<Report>),
    Stopped(SourceError),
}

impl Job {
    pub fn id(&self) -> String {
        self.id.borrow().clone()
    }

    pub fn can_resume(&self) -> bool {
        self.can_resume.get()
    }

    pub fn has_seen(&self, id: &str) -> bool {
        self.seen.borrow().iter().any(|seen| seen == id)
    }

    pub fn adopt(&self, id: &str) {
        self.id.replace(id.to_owned());
        self.seen.borrow_mut().push(id.to_owned());
    }

    pub fn forget(&self) {
        self.id.take();
        self.can_resume.set(false);
    }

    /// Asks after the job until it ends.
    pub async fn follow(&self, backend: &Backend, reporter: &Reporter) -> Result<Ending, SourceError> {
        let (route, mut pause) = (format!("jobs/{}", self.id()), FIRST_PAUSE);
        self.can_resume.set(false);
        loop {
            match backend.get::<JobInfo>(&route).await {
                Ok(JobInfo { state: JobState::Queued, .. }) => {
                    reporter.report(Progress::new("waiting for its turn", "", 0))
                }
                Ok(JobInfo { state: JobState::Running { progress }, .. }) => reporter.report(progress),
                Ok(JobInfo { state: JobState::Stopped { reason }, kind, .. }) => {
                    self.can_resume.set(true);
                    return Ok(Ending::Stopped(SourceError::other(format!("The {kind} job stopped: {reason}"))));
                }
                Ok(JobInfo { report, .. }) => {
                    let report = report.ok_or_else(|| SourceError::other("the job ended without a report"))?;
                    self.can_resume.set(report.is_unfinished());
                    return Ok(Ending::Finished(PtrRc::new(report)));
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

    /// What it had found when it stopped. `None` too if it has been resumed meanwhile.
    pub async fn faults_so_far(&self, backend: &Backend) -> Option<PtrRc<Report>> {
        let report: Option<Report> = backend.get(&format!("jobs/{}/faults", self.id())).await.ok()?;
        report.filter(|_| self.can_resume()).map(PtrRc::new)
    }
}
