//! The values of a weight, for a file or another program.

use shardlens_shared::quant::{Fetcher, Window};
use shardlens_shared::tensor::TensorView;

use super::device::{self, Device, DeviceChoice, Operation, Workload};
use super::tiles::{Matrix, TileStream};
use crate::error::{Error, Result};
use crate::source::{NativeSource, WorkerSource};

/// Values that are handed over at once.
const PIECE: u64 = 1 << 22;

/// Hands `take` the values of `window`, row by row.
pub async fn read<E: From<Error>>(
    source: &NativeSource,
    view: &TensorView,
    window: &Window,
    choice: DeviceChoice,
    mut take: impl FnMut(&[f32]) -> Result<(), E>,
) -> Result<(), E> {
    if window.elements() == 0 {
        return Ok(());
    }
    let source = WorkerSource::new(source);
    let fetcher = &mut Fetcher::new(&source);
    let matrix = Matrix::of(view);
    // Reading values back from a GPU costs more than decoding them here, so there is no trial.
    let work = Workload { operation: Operation::Decode, trial: None };
    let device = device::choose(choice, work).await?;

    // A band is as many whole rows as fit in a piece. A longer row is a band, and is split further.
    let bands = window.cut(PIECE / window.width(), window.width());
    for piece in bands.flat_map(|band| band.split(PIECE)) {
        take(&decode(&*device, matrix, &piece, fetcher).await?)?;
    }
    source.ensure_unchanged().map_err(|error| Error::from(error).into())
}

/// The values of a `window` that fits in memory, row by row.
async fn decode(
    device: &dyn Device,
    matrix: Matrix<'_>,
    window: &Window,
    fetcher: &mut Fetcher<'_>,
) -> Result<Vec<f32>> {
    let device = device::or_cpu(device, Operation::Decode);
    let mut windows = matrix.cut(window, device.tile_size(Operation::Decode, matrix));
    let mut tiles = TileStream::new(matrix, fetcher, &mut windows);
    let mut values = vec![0.0; window.elements() as usize];
    while let Some(tile) = tiles.next_window()? {
        let top = (tile.rows.start - window.rows.start) as usize;
        let left = (tile.columns.start - window.columns.start) as usize;
        let decoded = device.decode(&mut tiles, &tile).await?;
        let rows = values.chunks_mut(window.width() as usize).skip(top);
        for (row, decoded_row) in rows.zip(decoded.chunks(tile.width() as usize)) {
            row[left..][..decoded_row.len()].copy_from_slice(decoded_row);
        }
    }
    Ok(values)
}
