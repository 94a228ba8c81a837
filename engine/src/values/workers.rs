//! Threads that share out the tiles of a window, each with a reader of its own.

use std::sync::Mutex;

use shardlens_shared::quant::{Fetcher, Window};
use shardlens_shared::source::{Cost, SourceError};
use shardlens_shared::values::Reduction;

use crate::source::{NativeSource, WorkerSource};

/// The tiles that fall to one thread.
pub type Share<'a> = &'a mut dyn Iterator<Item = Window>;

#[derive(Clone, Copy)]
pub struct TileWorkers<'a> {
    pub machine: &'a NativeSource,
    pub threads: usize,
}

impl TileWorkers<'_> {
    /// Merges what `work` makes of each share, and charges the reads to `fetcher`. Blocks its thread.
    pub async fn reduce<E: From<SourceError> + Send>(
        self,
        fetcher: &mut Fetcher<'_>,
        mut tiles: impl Iterator<Item = Window> + Send,
        work: impl AsyncFn(&mut Fetcher, Share) -> Result<Reduction, E> + Sync,
    ) -> Result<Reduction, E> {
        let first: Vec<Window> = tiles.by_ref().take(self.threads).collect();
        let (threads, mut tiles) = (first.len(), first.into_iter().chain(tiles));
        if threads <= 1 {
            // The caller's reader keeps the bytes, for the scale map and the single values.
            return work(fetcher, &mut tiles).await;
        }
        let (tiles, runtime) = (Mutex::new(tiles), tokio::runtime::Handle::current());
        let do_share = async || -> Result<(Reduction, Cost), E> {
            let worker_source = WorkerSource::new(self.machine);
            let mut fetcher = Fetcher::new(&worker_source);
            let mut share = std::iter::from_fn(|| tiles.lock().expect("no holder panics").next());
            let reduction = work(&mut fetcher, &mut share).await?;
            worker_source.ensure_unchanged()?;
            Ok((reduction, fetcher.cost))
        };
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(|| runtime.block_on(do_share()))).collect();
            let mut whole: Option<Reduction> = None;
            for worker in workers {
                let (reduction, cost) = worker.join().map_err(|_| SourceError::other("a thread failed"))??;
                fetcher.cost += cost;
                match &mut whole {
                    Some(whole) => whole.merge(reduction),
                    None => whole = Some(reduction),
                }
            }
            Ok(whole.unwrap_or_default())
        })
    }
}
