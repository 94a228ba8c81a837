//! Running a job in the foreground: what every long check has in common.

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use shardlens_shared::api::{JobState, Request, SlurmChoice, Task};
use shardlens_shared::check::Report;
use shardlens_shared::finding::Status;
use shardlens_shared::share::Shared;
use shardlens_shared::source::Location;

use super::Output;
use super::progress::Meter;
use super::share::{Addresses, Sharing};
use crate::jobs::{JobFolder, Run, Spec, Stop, slurm};
use crate::source::{Access, Machine};
use crate::work::Options;

#[derive(clap::Args)]
pub struct JobOptions {
    /// Do only what the latest such job left undone. A job's id may stand in for the sources
    #[arg(long)]
    resume: bool,
    /// Take results from any earlier job for files whose size, times and inode are unchanged
    #[arg(long)]
    reuse: bool,
    /// List every tensor, not only each family
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    pub engine: Options,
    #[command(flatten)]
    sharing: Sharing,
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
    #[serde(flatten)]
    addresses: &'a Addresses,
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
        let resume = format!("`shardlens {} --resume {id}`", request.task.kind());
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
        let shared = async { Shared::of_job(&*machine, &request.task, report.clone()).await };
        let addresses = self.sharing.share(|| report.table(), shared).await;
        if out.is_json {
            out.json(&Answer { report: &report, job: id, addresses: &addresses });
        } else {
            out.line(request.task.name());
            out.table(
                &report.families().filter(|_| !self.all).map_or_else(|| report.table(), |(families, _)| families),
            );
            out.verdict(report.findings(), &report.summary());
        }
        Ok(report.status().max(addresses.print(out)))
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
