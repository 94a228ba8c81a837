//! The digests of the tensors in a file, from one reading of it.

use std::ops::Range;

use sha2::{Digest, Sha256};

/// Hashes ranges of a file, which may overlap, as the file goes by from front to back.
pub struct RangeHashers<'a> {
    /// By their starts.
    ranges: &'a [Range<u64>],
    /// The bytes that have gone by.
    position: u64,
    /// One for each range that has begun. It is empty until that range ends.
    digests: Vec<String>,
    /// Those that have begun and not ended, by their place in `ranges`.
    open: Vec<(usize, Sha256)>,
}

impl<'a> RangeHashers<'a> {
    pub fn new(ranges: &'a [Range<u64>]) -> Self {
        Self { ranges, position: 0, digests: Vec::new(), open: Vec::new() }
    }

    pub fn update(&mut self, piece: &[u8]) {
        let (start, end) = (self.position, self.position + piece.len() as u64);
        while self.ranges.get(self.digests.len()).is_some_and(|next| next.start < end) {
            self.open.push((self.digests.len(), Sha256::new()));
            self.digests.push(String::new());
        }
        for (place, hasher) in &mut self.open {
            let range = &self.ranges[*place];
            let [from, to] = [range.start, range.end].map(|offset| (offset.clamp(start, end) - start) as usize);
            hasher.update(&piece[from..to]);
        }
        for (place, hasher) in self.open.extract_if(.., |(place, _)| self.ranges[*place].end <= end) {
            self.digests[place] = hex::encode(hasher.finalize());
        }
        self.position = end;
    }

    /// `None` if the file ended before some range did.
    pub fn finish(self) -> Option<Vec<String>> {
        (self.open.is_empty() && self.digests.len() == self.ranges.len()).then_some(self.digests)
    }
}
