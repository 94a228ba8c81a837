//! One local file on its way to its digests.

use std::sync::Arc;

use shardlens_shared::digest::{Algorithm, Digests, Hasher};
use shardlens_shared::source::SourceError;

use super::kernel::{self, Lane, State};
use crate::source::NativeSource;
use crate::work::Outcome;

/// A file that waits to be hashed.
pub trait Input: Send + 'static {
    type Feed: Feed;

    /// Serves for scheduling only.
    fn size(&self) -> u64;

    fn open(self, source: &Arc<NativeSource>, largest_piece: usize) -> Result<Stream<Self::Feed>, SourceError>;
}

/// Gives the bytes of a file piece by piece. Each but the last is a whole number of blocks.
pub trait Feed {
    type Output: Send + 'static;

    fn piece(&self) -> &[u8];

    /// Whether no piece comes after this one.
    fn is_at_end(&self) -> bool;

    fn read_on(&mut self, has_idle_core: bool) -> Result<(), SourceError>;

    fn finish(self, digests: Digests) -> Outcome<Self::Output>;
}

pub struct Stream<F> {
    feed: F,
    /// How many bytes are to be hashed.
    length: u64,
    /// Bytes of the piece that are hashed.
    used: usize,
    read: u64,
    /// SHA-256 goes through the kernels, if it is wanted.
    sha256: Option<State>,
    others: Hasher,
}

impl<F: Feed> Stream<F> {
    pub fn new(feed: F, length: u64, algorithms: &[Algorithm]) -> Self {
        let others: Vec<Algorithm> = algorithms.iter().copied().filter(|&other| other != Algorithm::Sha256).collect();
        let sha256 = (others.len() < algorithms.len()).then_some(kernel::INITIAL);
        Self { feed, length, used: 0, read: 0, sha256, others: Hasher::new(&others, length) }
    }

    pub fn bytes_left(&self) -> u64 {
        self.length.saturating_sub(self.read) + (self.feed.piece().len() - self.used) as u64
    }

    /// Whole blocks that are read and not yet hashed.
    pub fn blocks_ready(&self) -> usize {
        (self.feed.piece().len() - self.used) / 64
    }

    pub fn is_at_end(&self) -> bool {
        self.feed.is_at_end()
    }

    /// Reads on, and returns how many bytes came. No blocks may be ready.
    pub fn refill(&mut self, has_idle_core: bool) -> Result<u64, SourceError> {
        self.feed.read_on(has_idle_core)?;
        let bytes = self.feed.piece();
        self.others.update(bytes);
        self.used = if self.sha256.is_some() { 0 } else { bytes.len() };
        self.read += bytes.len() as u64;
        Ok(bytes.len() as u64)
    }

    /// Hands `blocks` of the ready blocks to a kernel.
    pub fn lane(&mut self, blocks: usize) -> Option<Lane<'_>> {
        let ready = &self.feed.piece()[self.used..];
        self.used += blocks * 64;
        Some((self.sha256.as_mut()?, &ready.as_chunks().0[..blocks]))
    }

    pub fn finish(self) -> Outcome<F::Output> {
        let mut digests = self.others.finish();
        let tail = &self.feed.piece()[self.used..];
        digests.extend(self.sha256.map(|state| (Algorithm::Sha256, kernel::finish(state, tail, self.read))));
        self.feed.finish(digests)
    }
}
