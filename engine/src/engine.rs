//! The way into everything that this crate does.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use shardlens_shared::api::{Child, Request};
use shardlens_shared::checkpoint::{Input, PathMapping, Scope};
use shardlens_shared::model::Checkpoint;
use shardlens_shared::preview::PreviewTarget;
use shardlens_shared::quant::Window;
use shardlens_shared::source::Source;
use shardlens_shared::tensor::TensorView;
use shardlens_shared::values::Preview;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::hash::{HashInput, Hashing};
use crate::jobs::{self, Job, Jobs};
use crate::reports::SavedReports;
use crate::source::NativeSource;
use crate::values::{Gpu, GpuInfo};
use crate::{runtime, values};

/// Opens checkpoints, reads their values and runs jobs. Clones share connections and jobs.
///
/// Its methods block the calling thread. They need no async runtime, and must not be called from a
/// single-threaded one.
#[derive(Clone)]
pub struct Engine {
    config: Arc<Config>,
    pub(crate) source: Arc<NativeSource>,
    jobs: Arc<Jobs>,
}

impl Engine {
    /// Touches neither the disk nor the network.
    pub fn new(mut config: Config) -> Result<Self> {
        if let Some(kernel) = config.kernel.filter(|kernel| !kernel.is_supported()) {
            return Err(Error::Config(format!("this processor lacks the instructions for the kernel {kernel:?}")));
        }
        runtime::start()?;
        // Slurm tasks are given paths in the state folder, and do not share our working folder.
        config.state_dir = std::path::absolute(&config.state_dir).unwrap_or(config.state_dir);
        let config = Arc::new(config);
        let source = Arc::new(NativeSource::new(config.access.clone(), &config.network));
        let jobs = Arc::new(Jobs::new(source.clone(), config.clone()));
        Ok(Self { config, source, jobs })
    }

    /// The settings that it was made with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The files that it may read, for the functions of `shardlens-shared` that take a source.
    /// Their futures must run in [`Engine::block_on`], or in a Tokio runtime of the caller's.
    pub fn source(&self) -> &dyn Source {
        &*self.source
    }

    /// Runs `future` to its end on this thread.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        runtime::block_on(future)
    }

    /// What lies directly in a local folder, folders first.
    pub fn browse(&self, folder: &Path) -> Result<Vec<Child>> {
        Ok(self.source.children(folder)?)
    }

    /// Reads the headers and configs of a checkpoint.
    pub fn open(&self, input: &Input, mapping: &PathMapping) -> Result<Checkpoint> {
        Ok(self.block_on(Checkpoint::open(self.source(), input, mapping, Scope::Training, |_, _, _| ()))?)
    }

    /// Whether the weight files of `checkpoint` are still as they were when it was opened.
    pub fn is_current(&self, checkpoint: &Checkpoint) -> bool {
        self.block_on(self.source.is_unchanged(&checkpoint.survey))
    }

    /// Decodes a window of a weight, and hands `take` its values row by row, up to a few million at a time.
    pub fn read<E: From<Error>>(
        &self,
        view: &TensorView,
        window: &Window,
        take: impl FnMut(&[f32]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.block_on(values::read(&self.source, view, window, self.config.device, take))
    }

    /// The same for plain elements of `width` bytes each, which are handed over as they are stored.
    pub fn read_stored<E: From<Error>>(
        &self,
        view: &TensorView,
        window: &Window,
        width: u64,
        take: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.block_on(values::read_stored(&self.source, view, window, width, take))
    }

    /// The picture, histogram and statistics of a window of a weight.
    pub fn preview(&self, target: &PreviewTarget) -> Result<Preview> {
        self.block_on(values::preview(&self.source, target, self.config.device, self.config.thread_count()))
    }

    /// The GPU that it would use, which this opens and measures.
    pub fn gpu(&self) -> Result<GpuInfo> {
        Gpu::shared()?.describe(self.config.thread_count())
    }

    /// Starts hashing `files`, many at once.
    pub fn hash(&self, files: Vec<HashInput>) -> Hashing {
        Hashing::start(&self.source, files, self.config.thread_count(), self.config.kernel)
    }

    /// Starts a job on a thread of its own. One job at a time works on this machine, and the
    /// others wait their turn; jobs under Slurm do not wait.
    pub fn start(&self, request: Request) -> Result<Job> {
        self.jobs.start(request)
    }

    /// The job with this id, whoever started it, if this engine may read what it is about.
    pub fn job(&self, id: &str) -> Result<Option<Job>> {
        self.jobs.find(id)
    }

    /// The latest such jobs, newest first.
    pub fn jobs(&self) -> Vec<Job> {
        self.jobs.history()
    }

    /// Deletes the records of the jobs that ended longer than `age` ago, and tells their ids.
    pub fn prune_jobs(&self, age: Duration) -> Result<Vec<String>> {
        self.jobs.prune(age)
    }

    /// The jobs that wait or run in this engine.
    pub fn active_jobs(&self) -> Vec<Job> {
        self.jobs.active()
    }

    /// The reports that are kept for anyone who has their id.
    pub fn saved_reports(&self) -> SavedReports {
        SavedReports::in_folder(self.config.state_dir.join("reports"))
    }

    /// Does the part of a Slurm job that the file `plan` describes. Each task of the array calls this.
    pub fn run_slurm_task(&self, plan: &Path) -> Result<()> {
        self.block_on(jobs::run_slurm_task(&self.config, plan))
    }
}
