//! A GPU whose work the CPU takes over if it fails.

use std::sync::{Arc, Once};

use async_trait::async_trait;
use shardlens_shared::quant::Window;

use super::gpu::Gpu;
use super::{Cpu, Device, NewReduction, Operation, Reduced};
use crate::error::{Error, Result};
use crate::values::tiles::{Matrix, TileSize, TileStream};

pub struct GpuWithFallback {
    gpu: Arc<Gpu>,
    warning: Once,
}

impl GpuWithFallback {
    pub fn new(gpu: Arc<Gpu>) -> Self {
        Self { gpu, warning: Once::new() }
    }

    /// Every thread meets the same failure, but the user hears of it once.
    fn warn(&self, error: &Error) {
        self.warning.call_once(|| tracing::warn!("{error}; the CPU takes over"));
    }
}

#[async_trait(?Send)]
impl Device for GpuWithFallback {
    fn supports(&self, operation: Operation) -> bool {
        !self.gpu.has_failed() && self.gpu.supports(operation)
    }

    fn tile_size(&self, operation: Operation, matrix: Matrix) -> TileSize {
        self.gpu.tile_size(operation, matrix)
    }

    async fn decode(&self, tiles: &mut TileStream<'_, '_>, window: &Window) -> Result<Vec<f32>> {
        match self.gpu.decode(tiles, window).await {
            Err(error @ Error::GpuLost(_)) => {
                self.warn(&error);
                Cpu.decode(tiles, window).await
            }
            result => result,
        }
    }

    async fn reduce(&self, tiles: &mut TileStream<'_, '_>, new_reduction: NewReduction<'_>) -> Result<Reduced> {
        match self.gpu.reduce(tiles, new_reduction).await {
            Err(error @ Error::GpuLost(_)) => {
                self.warn(&error);
                // The counts of the earlier tiles were in the GPU's memory, and are lost with it.
                tiles.rewind();
                Cpu.reduce(tiles, new_reduction).await
            }
            result => result,
        }
    }
}

#[cfg(test)]
mod tests {
    use shardlens_shared::quant::{ByteRange, Fetcher};
    use shardlens_shared::source::memory::Memory;
    use shardlens_shared::tensor::TensorView;
    use shardlens_shared::values::{CPU, Reduction};

    use super::*;

    const BYTES: [u8; 4] = [1, 2, 3, 6];

    fn open_gpu() -> Arc<Gpu> {
        Arc::new(Gpu::open().expect("the tests need a Vulkan driver; scripts/test installs one"))
    }

    /// Plots `BYTES` with a tile for each. `before_tile` gets the tile's number, and answers whether to go on.
    async fn plot(device: &dyn Device, before_tile: impl Fn(usize) -> bool) -> Result<Reduced> {
        let source = Memory::from_iter([("bytes", BYTES.to_vec())]);
        let at = Arc::new("dropped://bytes".parse().unwrap());
        let view = TensorView::from_bytes(ByteRange { at, offset: 0, bytes: 4 });
        let (matrix, window) = (Matrix::of(&view), view.whole());
        let count = std::cell::Cell::new(0);
        let on_progress = |_| before_tile(count.replace(count.get() + 1));
        let mut fetcher = Fetcher::new(&source);
        let mut windows = matrix.cut(&window, TileSize::AtMost { elements: 1, longest_side: 1 });
        let mut tiles = TileStream::new(matrix, &mut fetcher, &mut windows).with_progress(&on_progress);
        device.reduce(&mut tiles, &|| Reduction::with_plot(&window, [4, 4])).await
    }

    fn lose_at_third_tile(gpu: &Gpu) -> impl Fn(usize) -> bool {
        |tile| {
            if tile == 2 {
                gpu.destroy();
            }
            true
        }
    }

    #[tokio::test]
    async fn the_cpu_redoes_the_tiles_of_a_gpu_that_is_lost_midway() {
        let gpu = open_gpu();
        let device = GpuWithFallback::new(gpu.clone());
        let on_gpu = plot(&device, |_| true).await.unwrap();
        assert_eq!((on_gpu.reduction.stats.mean, &on_gpu.device), (3.0, &gpu.name));

        let rescued = plot(&device, lose_at_third_tile(&gpu)).await.unwrap();
        assert_eq!(rescued.device, CPU);
        assert!(rescued.reduction == plot(&Cpu, |_| true).await.unwrap().reduction);
        assert_eq!(rescued.reduction.stats.count(), 4);
    }

    #[tokio::test]
    async fn a_lost_gpu_and_a_cancel_are_different_errors() {
        let gpu = open_gpu();
        let cancelled = plot(&GpuWithFallback::new(gpu.clone()), |tile| tile < 2).await;
        assert_eq!(cancelled.err(), Some(Error::Cancelled));
        let lost = plot(&*gpu, lose_at_third_tile(&gpu)).await;
        assert!(matches!(lost, Err(Error::GpuLost(_))));
    }
}
