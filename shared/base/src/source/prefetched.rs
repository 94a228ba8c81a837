//! Ranges that are read before they are needed, in few requests and many at once.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;

use super::{Located, Location, Reading, Source, SourceError, Span};

/// Ranges that lie this close are read as one, since the bytes between cost less than a request does.
const LARGEST_GAP: u64 = 256 << 10;

/// Nothing more is joined to a request of this size, so that several can share the work.
const LONGEST_JOINED: u64 = 8 << 20;

/// A source that answers reads of its ranges from memory, and passes all else on.
pub struct Prefetched<'a> {
    source: &'a dyn Source,
    /// For each file, in the order of their starts. A failure is kept too, so that it is not met again and again.
    fetched: HashMap<&'a Location, Vec<Fetched>>,
}

type Fetched = (Range<u64>, Result<Bytes, SourceError>);

impl<'a> Prefetched<'a> {
    /// Reads all `ranges`, with up to `at_once` requests in flight.
    pub async fn new(source: &'a dyn Source, ranges: Vec<(&'a Location, Range<u64>)>, at_once: usize) -> Self {
        let request =
            async |(at, range): (&'a Location, Range<u64>)| (at, (range.clone(), source.read(at, range).await));
        let mut answers = futures::stream::iter(joined_ranges(ranges)).map(request).buffered(at_once);
        let mut fetched: HashMap<&Location, Vec<Fetched>> = HashMap::new();
        while let Some((at, answer)) = answers.next().await {
            fetched.entry(at).or_default().push(answer);
        }
        Self { source, fetched }
    }
}

/// The requests that cover `ranges`, file by file and in the order of their starts.
pub fn joined_ranges(ranges: Vec<(&Location, Range<u64>)>) -> Vec<(&Location, Range<u64>)> {
    let mut by_file: HashMap<&Location, Vec<Range<u64>>> = HashMap::new();
    for (at, range) in ranges.into_iter().filter(|(_, range)| !range.is_empty()) {
        by_file.entry(at).or_default().push(range);
    }
    let mut requests = Vec::new();
    for (at, ranges) in by_file {
        // A local read is nearly free, and so not worth any bytes that nobody wants.
        let gap = if at.is_local() { 4096 } else { LARGEST_GAP };
        requests.extend(joined(ranges, gap).into_iter().map(|range| (at, range)));
    }
    requests
}

/// Each of `ranges` lies within the last of the result that does not start after it.
fn joined(mut ranges: Vec<Range<u64>>, largest_gap: u64) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    let mut joined: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        let takes_in = |last: &Range<u64>| {
            let is_near = range.start <= last.end.saturating_add(largest_gap);
            range.start < last.end || is_near && range.end - last.start <= LONGEST_JOINED
        };
        match joined.last_mut() {
            Some(last) if takes_in(last) => last.end = last.end.max(range.end),
            _ => joined.push(range),
        }
    }
    joined
}

#[async_trait(?Send)]
impl Source for Prefetched<'_> {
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
        let of_file = self.fetched.get(at).map_or(&[][..], Vec::as_slice);
        let before = &of_file[..of_file.partition_point(|(held, _)| held.start <= range.start)];
        match before.last().filter(|(held, _)| range.end <= held.end) {
            Some((held, bytes)) => {
                Ok(bytes.clone()?.slice((range.start - held.start) as usize..(range.end - held.start) as usize))
            }
            None => self.source.read(at, range).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_are_joined_up_to_a_length() {
        let long = LONGEST_JOINED;
        assert_eq!(joined(vec![30..40, 0..10, 12..20, 2..4], 5), [0..20, 30..40]);
        assert_eq!(joined(vec![0..long, long..long + 9, long + 1..3 * long], 5), [0..long, long..3 * long]);
    }
}
