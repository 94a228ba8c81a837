//! The digests of files whose weights are scanned in the same reading.
//!
//! Many files share the lanes of each core, as they do when they are only hashed. Few files leave cores idle, and
//! then each gets a second thread for its digests.

use std::sync::Arc;

use bytes::Bytes;
use futures::channel::{mpsc, oneshot};
use futures::future::{LocalBoxFuture, MaybeDone, maybe_done};
use futures::{FutureExt, StreamExt};
use shardlens_shared::check::{PassResults, PassUnit, Swept};
use shardlens_shared::digest::{Digests, Hasher};
use shardlens_shared::source::{Source, SourceError};
use shardlens_shared::work::{Advance, Unit};

use super::stream::{Feed, Input, Stream};
use crate::error::Result;
use crate::source::{NativeSource, WorkerSource};
use crate::work::{Done, Outcome};
use crate::{runtime, system};

/// How far a scan may get ahead of the thread that hashes its file.
const PIECES_AHEAD: usize = 8;

/// Whether `units` are local, and so many that each of `threads` would have more than the largest to do.
pub fn suit_lanes(units: &[PassUnit], threads: usize) -> bool {
    let largest = units.iter().map(Unit::bytes).max().unwrap_or(0);
    let total = units.iter().map(Unit::bytes).fold(0, u64::saturating_add);
    total / threads as u64 > largest && units.iter().flat_map(Unit::files).all(|at| at.is_local())
}

pub async fn with_hashing_thread(unit: &PassUnit, source: &dyn Source, advance: Advance<'_>) -> Result<PassResults> {
    let (pieces, to_hash) = mpsc::channel::<Bytes>(PIECES_AHEAD);
    let (done, digests) = oneshot::channel();
    let mut hasher = Hasher::new(&unit.algorithms, unit.size);
    system::detach(move || {
        futures::executor::block_on_stream(to_hash).for_each(|piece| hasher.update(&piece));
        _ = done.send(hasher.finish());
    })?;
    let swept = unit.sweep(source, advance, pieces).await?;
    Ok(swept.with_digests(digests.await.map_err(|_| SourceError::cancelled())?))
}

impl Input for PassUnit {
    type Feed = PassFeed;

    fn size(&self) -> u64 {
        self.size
    }

    fn open(self, source: &Arc<NativeSource>, _: usize) -> Result<Stream<PassFeed>, SourceError> {
        let (source, left, algorithms) = (source.clone(), self.size, self.algorithms.clone());
        let (sender, pieces) = mpsc::channel(0);
        let sweep = async move {
            let files = WorkerSource::new(&source);
            // The lanes count the bytes, and cancel by asking for no more.
            let swept = self.sweep(&files, &|_| true, sender).await?;
            Ok(Done { output: swept, version: files.confirmed_version(&self.files())? })
        };
        let feed = PassFeed { sweep: maybe_done(sweep.boxed_local()), pieces, piece: Bytes::new(), left };
        Ok(Stream::new(feed, left, &algorithms))
    }
}

/// A sweep that goes on, on the thread of the lanes, whenever its lane needs the next piece.
pub struct PassFeed {
    sweep: MaybeDone<LocalBoxFuture<'static, Result<Done<Swept>, SourceError>>>,
    pieces: mpsc::Receiver<Bytes>,
    piece: Bytes,
    /// The bytes after `piece`.
    left: u64,
}

impl PassFeed {
    fn outcome(&mut self) -> Result<Done<Swept>, SourceError> {
        runtime::block_on(&mut self.sweep);
        std::pin::Pin::new(&mut self.sweep).take_output().unwrap_or_else(|| Err(SourceError::cancelled()))
    }
}

impl Feed for PassFeed {
    type Output = PassResults;

    fn piece(&self) -> &[u8] {
        &self.piece
    }

    fn is_at_end(&self) -> bool {
        self.left == 0
    }

    fn read_on(&mut self, _: bool) -> Result<(), SourceError> {
        // Freed first, so that the next read gets memory that is still in the cache.
        self.piece = Bytes::new();
        let next = runtime::block_on(async {
            tokio::select! {
                biased;
                () = &mut self.sweep => self.pieces.next().await,
                piece = self.pieces.next() => piece,
            }
        });
        self.piece = next.ok_or_else(|| self.outcome().err().unwrap_or_else(SourceError::ends_early))?;
        self.left -= self.piece.len() as u64;
        Ok(())
    }

    fn finish(mut self, digests: Digests) -> Outcome<PassResults> {
        let Done { output, version } = self.outcome()?;
        Ok(Done { output: output.with_digests(digests), version })
    }
}
