//! Threads that share out the tiles of one window, each with a reader of its own.

use std::sync::Mutex;

use shardlens_shared::quant::{Fetcher, Window};
use shardlens_shared::source::Cost;
use shardlens_shared::tensor::{TensorView, common_tiles};
use shardlens_shared::values::Reduction;

use super::gpu::Gpu;
use crate::error::{Error, Result};
use crate::runtime;
use crate::source::{NativeSource, WorkerSource};

/// Neighbouring tiles often share their pixels and their reads, so a thread takes a run of them. It should still get
/// so many runs that all threads end together.
const LONGEST_RUN: u64 = 16;
const FEWEST_RUNS: u64 = 32;

/// A window of one weight, or of the difference of two.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub view: &'a TensorView,
    pub minus: Option<&'a TensorView>,
    pub window: &'a Window,
}

#[derive(Clone, Copy)]
pub struct TileWorkers<'a> {
    pub source: &'a NativeSource,
    pub threads: usize,
}

impl TileWorkers<'_> {
    /// Reduces `region` on `gpu` or else on the CPU, and adds the cost of all reads to `fetcher`. Blocks its thread.
    pub async fn reduce(
        self,
        gpu: Option<&Gpu>,
        Region { view, minus, window }: Region<'_>,
        new_reduction: &(dyn Fn() -> Reduction + Sync),
        fetcher: &mut Fetcher<'_>,
    ) -> Result<Reduction> {
        let mut tiles: Box<dyn Iterator<Item = Window> + Send> = match gpu {
            Some(gpu) => Box::new(gpu.tiles(view, window)),
            None => Box::new(common_tiles(&Vec::from_iter([view].into_iter().chain(minus)), window)),
        };
        // No more threads are started than there are tiles.
        let first_tiles: Vec<Window> = tiles.by_ref().take(self.threads).collect();
        let threads = first_tiles.len();
        let tile_count = first_tiles.first().map_or(0, |tile| window.elements() / tile.elements().max(1));
        let run_length = (tile_count / (FEWEST_RUNS * threads.max(1) as u64)).clamp(1, LONGEST_RUN) as usize;
        let tiles = Mutex::new(first_tiles.into_iter().chain(tiles));
        let reduce_share = async |fetcher: &mut Fetcher<'_>| -> Result<Reduction> {
            let next_run = || Vec::from_iter(tiles.lock().expect("no holder panics").by_ref().take(run_length));
            let share = std::iter::repeat_with(next_run).take_while(|run| !run.is_empty()).flatten();
            let mut reduction = new_reduction();
            match gpu {
                Some(gpu) => gpu.reduce(fetcher, view, share, &mut reduction, None).await?,
                None => reduction.add_tiles(fetcher, view, minus, share).await?,
            }
            Ok(reduction)
        };
        if threads <= 1 {
            // The caller's reader keeps the bytes, which it needs again for the scale map and single values.
            return reduce_share(fetcher).await;
        }

        let work = async || -> Result<(Reduction, Cost)> {
            let source = WorkerSource::new(self.source);
            let mut fetcher = Fetcher::new(&source);
            let reduction = reduce_share(&mut fetcher).await?;
            source.ensure_unchanged()?;
            Ok((reduction, fetcher.cost))
        };
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(|| runtime::block_on(work()))).collect();
            let mut whole: Option<Reduction> = None;
            for worker in workers {
                let (share, cost) = worker.join().map_err(|_| Error::Internal("a thread failed".to_owned()))??;
                fetcher.cost += cost;
                match &mut whole {
                    Some(whole) => whole.merge(share),
                    None => whole = Some(share),
                }
            }
            Ok(whole.unwrap_or_else(new_reduction))
        })
    }
}
