//! What becomes of a scan whose GPU is lost.

use std::cell::Cell;
use std::sync::Arc;

use shardlens_shared::quant::ByteRange;
use shardlens_shared::source::memory::Memory;

use super::*;

/// Three of a GPU's tiles.
const LENGTH: u64 = 3 << 19;

fn open_gpu(may_fall_back: bool) -> (Arc<Gpu>, Device) {
    let gpu = Arc::new(Gpu::open().expect("the tests need a Vulkan driver; scripts/test installs one"));
    (gpu.clone(), Device { gpu: Some(gpu), may_fall_back })
}

/// Measures bytes whose mean is 3. `before_tile` gets the tile's number, and answers whether to go on.
async fn scan(device: &Device, before_tile: impl Fn(usize) -> bool) -> Result<Measured> {
    let source = Memory::from_iter([("bytes", [1, 2, 3, 6].repeat(LENGTH as usize / 4))]);
    let at = Arc::new("dropped://bytes".parse().unwrap());
    let view = TensorView::from_bytes(ByteRange { at, offset: 0, bytes: LENGTH });
    let unit = ScanUnit::new(view.clone(), view.whole());
    let count = Cell::new(0);
    measure(device, &unit, &source, &|_| before_tile(count.replace(count.get() + 1))).await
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
    let (gpu, device) = open_gpu(true);
    let on_gpu = scan(&device, |_| true).await.unwrap();
    assert_eq!((on_gpu.measurement.stats.mean, on_gpu.gpu.as_deref()), (3.0, Some(gpu.name.as_str())));

    let rescued = scan(&device, lose_at_third_tile(&gpu)).await.unwrap();
    assert_eq!(rescued.gpu, None);
    assert_eq!(rescued.measurement, scan(&Device::default(), |_| true).await.unwrap().measurement);
    assert_eq!(rescued.measurement.stats.count(), LENGTH);
}

#[tokio::test]
async fn a_lost_gpu_and_a_cancel_are_different_errors() {
    let (_, device) = open_gpu(true);
    assert_eq!(scan(&device, |tile| tile < 2).await.err(), Some(Error::Cancelled));
    let (gpu, device) = open_gpu(false);
    assert!(matches!(scan(&device, lose_at_third_tile(&gpu)).await, Err(Error::GpuLost(_))));
}
