//! Threads that share out the tiles of one window, each with a reader of its own.

use std::collections::BTreeSet;
use std::sync::Mutex;

use shardlens_shared::quant::{Fetcher, Window};
use shardlens_shared::source::Cost;
use shardlens_shared::values::Reduction;

use super::device::{Device, Operation, Reduced};
use super::tiles::{Matrix, TileStream};
use crate::error::{Error, Result};
use crate::runtime;
use crate::source::{NativeSource, WorkerSource};

#[derive(Clone, Copy)]
pub struct TileWorkers<'a> {
    pub source: &'a NativeSource,
    pub threads: usize,
}

impl TileWorkers<'_> {
    /// Reduces `window` on `device`, and adds the cost of all reads to `fetcher`. Blocks its thread.
    pub async fn reduce(
        self,
        device: &dyn Device,
        matrix: Matrix<'_>,
        window: &Window,
        new_reduction: &(dyn Fn() -> Reduction + Sync),
        fetcher: &mut Fetcher<'_>,
    ) -> Result<Reduced> {
        let mut windows = matrix.cut(window, device.tile_size(Operation::Plot, matrix));
        // No more threads are started than there are tiles.
        let first_windows: Vec<Window> = windows.by_ref().take(self.threads).collect();
        let threads = first_windows.len();
        let mut windows = first_windows.into_iter().chain(windows);
        if threads <= 1 {
            // The caller's reader keeps the bytes, which it needs again for the scale map and single values.
            return device.reduce(&mut TileStream::new(matrix, fetcher, &mut windows), new_reduction).await;
        }

        let windows = Mutex::new(windows);
        let reduce_share = async || -> Result<(Reduced, Cost)> {
            let source = WorkerSource::new(self.source);
            let mut fetcher = Fetcher::new(&source);
            let mut share = std::iter::from_fn(|| windows.lock().expect("no holder panics").next());
            let reduced = device.reduce(&mut TileStream::new(matrix, &mut fetcher, &mut share), new_reduction).await?;
            source.ensure_unchanged()?;
            Ok((reduced, fetcher.cost))
        };
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(|| runtime::block_on(reduce_share()))).collect();
            let mut whole: Option<Reduction> = None;
            let mut devices = BTreeSet::new();
            for worker in workers {
                let (share, cost) = worker.join().map_err(|_| Error::Internal("a thread failed".to_owned()))??;
                fetcher.cost += cost;
                devices.insert(share.device);
                match &mut whole {
                    Some(whole) => whole.merge(share.reduction),
                    None => whole = Some(share.reduction),
                }
            }
            Ok(Reduced { reduction: whole.unwrap_or_default(), device: Vec::from_iter(devices).join(" and ") })
        })
    }
}
