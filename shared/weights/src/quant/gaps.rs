//! Reads a window of a plain matrix line by line, where one read would be mostly of the gaps between its lines.
//!
//! That is how a transposed tensor is put in order while each of its bytes is read once. Only a local file is read
//! so, as a request costs far more than the bytes that it saves.

use bytes::Bytes;

use super::{Fetcher, Order, Part, StoredMatrix, Window};
use crate::source::SourceError;

/// Reading so many bytes costs about as much as asking the system for them does.
const SHORTEST_GAP: u64 = 1024;

/// The bytes in all gaps together, below which they do not matter.
const FEWEST_IN_GAPS: u64 = 1 << 20;

impl StoredMatrix {
    /// Whether `window` is better read line by line.
    pub(crate) fn has_gaps(&self, window: &Window) -> bool {
        let (Some(width), Part::Range(range)) = (self.recipe.plain_width(), &self.parts[0]) else { return false };
        let lines = window.oriented(self.recipe.layout.order());
        let length = lines.width() * width;
        let gap = self.pitch().saturating_sub(length);
        range.at.is_local() && gap >= SHORTEST_GAP.max(length / 2) && gap * lines.height() >= FEWEST_IN_GAPS
    }

    /// The bytes from the start of one stored line to that of the next.
    fn pitch(&self) -> u64 {
        let layout = &self.recipe.layout;
        if layout.order() == Order::ByRows { layout.rows.stride / 8 } else { layout.columns.stride / 8 }
    }

    /// The elements in a `window` of a plain matrix in rows, and how many bytes apart its rows start among them.
    pub(crate) async fn rows(&self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<(Bytes, u64), SourceError> {
        let (Part::Range(stored), true) = (&self.parts[0], self.has_gaps(window)) else {
            return Ok((self.tile(fetcher, window.clone()).await?.bytes, self.pitch()));
        };
        let (cover, length) = (self.recipe.layout.cover(window), self.recipe.bytes_in(window) / window.height());
        if cover.end > stored.bytes {
            return Err(SourceError::other("a stored tensor is smaller than its format needs"));
        }
        let mut bytes = Vec::with_capacity((length * window.height()) as usize);
        for start in (0..window.height()).map(|row| stored.offset + cover.start + row * self.pitch()) {
            bytes.extend_from_slice(&fetcher.read_file(&stored.at, start..start + length).await?);
        }
        Ok((bytes.into(), length))
    }
}
