//! Running a job in the foreground: what every long check has in common.

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use shardlens_shared::api::{JobState, Request, SlurmChoice, Task};
use shardlens_shared::check::Report;
use shardlens_shared::finding::Status;
use shardlens_shared::link::Shared;
use shardlens_shared::source::Location;
use shardlens_shared::view::View;
use url::Url;

use super::Output;
use super::progress::Meter;
use crate::hash::Options;
use crate::jobs::{JobFolder, Run, Spec, Stop, slurm};
use crate::source::{Access, Machine};

#[derive(clap::Args)]
pub struct JobOptions {
    /// Do only what the latest such job left undone. A job's id may stand in for the sources
    #[arg(long)]
    resume: bool,
    /// Take results from any earlier job for files whose size, times and inode are unchanged
    #[arg(long)]
    reuse: bool,
    #[command(flatten)]
    engine: Options,
    /// Also print a self-contained link to the result, for the viewer at this address
    #[arg(long, value_name = "URL", env = "SHARDLENS_VIEWER_URL")]
    viewer_url: Option<Url>,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Slurm")]
struct Cluster {
    /// Split the work by bytes into a Slurm job array, and follow it
    #[arg(long)]
    slurm: bool,
    /// The partition to submit to
    #[arg(long, requires = "slurm", value_name = "NAME")]
    partition: Option<String>,
    /// The account to charge
    #[arg(long, requires = "slurm", value_name = "NAME")]
    account: Option<String>,
    /// The time limit of each task, as sbatch writes it
    #[arg(long, requires = "slurm")]
    time: Option<String>,
    /// Tasks in the array [default: one for every 8 GB, up to 64]
    #[arg(long, requires = "slurm", value_name = "N")]
    tasks: Option<usize>,
    /// Any other option for sbatch, such as --sbatch=--qos=low; may be repeated
    #[arg(long, requires = "slurm", value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    report: &'a Report,
    job: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<String>,
}

impl JobOptions {
    /// The earlier job that `--resume` names in place of a source.
    fn named_job(&self, source: &Location) -> Option<JobFolder> {
        JobFolder::find(&source.to_string()).filter(|_| self.resume)
    }

    /// The job to run, and whether it is new.
    fn choose(&self, source: &Location, task: impl FnOnce() -> Result<Task>) -> Result<(JobFolder, Spec, bool)> {
        let Cluster { slurm, partition, account, time, tasks, sbatch } = &self.cluster;
        let choice =
            SlurmChoice { partition: partition.clone(), account: account.clone(), time: time.clone(), tasks: *tasks };
        let spec_of =
            |task| Spec::new(Request { task, reuse: self.reuse, slurm: slurm.then_some(choice) }, sbatch.clone());
        if let Some(folder) = self.named_job(source) {
            let earlier = folder.spec()?;
            let spec = if *slurm { spec_of(earlier.request.task) } else { earlier };
            return Ok((folder, spec, false));
        }
        let spec = spec_of(task()?);
        let is_same = |job: &JobFolder| job.spec().is_ok_and(|earlier| earlier.request.task == spec.request.task);
        match self.resume.then(|| JobFolder::history().find(is_same)) {
            Some(Some(folder)) => return Ok((folder, spec, false)),
            Some(None) => crate::say("there is no such job to resume, so a new one starts"),
            None => {}
        }
        Ok((JobFolder::new(), spec, true))
    }

    /// Runs `task`, or resumes the job that `source` names, and prints the result.
    pub async fn run(self, out: &mut Output, source: &Location, task: impl FnOnce() -> Result<Task>) -> Result<Status> {
        let (folder, spec, is_new) = self.choose(source, task)?;
        let id = &folder.id;
        ensure!(is_new || !folder.state().is_active(), "job {id} is still running; `shardlens cancel {id}` stops it");
        let (machine, request) = (Machine::new(Access::Everything)?, spec.request.clone());
        let run = Run::begin(machine.clone(), folder.clone(), spec, self.engine)?;
        let resume = format!("`shardlens {} --resume {id}`", request.kind());
        let report = match (watch(run).await, slurm::array_of(&folder)) {
            (Ok(report), _) => report,
            (Err(stop), Some(array)) => {
                bail!(
                    "{stop}; Slurm job {array} goes on. Follow it with {resume}, or stop it with `shardlens cancel {id}`"
                )
            }
            (Err(Stop::Unusable(error)), None) => {
                if is_new {
                    folder.discard();
                }
                return Err(error);
            }
            (Err(stop), None) => bail!("{stop}; {resume} does the rest"),
        };
        let mut link = None;
        if let Some(viewer) = &self.viewer_url {
            match Shared::of_job(&*machine, &request.task, report.clone()).await.pack() {
                Ok(packed) => link = Some(View { packed, ..View::default() }.at(viewer)),
                Err(error) => crate::say(error.to_string()),
            }
        }
        if out.is_json {
            out.json(&Answer { report: &report, job: id, link });
        } else {
            out.line(request.name());
            out.table(&report.table());
            out.verdict(report.findings(), &report.summary());
            link.iter().for_each(|link| out.line(link));
        }
        Ok(report.status())
    }
}

async fn watch(run: Run) -> Result<Report, Stop> {
    let (mut state, mut meter) = (run.watch(), Meter::new());
    let stop = async move {
        let show = async {
            while state.changed().await.is_ok() {
                if let JobState::Running { progress } = &*state.borrow() {
                    meter.show(progress);
                }
            }
        };
        tokio::select! {
            () = crate::interrupted() => {}
            () = show => {}
        }
        Stop::Interrupted
    };
    run.finish(async {}, stop).await
}
