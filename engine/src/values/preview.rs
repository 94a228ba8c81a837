//! A preview on this machine, and all values of a weight for a file.

use anyhow::Result;
use shardlens_shared::check::Opened;
use shardlens_shared::checkpoint::{Input, Placement};
use shardlens_shared::header::npy_header;
use shardlens_shared::quant::Fetcher;
use shardlens_shared::source::SourceError;
use shardlens_shared::values::{Preview, Subjects};

use super::workers::TileWorkers;
use super::{Device, DeviceChoice};
use crate::source::{NativeSource, WorkerSource};

/// Values that are written at once.
const PIECE: u64 = 1 << 22;

pub async fn open(machine: &NativeSource, source: &Input, placement: &Placement) -> Result<Opened, SourceError> {
    Opened::read(machine, source, placement, |_, _, _| ()).await
}

/// Blocks its thread.
pub async fn preview(
    machine: &NativeSource,
    subjects: &Subjects<'_>,
    choice: DeviceChoice,
    threads: usize,
) -> Result<Preview, SourceError> {
    let worker_source = WorkerSource::new(machine);
    let fetcher = &mut Fetcher::new(&worker_source);
    let Subjects { recipe, window, .. } = subjects;
    let device = match subjects.minus {
        Some(_) => Device::CPU,
        None => Device::choose(choice, fetcher, recipe, window.elements(), threads).await?,
    };
    let workers = TileWorkers { machine, threads };
    let (reduction, name) = device.reduce(workers, fetcher, subjects).await?;
    let scales = match subjects.scales() {
        Some(scales) => Some(Device::CPU.reduce(workers, fetcher, &scales).await?.0),
        None => None,
    };
    let preview = subjects.finish_with(fetcher, reduction, scales, name).await?;
    worker_source.ensure_unchanged().map(|()| preview)
}

/// Hands `write` an npy file of float32: of the whole weight in its own shape, or of the window.
pub async fn write_values(
    machine: &NativeSource,
    subjects: &Subjects<'_>,
    choice: DeviceChoice,
    mut write: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let Subjects { weight, recipe, window, .. } = subjects;
    let worker_source = WorkerSource::new(machine);
    let fetcher = &mut Fetcher::new(&worker_source);
    // Reading values back costs more than decoding them, so `auto` gains nothing from a GPU.
    let device = Device::choose(choice, fetcher, recipe, 0, 1).await?;
    let shape = if *window == recipe.whole() { weight.shape.clone() } else { vec![window.height(), window.width()] };
    write(&npy_header("<f4", &shape))?;
    let rows = window.cut(PIECE / window.width(), window.width());
    for piece in rows.flat_map(|rows| rows.split(PIECE)) {
        let values = device.decode(fetcher, recipe, &piece).await?;
        write(&values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>())?;
    }
    Ok(worker_source.ensure_unchanged()?)
}
