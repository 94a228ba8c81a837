//! Decodes and reduces weights, on the processor's cores or on a GPU.
//!
//! A window of a weight is cut into tiles that fit in memory (`tiles`), which a [`Device`] consumes.
//! A preview shares its tiles out among threads (`workers`).

pub mod device;
mod preview;
mod read;
mod tiles;
mod workers;

use shardlens_shared::quant::Fetcher;
use shardlens_shared::values::{CompareUnit, Comparison, Measurement, Reduction, ScanUnit, Stats};

pub use device::{Device, DeviceChoice};
pub use preview::preview;
pub use read::read;
pub use tiles::{Matrix, OnProgress};
pub use workers::TileWorkers;

use self::device::{Operation, Reduced, Workload};
use self::tiles::TileStream;
use crate::error::Result;

/// The outcome of one unit of a scan, and the name of the device that computed it.
pub async fn measure(
    device: &dyn Device,
    unit: &ScanUnit,
    fetcher: &mut Fetcher<'_>,
    on_progress: OnProgress<'_>,
) -> Result<(Measurement, String)> {
    let (matrix, operation) = (Matrix::of(&unit.view), Operation::Measure { is_wide: unit.view.exceeds_f32() });
    let device = device::or_cpu(device, operation);
    let mut windows = matrix.cut(&unit.window, device.tile_size(operation, matrix));
    let observer = Measurement::new(Stats::default(), unit.bands.clone());
    let mut tiles = TileStream::new(matrix, fetcher, &mut windows).with_progress(on_progress).with_observer(observer);
    let Reduced { reduction, device } = device.reduce(&mut tiles, &Reduction::default).await?;
    let mut measurement = tiles.observer.unwrap_or_default();
    measurement.stats = reduction.stats;
    Ok((measurement, device))
}

/// The difference in one unit of a comparison.
pub async fn compare(
    choice: DeviceChoice,
    unit: &CompareUnit,
    fetcher: &mut Fetcher<'_>,
    on_progress: OnProgress<'_>,
) -> Result<Comparison> {
    let device = device::choose(choice, Workload { operation: Operation::Compare, trial: None }).await?;
    device::or_cpu(&*device, Operation::Compare).compare(unit, fetcher, on_progress).await
}
