//! A preview on this machine, and all values of a weight for a file.

use shardlens_shared::check::Opened;
use shardlens_shared::checkpoint::{Input, Placement};
use shardlens_shared::header::npy_header;
use shardlens_shared::quant::{Fetcher, Window};
use shardlens_shared::source::SourceError;
use shardlens_shared::values::{Preview, Subjects};

use super::device::{self, Cpu, Device, DeviceChoice, Operation, Workload};
use super::tiles::{FetchedTile, Matrix, TileStream};
use super::workers::TileWorkers;
use crate::error::Result;
use crate::source::{NativeSource, WorkerSource};

/// Values that are written at once.
const PIECE: u64 = 1 << 22;

pub async fn open(machine: &NativeSource, source: &Input, placement: &Placement) -> Result<Opened, SourceError> {
    Opened::read(machine, source, placement, |_, _, _| ()).await
}

/// Blocks its thread.
pub async fn preview(
    source: &NativeSource,
    target: &Subjects<'_>,
    choice: DeviceChoice,
    threads: usize,
) -> Result<Preview> {
    let workers = TileWorkers { source, threads };
    let source = WorkerSource::new(source);
    let fetcher = &mut Fetcher::new(&source);

    let (matrix, window) = (Matrix { recipe: target.recipe, minus: target.minus }, &target.window);
    let operation = if matrix.minus.is_some() { Operation::Compare } else { Operation::Plot };
    let work = Workload { operation, elements: window.elements(), threads, sample: (matrix, window) };
    let device = device::choose(choice, work, fetcher).await?;
    let device = device::or_cpu(&*device, operation, matrix);
    let values = workers.reduce(device, matrix, window, &|| target.reduction(), fetcher).await?;

    let mut scale_map = None;
    if let Some(scales) = target.scales() {
        let matrix = Matrix::of(scales.recipe);
        let reduced = workers.reduce(&Cpu, matrix, &scales.window, &|| scales.reduction(), fetcher).await?;
        scale_map = Some(reduced.reduction);
    }
    let preview = target.finish_with(fetcher, values.reduction, scale_map, &values.device).await?;
    source.ensure_unchanged()?;
    Ok(preview)
}

/// Hands `write` an npy file of float32: of the whole weight in its own shape, or of the window.
pub async fn write_values(
    source: &NativeSource,
    target: &Subjects<'_>,
    choice: DeviceChoice,
    mut write: impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let Subjects { weight, recipe, window, .. } = target;
    let source = WorkerSource::new(source);
    let fetcher = &mut Fetcher::new(&source);
    let matrix = Matrix::of(recipe);
    let work =
        Workload { operation: Operation::Decode, elements: window.elements(), threads: 1, sample: (matrix, window) };
    let device = device::choose(choice, work, fetcher).await?;
    let shape = if *window == recipe.whole() { weight.shape.clone() } else { vec![window.height(), window.width()] };
    write(&npy_header("<f4", &shape))?;
    let bands = window.cut(PIECE / window.width(), window.width());
    for piece in bands.flat_map(|band| band.split(PIECE)) {
        let values = decode(&*device, matrix, &piece, fetcher).await?;
        write(&values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>())?;
    }
    Ok(source.ensure_unchanged()?)
}

/// The values of a `window` that fits in memory, row by row.
async fn decode(
    device: &dyn Device,
    matrix: Matrix<'_>,
    window: &Window,
    fetcher: &mut Fetcher<'_>,
) -> Result<Vec<f32>> {
    let device = device::or_cpu(device, Operation::Decode, matrix);
    let mut windows = matrix.cut(window, device.tile_size(Operation::Decode, matrix));
    let mut tiles = TileStream::new(matrix, fetcher, &mut windows);
    let mut values = vec![0.0; window.elements() as usize];
    while let Some(FetchedTile { tile, .. }) = tiles.next().await? {
        let top = (tile.window.rows.start - window.rows.start) as usize;
        let left = (tile.window.columns.start - window.columns.start) as usize;
        let decoded = device.decode(&tile)?;
        let rows = values.chunks_mut(window.width() as usize).skip(top);
        for (row, decoded_row) in rows.zip(decoded.chunks(tile.window.width() as usize)) {
            row[left..][..decoded_row.len()].copy_from_slice(decoded_row);
        }
    }
    Ok(values)
}
