//! Picks the device for some work: the CPU, a GPU, or a GPU for as long as it works.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use shardlens_shared::quant::Fetcher;
use shardlens_shared::values::Reduction;

use super::gpu::Gpu;
use super::workers::{Region, TileWorkers};
use crate::error::{Error, Result};
use crate::source::WorkerSource;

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

/// The default is the CPU.
#[derive(Clone, Default)]
pub struct Device {
    pub(super) gpu: Option<Arc<Gpu>>,
    /// The CPU takes over if the GPU is lost.
    pub(super) may_fall_back: bool,
}

/// What it takes to tell whether a GPU would be faster.
pub struct Trial<'a> {
    /// The number of values in all of the work.
    pub elements: u64,
    /// Whether the work is a picture, and not just statistics.
    pub is_plot: bool,
    /// The threads that would do it, on either device.
    pub workers: TileWorkers<'a>,
    /// A typical part of those values.
    pub region: Region<'a>,
}

impl Device {
    pub async fn choose(choice: DeviceChoice, trial: Trial<'_>) -> Result<Self> {
        Ok(match choice {
            // No shader reads two weights.
            _ if trial.region.minus.is_some() => Self::default(),
            DeviceChoice::Cpu => Self::default(),
            DeviceChoice::Gpu => Self { gpu: Some(Gpu::shared()?), may_fall_back: false },
            DeviceChoice::Auto => Self { gpu: trial.winning_gpu().await.unwrap_or_default(), may_fall_back: true },
        })
    }

    /// Does `work` on its GPU. `None` if the work is left to the CPU, which then does all of it.
    pub(super) async fn on_gpu<T>(&self, work: impl AsyncFnOnce(&Gpu) -> Result<T>) -> Result<Option<T>> {
        let Some(gpu) = &self.gpu else { return Ok(None) };
        match work(gpu).await {
            Err(error @ Error::GpuLost(_)) if self.may_fall_back => {
                // Every thread meets the same failure, but the user hears of it once.
                gpu.warning.call_once(|| tracing::warn!("{error}; the CPU takes over"));
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}

impl Trial<'_> {
    async fn winning_gpu(&self) -> Result<Option<Arc<Gpu>>> {
        let fewest = if self.is_plot { WORTH_A_TRIAL } else { 8 * WORTH_A_TRIAL };
        // Over a network both would wait for the same bytes, and a trial would only fetch those three times.
        let is_local = self.region.view.files().iter().all(|at| at.is_local());
        if !is_local || self.elements / (self.workers.threads as u64) < fewest {
            return Ok(None);
        }
        let Some(window) = self.region.window.split(TRIAL_ELEMENTS).next() else { return Ok(None) };
        let sample = Region { window: &window, ..self.region };
        let on_cpu = self.time(None, sample).await?;
        if on_cpu.mul_f64(self.elements as f64 / window.elements() as f64) < WORTH_STARTING {
            return Ok(None);
        }
        let gpu = Gpu::shared()?;
        let wins = gpu.is_hardware && self.time(Some(&gpu), sample).await? < on_cpu.mul_f64(CLEAR_WIN);
        Ok(wins.then_some(gpu))
    }

    /// The time for the real work on a `sample`, from reading it to its result, on all threads. It is that of
    /// a second run, since the first also fills the page cache, and makes the GPU's shaders and buffers.
    async fn time(&self, gpu: Option<&Gpu>, sample: Region<'_>) -> Result<Duration> {
        let new_reduction =
            || if self.is_plot { Reduction::with_plot(sample.window, [16, 512]) } else { Reduction::default() };
        let source = WorkerSource::new(self.workers.source);
        let mut started = Instant::now();
        for _ in 0..2 {
            started = Instant::now();
            self.workers.reduce(gpu, sample, &new_reduction, &mut Fetcher::new(&source)).await?;
        }
        Ok(started.elapsed())
    }
}
