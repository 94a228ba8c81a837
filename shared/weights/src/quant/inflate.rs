//! Reads ranges of what a deflate stream inflates to, in bounded memory.
//!
//! A stream can only be inflated front to back. Bookmarks of the decompressor's state keep a read
//! that goes back, as those of a transposed matrix do, from starting at the very front again.

use std::ops::Range;

use bytes::Bytes;
use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZError, MZFlush};

use super::{ByteRange, Fetcher};
use crate::source::SourceError;

/// The compressed bytes in one read, and the inflated ones in one step.
const INPUT_BYTES: u64 = 4 << 20;
const OUTPUT_BYTES: u64 = 256 << 10;

/// A bookmark takes about 43 kB. With more than this many, every second one is dropped.
const MOST_BOOKMARKS: usize = 64;
const FIRST_SPACING: u64 = 1 << 20;

/// A place in the stream, with all that it takes to go on from there.
#[derive(Clone)]
struct Cursor {
    state: Box<InflateState>,
    consumed: u64,
    inflated: u64,
}

pub struct Inflater {
    pub stream: ByteRange,
    cursor: Cursor,
    /// In the order of the stream, and never empty: the first is its start.
    bookmarks: Vec<Cursor>,
    /// The inflated bytes between two bookmarks.
    spacing: u64,
}

impl Inflater {
    pub fn new(stream: ByteRange) -> Self {
        let start = Cursor { state: InflateState::new_boxed(DataFormat::Raw), consumed: 0, inflated: 0 };
        Self { stream, cursor: start.clone(), bookmarks: vec![start], spacing: FIRST_SPACING }
    }

    /// The inflated bytes in `range`.
    pub async fn read(&mut self, fetcher: &mut Fetcher<'_>, range: Range<u64>) -> Result<Bytes, SourceError> {
        let nearest = &self.bookmarks[self.bookmarks.partition_point(|mark| mark.inflated <= range.start) - 1];
        if !(nearest.inflated..=range.start).contains(&self.cursor.inflated) {
            self.cursor = nearest.clone();
        }
        let mut skipped = vec![0; (range.start - self.cursor.inflated).min(OUTPUT_BYTES) as usize];
        while self.cursor.inflated < range.start {
            let length = (range.start - self.cursor.inflated).min(OUTPUT_BYTES) as usize;
            self.fill(fetcher, &mut skipped[..length]).await?;
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        for piece in bytes.chunks_mut(OUTPUT_BYTES as usize) {
            self.fill(fetcher, piece).await?;
        }
        Ok(bytes.into())
    }

    /// Inflates the next bytes into all of `output`.
    async fn fill(&mut self, fetcher: &mut Fetcher<'_>, mut output: &mut [u8]) -> Result<(), SourceError> {
        while !output.is_empty() {
            // Reads end at fixed places, so that the fetcher's last read serves many steps.
            let start = self.cursor.consumed;
            let end = (start + 1).next_multiple_of(INPUT_BYTES).min(self.stream.bytes);
            let input =
                if start < end { fetcher.read(&self.stream.clone().into(), start..end).await? } else { Bytes::new() };

            let step = inflate(&mut self.cursor.state, &input, output, MZFlush::None);
            self.cursor.consumed += step.bytes_consumed as u64;
            self.cursor.inflated += step.bytes_written as u64;
            output = &mut output[step.bytes_written..];
            if step.status == Err(MZError::Data) {
                return Err(self.damage("its deflated data is damaged"));
            }
            if step.bytes_consumed + step.bytes_written == 0 {
                return Err(self.damage("its deflated data ends before its values do"));
            }
        }
        self.leave_bookmark();
        Ok(())
    }

    fn leave_bookmark(&mut self) {
        if self.bookmarks.last().is_some_and(|last| self.cursor.inflated >= last.inflated + self.spacing) {
            self.bookmarks.push(self.cursor.clone());
        }
        if self.bookmarks.len() > MOST_BOOKMARKS {
            self.bookmarks = std::mem::take(&mut self.bookmarks).into_iter().step_by(2).collect();
            self.spacing *= 2;
        }
    }

    fn damage(&self, message: &str) -> SourceError {
        SourceError::other(message).about(self.stream.at.file_name())
    }
}
