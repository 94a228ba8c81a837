//! Starting or resuming a job, and following it in the foreground.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use shardlens_engine::{Engine, Error, Job, system};
use shardlens_shared::api::{CheckRequest, FingerprintRequest, JobState, Kind, Request, SlurmChoice, Task};
use shardlens_shared::report::Report;

use super::progress::Meter;

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Runner {
    /// Do only what the latest such job left undone. A job's id may stand in for the sources
    #[arg(long)]
    resume: bool,
    /// Take results from any earlier job for files whose size, times and inode are unchanged
    #[arg(long)]
    reuse: bool,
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

/// What a command's own arguments ask for.
pub struct Asked {
    pub kind: Kind,
    /// The first source, which with `--resume` may be a job's id.
    pub first: String,
    /// Whether the arguments say anything beside it.
    pub has_more_than_id: bool,
    /// `None` if further sources are lacking, as they may be after an id.
    pub task: Option<Task>,
}

impl Asked {
    /// For a command of one source.
    pub fn from_task(task: Task, has_more_than_id: bool) -> Self {
        Self { kind: task.kind(), first: task.sources().first.name(), has_more_than_id, task: Some(task) }
    }
}

impl Runner {
    /// Whether any of its options is given.
    pub fn is_given(&self) -> bool {
        self.resume || self.reuse || self.cluster.slurm
    }

    /// Runs or resumes the job to its end.
    pub fn run(&self, engine: &Engine, asked: Asked, is_strict: bool) -> Result<(Job, Report)> {
        let earlier = if self.resume { find_earlier(engine, &asked)? } else { None };
        // From here on, Ctrl-C stops the job and not the process, so that we can say how to resume it.
        let interrupted = crate::interrupted();
        let job = match (earlier, asked.task) {
            (Some(earlier), _) => self.resume(&earlier, is_strict)?,
            (None, Some(task)) => engine.start(self.request(task, is_strict))?,
            (None, None) => bail!("there is no job {} to resume; give a job's id, or all of its sources", asked.first),
        };
        let to_interrupt = job.clone();
        tokio::spawn(async move {
            interrupted.await;
            to_interrupt.interrupt();
        });
        let report = follow(&job).map_err(|error| self.explain(error, &job))?;
        Ok((job, report))
    }

    fn request(&self, task: Task, is_strict: bool) -> Request {
        let Cluster { slurm, partition, account, time, tasks, sbatch } = self.cluster.clone();
        let slurm = slurm.then_some(SlurmChoice { partition, account, time, tasks, sbatch });
        Request { task, strict: is_strict, reuse: self.reuse, slurm }
    }

    /// A job goes on where it ran before, unless Slurm is asked for anew. A strict job stays strict.
    fn resume(&self, job: &Job, is_strict: bool) -> Result<Job> {
        let earlier = job.request();
        let mut request =
            if self.cluster.slurm { self.request(earlier.task.clone(), is_strict) } else { earlier.clone() };
        request.strict = earlier.strict || is_strict;
        request.reuse |= self.reuse;
        job.resume(request).map_err(|error| match &error {
            Error::JobActive(id) => anyhow!("{error}; `shardlens cancel {id}` stops it"),
            _ => error.into(),
        })
    }

    /// Why there is no report, and how to go on.
    fn explain(&self, error: Error, job: &Job) -> anyhow::Error {
        let id = job.id();
        let resume = match &job.request().task {
            // Only a command that writes a receipt lists files, and it must write that again.
            Task::Fingerprint(FingerprintRequest { files, .. })
            | Task::Check(CheckRequest { receipt_files: files, .. })
                if !files.is_empty() =>
            {
                "the same command with --resume".to_owned()
            }
            task => format!("`shardlens {} --resume {id}`", task.kind()),
        };
        if let Some(array) = job.slurm_array() {
            let cancel = format!("`shardlens cancel {id}`");
            return anyhow!("{error}; Slurm job {array} goes on. Follow it with {resume}, or stop it with {cancel}");
        }
        if matches!(error, Error::Cancelled | Error::Interrupted) {
            return anyhow!("{error}; {resume} does the rest");
        }
        if !self.resume {
            job.discard_if_empty();
        }
        error.into()
    }
}

/// Looks for the job to resume by its id, and then by what it was asked to do.
fn find_earlier(engine: &Engine, asked: &Asked) -> Result<Option<Job>> {
    if let Some(job) = engine.job(&asked.first)? {
        let id = job.id();
        let kind = job.request().task.kind();
        ensure!(kind == asked.kind, "job {id} is a {kind}; resume it with `shardlens {kind} --resume {id}`");
        ensure!(!asked.has_more_than_id, "job {id} has its sources and depth already; give only its id");
        return Ok(Some(job));
    }
    let Some(mut task) = asked.task.clone() else { return Ok(None) };
    // Recorded jobs have absolute paths.
    task.places().into_iter().for_each(system::make_absolute);
    let earlier = engine.jobs().into_iter().find(|job| job.request().task == task);
    if earlier.is_none() {
        crate::say("there is no such job to resume, so a new one starts");
    }
    Ok(earlier)
}

/// Shows the job's progress until it ends.
fn follow(job: &Job) -> Result<Report, Error> {
    let mut meter = Meter::new();
    loop {
        if let Some(ending) = job.wait_for(PROGRESS_EVERY) {
            return ending;
        }
        if let JobState::Running { progress } = job.state() {
            meter.show(&progress);
        }
    }
}
