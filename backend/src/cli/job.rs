//! Running a job in the foreground: what every long check has in common.

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use shardlens_shared::api::{JobState, Kind, Request, SlurmChoice, Task};
use shardlens_shared::check::Report;
use shardlens_shared::finding::Status;
use shardlens_shared::share::Shared;
use shardlens_shared::source::Location;

use super::Output;
use super::progress::Meter;
use super::share::{Addresses, Sharing};
use crate::jobs::{JobFolder, Run, Spec, Stop, slurm};
use crate::source::{Access, NativeSource};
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

#[derive(Clone, clap::Args)]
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

/// A command's own arguments, which say what its job is to do.
pub trait Arguments {
    const KIND: Kind;

    /// The first source, which with `--resume` may be a job's id.
    fn first(&self) -> &Location;

    /// Whether they say anything beside it.
    fn say_more(&self) -> bool;

    fn into_task(self) -> Result<Task>;
}

impl JobOptions {
    fn spec(&self, task: Task) -> Spec {
        let Cluster { slurm, partition, account, time, tasks, sbatch } = self.cluster.clone();
        let slurm = slurm.then_some(SlurmChoice { partition, account, time, tasks });
        Spec::new(Request { task, reuse: self.reuse, slurm }, sbatch)
    }

    /// A job goes on where it ran before, unless Slurm is asked for anew.
    fn resumed(&self, folder: JobFolder) -> Result<(JobFolder, Spec)> {
        let (id, mut earlier) = (&folder.id, folder.spec()?);
        ensure!(!folder.state().is_active(), "job {id} is still running; `shardlens cancel {id}` stops it");
        earlier.request.reuse |= self.reuse;
        Ok((folder, if self.cluster.slurm { self.spec(earlier.request.task) } else { earlier }))
    }

    fn choose<A: Arguments>(&self, arguments: A) -> Result<(JobFolder, Spec)> {
        if let Some(folder) = JobFolder::find(&arguments.first().to_string()).filter(|_| self.resume) {
            let (id, kind) = (&folder.id, folder.spec()?.request.task.kind());
            ensure!(kind == A::KIND, "job {id} is a {kind}; resume it with `shardlens {kind} --resume {id}`");
            ensure!(!arguments.say_more(), "job {id} has its sources and depth already; give only its id");
            return self.resumed(folder);
        }
        let spec = self.spec(arguments.into_task()?);
        if self.resume {
            let is_same = |job: &JobFolder| job.spec().is_ok_and(|earlier| earlier.request.task == spec.request.task);
            match JobFolder::history().find(is_same) {
                Some(folder) => return self.resumed(folder),
                None => crate::say("there is no such job to resume, so a new one starts"),
            }
        }
        Ok((JobFolder::new(), spec))
    }

    /// Runs or resumes the job, and prints its result.
    pub async fn run(self, out: &mut Output, arguments: impl Arguments) -> Result<Status> {
        let (folder, spec) = self.choose(arguments)?;
        let (machine, task) = (NativeSource::new(Access::Everything)?, spec.request.task.clone());
        let run = Run::begin(machine.clone(), folder.clone(), spec, self.engine)?;
        let mut report = watch(run).await.map_err(|stop| self.explain(stop, &folder, task.kind()))?;
        let shared = async { Shared::of_job(&*machine, &task, report.clone()).await };
        let (addresses, failures) = self.sharing.share(|| report.table(), shared).await;
        report.add(failures);
        if out.is_json {
            out.json(&Answer { report: &report, job: &folder.id, addresses: &addresses });
        } else {
            out.line(task.name());
            let families = report.families().filter(|_| !self.all);
            out.table(&families.map_or_else(|| report.table(), |(families, _)| families));
            out.verdict(report.findings(), &report.summary());
            addresses.print(out);
        }
        Ok(report.status())
    }

    /// Why there is no report, and how to go on.
    fn explain(&self, stop: Stop, folder: &JobFolder, kind: Kind) -> anyhow::Error {
        let id = &folder.id;
        let resume = format!("`shardlens {kind} --resume {id}`");
        match (stop, slurm::array_of(folder)) {
            (stop, Some(array)) => {
                anyhow!(
                    "{stop}; Slurm job {array} goes on. \
                     Follow it with {resume}, or stop it with `shardlens cancel {id}`"
                )
            }
            (Stop::Unusable(error), None) => {
                if !self.resume {
                    folder.discard_if_fruitless();
                }
                error
            }
            (stop, None) => anyhow!("{stop}; {resume} does the rest"),
        }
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
