//! Picks the device for some work.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use shardlens_shared::quant::{Fetcher, Window};
use shardlens_shared::values::Reduction;

use super::fallback::GpuWithFallback;
use super::gpu::{Gpu, GpuInfo};
use super::{Cpu, Device, Operation};
use crate::error::Result;
use crate::source::WorkerSource;
use crate::values::{Matrix, TileWorkers};

/// A core plots this many values in a second or two, and measures eight times as many. With fewer for each
/// thread, there is not even a trial.
const WORTH_A_TRIAL: u64 = 1 << 30;
const TRIAL_ELEMENTS: u64 = 1 << 26;

/// If the CPU needs less time than this for all of the work, it is done before a GPU has paid for its start.
const WORTH_STARTING: Duration = Duration::from_secs(3);

/// A trial is short, so a GPU must take less than this share of the CPU's time.
const CLEAR_WIN: f64 = 0.8;

/// Where values are decoded. Comparisons always run on the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeviceChoice {
    /// A hardware GPU where a trial shows it to be faster, and else the CPU, which also takes over
    /// if the GPU fails.
    #[default]
    Auto,
    /// The processor's cores.
    Cpu,
    /// Any adapter, software ones included. It is an error if there is none, or if it fails.
    Gpu,
}

/// The work that a device is chosen for.
pub struct Workload<'a> {
    pub operation: Operation,
    /// `None` for work that `auto` is to leave to the CPU.
    pub trial: Option<Trial<'a>>,
}

/// What it takes to tell whether a GPU would be faster.
pub struct Trial<'a> {
    /// The number of values in all of the work.
    pub elements: u64,
    /// The threads that would do it, on either device.
    pub workers: TileWorkers<'a>,
    /// A typical part of those values.
    pub matrix: Matrix<'a>,
    pub window: &'a Window,
}

pub async fn choose(choice: DeviceChoice, work: Workload<'_>) -> Result<Arc<dyn Device>> {
    if choice == DeviceChoice::Cpu || !Gpu::has_shader_for(work.operation) {
        return Ok(Arc::new(Cpu));
    }
    if choice == DeviceChoice::Gpu {
        return Ok(Gpu::shared()?);
    }
    // Over a network both would wait for the same bytes, and a trial would only fetch those three times.
    let is_local = |trial: &Trial| trial.matrix.view.files().iter().all(|at| at.is_local());
    let fewest = if work.operation == Operation::Plot { WORTH_A_TRIAL } else { 8 * WORTH_A_TRIAL };
    let is_worth_it = |trial: &Trial| trial.elements / trial.workers.threads as u64 >= fewest && is_local(trial);
    if let Some(trial) = work.trial.filter(is_worth_it)
        && let Ok(Some(gpu)) = trial.winning_gpu(work.operation).await
    {
        return Ok(Arc::new(GpuWithFallback::new(gpu)));
    }
    Ok(Arc::new(Cpu))
}

/// Fails if there is no GPU to be had.
pub fn ensure_gpu() -> Result<()> {
    Gpu::shared().map(drop)
}

/// Opens the GPU, and measures it for about a second.
pub fn describe_gpu() -> Result<GpuInfo> {
    Gpu::shared()?.describe()
}

impl Trial<'_> {
    async fn winning_gpu(&self, operation: Operation) -> Result<Option<Arc<Gpu>>> {
        let Some(sample) = self.window.split(TRIAL_ELEMENTS).next() else { return Ok(None) };
        let on_cpu = self.time(&Cpu, operation, &sample).await?;
        if on_cpu.mul_f64(self.elements as f64 / sample.elements() as f64) < WORTH_STARTING {
            return Ok(None);
        }
        let gpu = Gpu::shared()?;
        let wins = gpu.is_hardware && self.time(&*gpu, operation, &sample).await? < on_cpu.mul_f64(CLEAR_WIN);
        Ok(wins.then_some(gpu))
    }

    /// The time for the real work on a `sample`, from reading it to its result, on all threads. It is that of
    /// a second run, since the first also fills the page cache, and makes the GPU's shaders and buffers.
    async fn time(&self, device: &dyn Device, operation: Operation, sample: &Window) -> Result<Duration> {
        let new_reduction = || {
            if operation == Operation::Plot { Reduction::with_plot(sample, [16, 512]) } else { Reduction::default() }
        };
        let source = WorkerSource::new(self.workers.source);
        let mut started = Instant::now();
        for _ in 0..2 {
            started = Instant::now();
            self.workers.reduce(device, self.matrix, sample, &new_reduction, &mut Fetcher::new(&source)).await?;
        }
        Ok(started.elapsed())
    }
}
