//! Picks the device for some work.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use shardlens_shared::quant::{Fetcher, Window};
use shardlens_shared::values::Reduction;

use super::fallback::GpuWithFallback;
use super::gpu::Gpu;
use super::{Cpu, Device, Operation};
use crate::error::Result;
use crate::values::tiles::{Matrix, TileStream};

/// With fewer values than this, the CPU is done before a GPU has started.
const WORTH_STARTING: u64 = 1 << 28;
const TRIAL_ELEMENTS: u64 = 1 << 22;

/// Where values are decoded. Comparisons always run on the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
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
    /// The threads that would do it on the CPU.
    pub threads: usize,
    /// A typical part of those values.
    pub matrix: Matrix<'a>,
    pub window: &'a Window,
}

pub async fn choose(choice: DeviceChoice, work: Workload<'_>, fetcher: &mut Fetcher<'_>) -> Result<Arc<dyn Device>> {
    if choice == DeviceChoice::Cpu || !Gpu::has_shader_for(work.operation) {
        return Ok(Arc::new(Cpu));
    }
    if choice == DeviceChoice::Gpu {
        return Ok(Gpu::shared()?);
    }
    if let Some(trial) = work.trial.filter(|trial| trial.elements >= WORTH_STARTING)
        && let Ok(gpu) = Gpu::shared()
        && gpu.is_hardware
        && wins_trial(&gpu, work.operation, trial, fetcher).await.unwrap_or(false)
    {
        return Ok(Arc::new(GpuWithFallback::new(gpu)));
    }
    Ok(Arc::new(Cpu))
}

/// Fails if there is no GPU to be had.
pub fn ensure_gpu() -> Result<()> {
    Gpu::shared().map(drop)
}

/// Times one tile on both, and assumes that the CPU's threads scale perfectly.
async fn wins_trial(gpu: &Gpu, operation: Operation, trial: Trial<'_>, fetcher: &mut Fetcher<'_>) -> Result<bool> {
    let Trial { matrix, window, threads, .. } = trial;
    let mut windows = matrix.cut(window, gpu.tile_size(operation, matrix)).flat_map(|tile| tile.split(TRIAL_ELEMENTS));
    let mut tiles = TileStream::new(matrix, fetcher, &mut windows);
    let Some(fetched) = tiles.next().await? else { return Ok(false) };

    let time_gpu = || -> Result<Duration> {
        let started = Instant::now();
        gpu.pass(&mut Reduction::default())?.add(&fetched.tile)?;
        Ok(started.elapsed())
    };
    // The first run also compiles the shader.
    let on_gpu = time_gpu()?.min(time_gpu()?);
    let started = Instant::now();
    std::hint::black_box(Reduction::default()).add_tile(&fetched.tile);
    Ok(on_gpu < started.elapsed() / threads as u32)
}
