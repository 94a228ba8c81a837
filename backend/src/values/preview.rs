//! A preview on this machine, and all values of a weight for a file.

use std::sync::Mutex;

use anyhow::Result;
use shardlens_shared::check::Opened;
use shardlens_shared::checkpoint::{Input, Placement};
use shardlens_shared::header::npy_header;
use shardlens_shared::quant::{self, Fetcher};
use shardlens_shared::source::{Cost, SourceError};
use shardlens_shared::values::{CPU, Preview, Reduction, Subjects};

use super::{Choice, Device};
use crate::source::{Direct, Machine};

/// Values that are written at once.
const PIECE: u64 = 1 << 22;

pub async fn open(machine: &Machine, source: &Input, placement: &Placement) -> Result<Opened, SourceError> {
    Opened::read(machine, source, placement, |_, _, _| ()).await
}

/// Blocks its thread.
pub async fn preview(
    machine: &Machine,
    subjects: &Subjects<'_>,
    choice: Choice,
    threads: usize,
) -> Result<Preview, SourceError> {
    let direct = Direct::new(machine);
    let fetcher = &mut Fetcher::new(&direct);
    let Subjects { recipe, window, .. } = subjects;
    let device = match subjects.minus {
        Some(_) => Device::CPU,
        None => Device::choose(choice, fetcher, recipe, window.elements(), threads).await?,
    };
    let (reduction, name) = match device.reduce(fetcher, recipe, window, subjects.reduction()).await? {
        Some(on_gpu) => on_gpu,
        // One reader can then use the same bytes for the scale map and the single values.
        None if window.elements() <= quant::tile_elements(&subjects.recipes()) => {
            (subjects.reduce(fetcher).await?, CPU)
        }
        None => (on_cores(machine, subjects, threads, &mut fetcher.cost)?, CPU),
    };
    let preview = subjects.finish(fetcher, reduction, name).await?;
    direct.ensure_unchanged().map(|()| preview)
}

fn on_cores(machine: &Machine, subjects: &Subjects, threads: usize, cost: &mut Cost) -> Result<Reduction, SourceError> {
    let (recipes, runtime) = (subjects.recipes(), tokio::runtime::Handle::current());
    let tiles = || quant::tiles(&recipes, &subjects.window, quant::tile_elements(&recipes));
    let (threads, tiles) = (tiles().take(threads).count(), Mutex::new(tiles()));
    let work = async || {
        let direct = Direct::new(machine);
        let (mut fetcher, mut reduction) = (Fetcher::new(&direct), subjects.reduction());
        let next = || tiles.lock().expect("no holder panics").next();
        while let Some(tile) = next() {
            subjects.add(&mut fetcher, tile, &mut reduction).await?;
        }
        direct.ensure_unchanged().map(|()| (reduction, fetcher.cost))
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(|| runtime.block_on(work()))).collect();
        workers.into_iter().try_fold(subjects.reduction(), |mut whole, worker| {
            let (share, spent) = worker.join().map_err(|_| SourceError::other("a thread failed"))??;
            whole.merge(share);
            *cost += spent;
            Ok(whole)
        })
    })
}

/// Hands `write` an npy file of float32: of the whole weight in its own shape, or of the window.
pub async fn write_values(
    machine: &Machine,
    subjects: &Subjects<'_>,
    choice: Choice,
    mut write: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let Subjects { weight, recipe, window, .. } = subjects;
    let direct = Direct::new(machine);
    let fetcher = &mut Fetcher::new(&direct);
    // Reading values back costs more than decoding them, so `auto` gains nothing from a GPU.
    let device = Device::choose(choice, fetcher, recipe, 0, 1).await?;
    let shape = if *window == recipe.whole() { weight.shape.clone() } else { vec![window.height(), window.width()] };
    write(&npy_header("<f4", &shape))?;
    let rows = window.cut(PIECE / window.width(), window.width());
    for piece in rows.flat_map(|rows| rows.split(PIECE)) {
        let values = device.decode(fetcher, recipe, &piece).await?;
        write(&values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>())?;
    }
    Ok(direct.ensure_unchanged()?)
}
