//! Threads that decode the tiles of one window, each into its place in one buffer.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, Scope};

use futures::future::{try_join, try_join_all};
use shardlens_shared::api::Progress;
use shardlens_shared::preview::PreviewTarget;
use shardlens_shared::quant::{Fetcher, Window};
use tokio::sync::oneshot;
use tracing::dispatcher;

use super::{Arrays, Watcher, watched};
use crate::error::{Error, Result};
use crate::runtime;
use crate::source::{NativeSource, WorkerSource};

/// Fewer values than this are decoded in about the time that a thread takes to start.
const LEAST_FOR_A_THREAD: u64 = 1 << 18;

pub struct Filling<'a> {
    arrays: &'a Arrays,
    source: &'a NativeSource,
    target: &'a PreviewTarget,
    tiles: Vec<Window>,
    /// The buffer, cut as the rows are cut into tiles. Tiles that lie side by side share a band.
    bands: Vec<Mutex<&'a mut [u8]>>,
    band_height: u64,
    value_bytes: u64,
    bytes_done: AtomicU64,
}

impl<'a> Filling<'a> {
    pub fn new(
        arrays: &'a Arrays,
        source: &'a NativeSource,
        target: &'a PreviewTarget,
        buffer: &'a mut [u8],
    ) -> Result<Self> {
        let value_bytes = target.wide_type().map_or(size_of::<f32>() as u64, |wide| wide.bytes());
        if target.window.elements().checked_mul(value_bytes) != Some(buffer.len() as u64) {
            return Err(Error::Internal("the buffer does not have the size of the array".to_owned()));
        }
        let tiles: Vec<Window> =
            if buffer.is_empty() { Vec::new() } else { target.view.tiles(&target.window).collect() };
        let band_height = tiles.first().map_or(1, Window::height);
        let band_bytes = band_height * target.window.width().max(1) * value_bytes;
        let bands = buffer.chunks_mut(band_bytes as usize).map(Mutex::new).collect();
        Ok(Self { arrays, source, target, tiles, bands, band_height, value_bytes, bytes_done: AtomicU64::new(0) })
    }

    /// The calling thread is one of the `threads`.
    pub fn run(&self, threads: usize, watcher: Watcher) -> Result<()> {
        let worth_starting = (self.target.window.elements() / LEAST_FOR_A_THREAD).max(1) as usize;
        let threads = if self.target.view.is_sequential() { 1 } else { threads.min(worth_starting) };
        // Each thread takes tiles that follow one another. Two that took turns would both clear every new page.
        let mut shares = self.tiles.chunks(self.tiles.len().div_ceil(threads).max(1));
        let own_share = shares.next().unwrap_or_default();
        thread::scope(|scope| {
            let others = shares.map(|share| self.start(scope, share)).collect::<Result<Vec<_>>>()?;
            let failed = || Err(Error::Internal("a thread failed".to_owned()));
            let others = try_join_all(others.into_iter().map(async |end| end.await.unwrap_or_else(|_| failed())));
            watched(try_join(self.fill(own_share), others), || self.progress(), watcher).map(drop)
        })
    }

    /// Fills `tiles` on a new thread, which stops when the receiver is dropped.
    fn start<'s>(&'s self, scope: &'s Scope<'s, '_>, tiles: &'s [Window]) -> Result<oneshot::Receiver<Result<()>>> {
        let (mut sender, receiver) = oneshot::channel();
        let callers_log = dispatcher::get_default(Clone::clone);
        let work = move || {
            let _log = dispatcher::set_default(&callers_log);
            let unless_dropped = async {
                tokio::select! {
                    result = self.fill(tiles) => Some(result),
                    () = sender.closed() => None,
                }
            };
            if let Some(result) = runtime::block_on(unless_dropped) {
                _ = sender.send(result);
            }
        };
        let started = thread::Builder::new().spawn_scoped(scope, work);
        started.map(|_| receiver).map_err(|error| Error::Internal(format!("a thread cannot be started: {error}")))
    }

    async fn fill(&self, tiles: &[Window]) -> Result<()> {
        let (view, source) = (&self.target.view, WorkerSource::new(self.source));
        let (fetcher, mut reader, mut values) = (&mut Fetcher::new(&source), view.reader(), Vec::new());
        let is_wide = self.target.wide_type().is_some();
        for window in tiles {
            if is_wide {
                self.paste(window, &view.stored_bytes(fetcher, window, self.value_bytes).await?);
            } else {
                let tile = reader.tile(fetcher, window.clone()).await?;
                for rows in window.batches() {
                    tile.decode(rows.clone(), &mut values);
                    self.paste(&Window { rows, columns: window.columns.clone() }, bytemuck::cast_slice(&values));
                }
            }
            self.bytes_done.fetch_add(window.elements() * self.value_bytes, Relaxed);
            // A local read never waits, so this is the only chance to be stopped.
            tokio::task::yield_now().await;
        }
        Ok(self.arrays.ensure_unchanged(&source, &view.files())?)
    }

    /// Puts the `bytes` of a `part` of one tile in their places.
    fn paste(&self, part: &Window, bytes: &[u8]) {
        let whole = &self.target.window;
        let [top, left] = [part.rows.start - whole.rows.start, part.columns.start - whole.columns.start];
        let in_bytes = |values: u64| (values * self.value_bytes) as usize;
        let mut band = self.bands[(top / self.band_height) as usize].lock().expect("no holder panics");
        let from_corner = &mut band[in_bytes(top % self.band_height * whole.width() + left)..];
        for (place, row) in from_corner.chunks_mut(in_bytes(whole.width())).zip(bytes.chunks(in_bytes(part.width()))) {
            place[..row.len()].copy_from_slice(row);
        }
    }

    fn progress(&self) -> Progress {
        let bytes = self.target.window.elements() * self.value_bytes;
        Progress { bytes, bytes_done: self.bytes_done.load(Relaxed), ..Progress::new("decoding", "weight", 1) }
    }
}
