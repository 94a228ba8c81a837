//! Where tiles are decoded: on the CPU, on a GPU, or on a GPU for as long as it works.

mod choose;
mod cpu;
mod fallback;
mod gpu;

use async_trait::async_trait;
use shardlens_shared::quant::{Fetcher, Window};
use shardlens_shared::values::{CompareUnit, Comparison, Reduction};

pub use choose::{DeviceChoice, Trial, Workload, choose, describe_gpu, ensure_gpu};
pub use cpu::Cpu;
pub use gpu::GpuInfo;

use super::tiles::{Matrix, OnProgress, TileSize, TileStream};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// Turn codes into values.
    Decode,
    /// Compute exact statistics.
    Measure {
        /// Whether some values may not fit `f32`.
        is_wide: bool,
    },
    /// Compute a picture and a histogram, along with statistics.
    Plot,
    /// Anything that reads two weights.
    Compare,
}

pub struct Reduced {
    pub reduction: Reduction,
    /// The name of the device that did the work.
    pub device: String,
}

/// Makes the empty reduction that tiles are added to.
pub type NewReduction<'a> = &'a dyn Fn() -> Reduction;

#[async_trait(?Send)]
pub trait Device: Send + Sync {
    fn supports(&self, operation: Operation) -> bool;

    fn tile_size(&self, operation: Operation, matrix: Matrix) -> TileSize;

    /// The values of the one of `tiles` that has this `window`, row by row.
    async fn decode(&self, tiles: &mut TileStream<'_, '_>, window: &Window) -> Result<Vec<f32>>;

    /// Adds all of `tiles` to a new reduction.
    async fn reduce(&self, tiles: &mut TileStream<'_, '_>, new_reduction: NewReduction<'_>) -> Result<Reduced>;

    /// Only a device that supports [`Operation::Compare`] implements this.
    async fn compare(&self, _: &CompareUnit, _: &mut Fetcher<'_>, _: OnProgress<'_>) -> Result<Comparison> {
        Err(Error::Internal("this device cannot compare weights".to_owned()))
    }
}

/// `device` if it can do this work, and else the CPU, which can do any.
pub fn or_cpu(device: &dyn Device, operation: Operation) -> &dyn Device {
    if device.supports(operation) { device } else { &Cpu }
}
