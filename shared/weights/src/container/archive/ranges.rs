//! Reads at any offset of a file, or of a part of one, and counts what that costs.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use bytes::Bytes;

use super::Stop;
use crate::human;
use crate::source::{Cost, Location, Source};

/// No read is shorter, since an archive's small records lie side by side.
const READ_AHEAD: u64 = 2048;

/// Offsets count from the start of the part.
pub struct Ranges<'a> {
    source: &'a dyn Source,
    at: &'a Location,
    /// Where the part lies in its file.
    pub part: Range<u64>,
    /// The first read and the latest one, with their offsets.
    kept: RefCell<Vec<(u64, Bytes)>>,
    cost: Cell<Cost>,
}

impl<'a> Ranges<'a> {
    pub fn new(source: &'a dyn Source, at: &'a Location, part: Range<u64>) -> Self {
        Self { source, at, part, kept: RefCell::default(), cost: Cell::default() }
    }

    pub fn size(&self) -> u64 {
        self.part.end - self.part.start
    }

    pub fn cost(&self) -> Cost {
        self.cost.get()
    }

    /// Exactly `length` bytes from `start`.
    pub async fn read(&self, start: u64, length: u64) -> Result<Bytes, Stop> {
        let Some(end) = start.checked_add(length).filter(|&end| end <= self.size()) else {
            return Err(Stop::damaged(format!("it refers to data past its end, from byte {}", human::number(start))));
        };
        let cut = |offset: u64, bytes: &Bytes| {
            let is_inside = offset <= start && end <= offset + bytes.len() as u64;
            is_inside.then(|| bytes.slice((start - offset) as usize..(end - offset) as usize))
        };
        let known = self.kept.borrow().iter().find_map(|(offset, bytes)| cut(*offset, bytes));
        if let Some(bytes) = known.or((length == 0).then(Bytes::new)) {
            return Ok(bytes);
        }

        let read_end = end.max(start.saturating_add(READ_AHEAD)).min(self.size());
        let bytes = self.source.read(self.at, self.part.start + start..self.part.start + read_end).await?;
        let mut cost = self.cost.get();
        cost += Cost { requests: 1, bytes: bytes.len() as u64, of_bytes: 0 };
        self.cost.set(cost);
        let mut kept = self.kept.borrow_mut();
        kept.truncate(1);
        kept.push((start, bytes.clone()));
        Ok(bytes.slice(..length as usize))
    }

    /// The first `length` bytes, or all if there are fewer.
    pub async fn start(&self, length: u64) -> Result<Bytes, Stop> {
        self.read(0, length.min(self.size())).await
    }
}
