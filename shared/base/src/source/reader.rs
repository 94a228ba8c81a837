//! Sequential reading on top of ranged requests that may be ignored, cut short or dropped.

use std::fmt;
use std::ops::{AddAssign, Range};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Body, Fault, Location, Source, SourceError, Span};
use crate::human;

/// Interruptions in a row, with no byte between them, that are tried again.
const RETRIES: u32 = 3;

/// What reading took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cost {
    pub requests: u64,
    pub bytes: u64,
    /// The size of the files read from, as far as it is known.
    pub of_bytes: u64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.bytes += other.bytes;
        self.of_bytes = self.of_bytes.saturating_add(other.of_bytes);
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, {}", human::count(self.requests, "request"), human::bytes(self.bytes))?;
        // Ranges overlap a little, so all of a small file may take more than its size.
        if self.of_bytes >= self.bytes.max(1) {
            write!(f, " of {}", human::bytes(self.of_bytes))?;
        }
        Ok(())
    }
}

struct Connection {
    body: Body,
    /// The offset of the body's next byte.
    offset: u64,
    /// Where the range that was asked for ends.
    end: Option<u64>,
}

/// Reads a file from front to back. If a server ignores `Range`, its one answer keeps serving
/// later reads, and is cut off when the reader is dropped.
pub struct Reader<'a, S: ?Sized> {
    source: &'a S,
    at: &'a Location,
    connection: Option<Connection>,
    position: u64,
    size: Option<u64>,
    version: Option<String>,
    failures: u32,
    cost: Cost,
}

impl<'a, S: Source + ?Sized> Reader<'a, S> {
    pub fn new(source: &'a S, at: &'a Location) -> Self {
        Self {
            source,
            at,
            connection: None,
            position: 0,
            size: None,
            version: None,
            failures: 0,
            cost: Cost::default(),
        }
    }

    /// The size of the file, once an answer has told it or the end has been reached.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn cost(&self) -> Cost {
        Cost { of_bytes: self.size.unwrap_or(0), ..self.cost }
    }

    /// Appends to `buffer` until the position is at least `end`, or the file ends.
    pub async fn fill(&mut self, buffer: &mut Vec<u8>, end: u64) -> Result<(), SourceError> {
        while self.position < end
            && let Some(piece) = self.next(Some(end)).await?
        {
            buffer.extend_from_slice(&piece);
        }
        Ok(())
    }

    /// The next piece, or `None` at the end of the file. A new request asks for bytes up to `end`.
    pub async fn next(&mut self, end: Option<u64>) -> Result<Option<Bytes>, SourceError> {
        loop {
            match self.try_next(end).await {
                Err(error) if error.fault == Fault::Interrupted && self.failures < RETRIES => {
                    self.connection = None;
                    self.source.pause(Duration::from_millis(200 << self.failures)).await;
                    self.failures += 1;
                }
                result => return result,
            }
        }
    }

    async fn try_next(&mut self, end: Option<u64>) -> Result<Option<Bytes>, SourceError> {
        while self.size.is_none_or(|size| self.position < size) {
            let Some(connection) = &mut self.connection else {
                self.connect(end).await?;
                continue;
            };
            let Some(piece) = connection.body.next().await.transpose()? else {
                let (reached, asked) = (connection.offset, connection.end);
                self.connection = None;
                match (asked == Some(reached), self.size) {
                    (true, _) => {}
                    (false, None) => self.size = Some(reached),
                    (false, Some(_)) => return Err(SourceError::new(Fault::Interrupted, "the answer ended early")),
                }
                continue;
            };
            let start = connection.offset;
            connection.offset += piece.len() as u64;
            self.cost.bytes += piece.len() as u64;
            if connection.offset > self.position {
                let unread = piece.slice((self.position - start) as usize..);
                self.position = connection.offset;
                self.failures = 0;
                return Ok(Some(unread));
            }
        }
        Ok(None)
    }

    async fn connect(&mut self, end: Option<u64>) -> Result<(), SourceError> {
        let end = end.map(|end| end.max(self.position + 1));
        let reading = self.source.open(self.at, Span { start: self.position, end }).await?;
        self.cost.requests += u64::from(reading.requests);
        if changed(&mut self.size, reading.size) || changed(&mut self.version, reading.version) {
            return Err(SourceError::other("the file was replaced while it was being read; try again"));
        }
        if reading.start > self.position {
            return Err(SourceError::other("the server answered with the wrong range"));
        }
        self.connection = Some(Connection { body: reading.body, offset: reading.start, end });
        Ok(())
    }
}

/// Remembers the first value seen, and tells whether a later one differs.
fn changed<T: PartialEq>(known: &mut Option<T>, seen: Option<T>) -> bool {
    match (&known, seen) {
        (Some(known), Some(seen)) => *known != seen,
        (None, seen) => {
            *known = seen;
            false
        }
        (_, None) => false,
    }
}

/// Reads a whole file, refusing as soon as it is known to exceed `limit` bytes.
pub async fn read_all(source: &dyn Source, at: &Location, limit: u64) -> Result<Vec<u8>, SourceError> {
    let mut reader = Reader::new(source, at);
    let mut bytes = Vec::new();
    while let Some(piece) = reader.next(None).await? {
        if reader.size().unwrap_or(0).max(reader.position()) > limit {
            return Err(SourceError::other(format!("it is larger than the limit of {}", human::bytes(limit))));
        }
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes)
}

/// Exactly the bytes in `range`.
pub async fn read_range<S: Source + ?Sized>(
    source: &S,
    at: &Location,
    range: Range<u64>,
) -> Result<Bytes, SourceError> {
    let mut reader = Reader { position: range.start, ..Reader::new(source, at) };
    let mut bytes = Vec::new();
    reader.fill(&mut bytes, range.end).await?;
    if reader.position < range.end {
        return Err(SourceError::ends_early());
    }
    Ok(Bytes::from(bytes).slice(..(range.end - range.start) as usize))
}
