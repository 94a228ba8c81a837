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
use crate::values::tiles::{Matrix, TileSize, TileStream};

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
    /// The number of values in all.
    pub elements: u64,
    /// The threads that would do it on the CPU.
    pub threads: usize,
    /// A typical part of the values, for a trial.
    pub sample: (Matrix<'a>, &'a Window),
}

pub async fn choose(choice: DeviceChoice, work: Workload<'_>, fetcher: &mut Fetcher<'_>) -> Result<Arc<dyn Device>> {
    if choice == DeviceChoice::Cpu || !Gpu::has_shader_for(work.operation) {
        return Ok(Arc::new(Cpu));
    }
    if choice == DeviceChoice::Gpu {
        return Ok(Gpu::shared()?);
    }
    // Reading values back from a GPU costs more than decoding them here.
    let may_pay = work.elements >= WORTH_STARTING && work.operation != Operation::Decode;
    if may_pay
        && let Ok(gpu) = Gpu::shared()
        && gpu.is_hardware
        && wins_trial(&gpu, &work, fetcher).await.unwrap_or(false)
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
async fn wins_trial(gpu: &Gpu, work: &Workload<'_>, fetcher: &mut Fetcher<'_>) -> Result<bool> {
    let (matrix, window) = work.sample;
    let largest = gpu.tile_size(work.operation, matrix);
    let mut windows = matrix.cut(window, TileSize { elements: largest.elements.min(TRIAL_ELEMENTS), ..largest });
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
    Ok(on_gpu < started.elapsed() / work.threads as u32)
}
