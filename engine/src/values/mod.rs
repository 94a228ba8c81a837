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
use shardlens_shared::values::{Compare, Difference, Measure, Reduction};

pub use device::{Device, DeviceChoice};
pub use preview::preview;
pub use read::read;
pub use tiles::{Matrix, OnProgress};

use self::device::{Operation, Reduced};
use self::tiles::TileStream;
use crate::error::Result;

/// The statistics of one unit of a scan.
pub async fn measure(
    device: &dyn Device,
    unit: &Measure,
    fetcher: &mut Fetcher<'_>,
    on_progress: OnProgress<'_>,
) -> Result<Reduced> {
    let matrix = Matrix::of(&unit.recipe);
    let device = device::or_cpu(device, Operation::Measure, matrix);
    let mut windows = matrix.cut(&unit.window, device.tile_size(Operation::Measure, matrix));
    let mut tiles = TileStream::new(matrix, fetcher, &mut windows).with_progress(on_progress);
    device.reduce(&mut tiles, &Reduction::default).await
}

/// The difference in one unit of a comparison.
pub async fn compare(
    device: &dyn Device,
    unit: &Compare,
    fetcher: &mut Fetcher<'_>,
    on_progress: OnProgress<'_>,
) -> Result<Difference> {
    let device = device::or_cpu(device, Operation::Compare, Matrix::of(&unit.other));
    device.compare(unit, fetcher, on_progress).await
}
