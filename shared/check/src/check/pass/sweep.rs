//! A file that is read from front to back, as a [`Source`] for the scans of its weights.
//!
//! A scan asks for its bytes in order, so its reads can be the very ones that are hashed. Only what lies out of that
//! order, such as scales that are stored far from their codes, is read a second time.

use std::future::poll_fn;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::channel::mpsc;
use futures::lock::Mutex;

use super::PassUnit;
use crate::check::range_hashers::RangeHashers;
use crate::digest::Algorithm;
use crate::source::{Located, Location, Reader, Reading, Source, SourceError, Span};
use crate::work::Advance;

/// The bytes in a block of SHA-256.
const BLOCK: u64 = 64;

/// What no scan wants is read in pieces of this size.
const PIECE: u64 = 256 << 10;

/// A read that starts further ahead is of something else than the weight's codes. To follow it would skip them.
const LONGEST_SKIP: u64 = 4096;

pub struct Sweep<'a> {
    source: &'a dyn Source,
    at: &'a Location,
    state: Mutex<State<'a>>,
}

struct State<'a> {
    source: &'a dyn Source,
    unit: &'a PassUnit,
    /// A remote file comes in one long answer. A local one is read in just the ranges that are asked for.
    stream: Option<Reader<'a, dyn Source + 'a>>,
    /// All before this has been handed on.
    position: u64,
    /// The last bytes before `position`.
    held: Bytes,
    tensors: RangeHashers<'a>,
    pieces: mpsc::Sender<Bytes>,
    advance: Advance<'a>,
    /// Why the file cannot be read on.
    failure: Option<SourceError>,
}

impl<'a> Sweep<'a> {
    pub fn new(source: &'a dyn Source, unit: &'a PassUnit, advance: Advance<'a>, pieces: mpsc::Sender<Bytes>) -> Self {
        let state = State {
            source,
            unit,
            stream: (!unit.at.is_local()).then(|| Reader::new(source, &unit.at)),
            position: 0,
            held: Bytes::new(),
            tensors: RangeHashers::new(&unit.tensors),
            pieces,
            advance,
            failure: None,
        };
        Self { source, at: &unit.at, state: Mutex::new(state) }
    }

    /// Reads on until `offset` is near, or the file ends.
    pub async fn pass_to(&self, offset: u64) -> Result<(), SourceError> {
        let mut state = self.state.lock().await;
        while state.position.saturating_add(LONGEST_SKIP) < offset {
            let before = state.position;
            if state.stream.is_none() && before == state.unit.size {
                break;
            }
            state.read_on(before..(offset - BLOCK).min(before + PIECE)).await?;
            if state.position == before {
                break;
            }
        }
        Ok(())
    }

    /// A scan takes a failed read for its own, but after one the file's digest cannot be computed either.
    pub async fn ensure_sound(&self) -> Result<(), SourceError> {
        self.state.lock().await.failure.take().map_or(Ok(()), Err)
    }

    /// Reads the rest, and gives the size of the file and the digests of its tensors.
    pub async fn finish(self) -> Result<(u64, Vec<String>), SourceError> {
        self.pass_to(u64::MAX).await?;
        let State { unit, position, tensors, .. } = self.state.into_inner();
        if unit.at.is_local() && self.source.read(&unit.at, position..position + 1).await.is_ok() {
            return Err(SourceError::changed());
        }
        if unit.size != position && unit.algorithms.contains(&Algorithm::GitBlob) {
            return Err(SourceError::other("its size was not known beforehand, which a git blob id needs"));
        }
        Ok((position, tensors.finish().ok_or_else(SourceError::ends_early)?))
    }
}

impl State<'_> {
    fn held_start(&self) -> u64 {
        self.position - self.held.len() as u64
    }

    /// Reads up to the end of `range` or of the file, and then holds all of `range` that there is.
    /// `range` starts no earlier than the held bytes do.
    async fn read_on(&mut self, range: Range<u64>) -> Result<(), SourceError> {
        // Waiting before the read, and not after it, lets the scan have the bytes while they are in the cache.
        poll_fn(|context| self.pieces.poll_ready(context)).await.map_err(|_| SourceError::cancelled())?;
        let start = range.start.min(self.position);
        let bytes = match &mut self.stream {
            Some(stream) => {
                let mut bytes = self.held[self.held.len() - (self.position - start) as usize..].to_vec();
                while stream.position() < range.end
                    && let Some(piece) = stream.next(None).await?
                {
                    bytes.extend_from_slice(&piece);
                }
                Bytes::from(bytes)
            }
            // The few bytes of an overlap cost less to read again than the rest would to copy.
            None => {
                self.source.read(&self.unit.at, start..range.end.next_multiple_of(BLOCK).min(self.unit.size)).await?
            }
        };
        let new = bytes.slice((self.position - start) as usize..);
        let length = new.len() as u64;
        (self.position, self.held) = (self.position + length, bytes);
        self.tensors.update(&new);
        let is_wanted = length == 0 || self.pieces.start_send(new).is_ok();
        if is_wanted && (self.advance)(length) { Ok(()) } else { Err(SourceError::cancelled()) }
    }
}

#[async_trait(?Send)]
impl Source for Sweep<'_> {
    async fn locate(&self, at: &Location) -> Result<Located, SourceError> {
        self.source.locate(at).await
    }

    async fn open(&self, at: &Location, span: Span) -> Result<Reading, SourceError> {
        self.source.open(at, span).await
    }

    async fn pause(&self, duration: Duration) {
        self.source.pause(duration).await;
    }

    async fn read(&self, at: &Location, range: Range<u64>) -> Result<Bytes, SourceError> {
        let mut state = self.state.lock().await;
        if at != self.at || !(state.held_start()..=state.position + LONGEST_SKIP).contains(&range.start) {
            return self.source.read(at, range).await;
        }
        if range.end > state.position {
            state.read_on(range.clone()).await.inspect_err(|error| state.failure = Some(error.clone()))?;
        }
        if range.end > state.position {
            return Err(SourceError::ends_early());
        }
        let held_start = state.held_start();
        Ok(state.held.slice((range.start - held_start) as usize..(range.end - held_start) as usize))
    }
}
