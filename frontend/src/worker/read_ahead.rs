//! Serves a batch's many small reads from a few large ones, which are on their way while it computes.
//!
//! In a browser every read is a request, even one of a dropped file.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared, join_all, pending, select};
use shardlens_shared::source::{Located, Location, Reading, Source, SourceError, Span, joined_ranges};

const PIECE_BYTES: u64 = 4 << 20;
const PIECES_AHEAD: usize = 2;

/// Enough for the codes and the scales of two sides, each with those ahead of it.
const MOST_KEPT: usize = 16;

type Fetch<'a> = Shared<LocalBoxFuture<'a, Result<Bytes, SourceError>>>;

pub struct ReadAhead<'a> {
    source: &'a dyn Source,
    /// All that will be read, file by file and in order.
    pieces: Vec<(&'a Location, Range<u64>)>,
    /// By their places in `pieces`, the most recently wanted last.
    kept: RefCell<VecDeque<(usize, Fetch<'a>)>>,
}

impl<'a> ReadAhead<'a> {
    pub fn new(source: &'a dyn Source, planned: Vec<(&'a Location, Range<u64>)>) -> Self {
        let cut = |(at, Range { start, end }): (&'a Location, Range<u64>)| {
            (start..end).step_by(PIECE_BYTES as usize).map(move |from| (at, from..end.min(from + PIECE_BYTES)))
        };
        Self { source, pieces: joined_ranges(planned).into_iter().flat_map(cut).collect(), kept: RefCell::default() }
    }

    fn fetch(&self, place: usize) -> Fetch<'a> {
        let mut kept = self.kept.borrow_mut();
        let earlier = kept.iter().position(|(own, _)| *own == place).and_then(|position| kept.remove(position));
        let (source, (at, range)) = (self.source, self.pieces[place].clone());
        let fetch = earlier.map_or_else(|| source.read(at, range).shared(), |(_, fetch)| fetch);
        if kept.len() == MOST_KEPT {
            kept.pop_front();
        }
        kept.push_back((place, fetch.clone()));
        fetch
    }

    /// Also starts on the next pieces of its file, which get on only while they are polled.
    async fn piece(&self, place: usize) -> Result<Bytes, SourceError> {
        let is_of_same_file = |next: &usize| self.pieces.get(*next).is_some_and(|(at, _)| *at == self.pieces[place].0);
        let wanted = self.fetch(place);
        _ = wanted.clone().now_or_never();
        let ahead = (place + 1..=place + PIECES_AHEAD).take_while(is_of_same_file).map(|next| self.fetch(next));
        select(join_all(ahead).then(|_| pending()).boxed_local(), wanted).await.factor_first().0
    }
}

#[async_trait(?Send)]
impl Source for ReadAhead<'_> {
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
        let (mut parts, mut start) = (Vec::new(), range.start);
        while start < range.end {
            let Some(place) = self.pieces.iter().position(|(own, piece)| piece.contains(&start) && *own == at) else {
                return self.source.read(at, range).await;
            };
            let piece = &self.pieces[place].1;
            let end = piece.end.min(range.end);
            parts.push(self.piece(place).await?.slice((start - piece.start) as usize..(end - piece.start) as usize));
            start = end;
        }
        Ok(if let [only] = &parts[..] { only.clone() } else { parts.concat().into() })
    }
}
