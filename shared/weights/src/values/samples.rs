//! A hash of each sample of an array of data, by which zero and repeated samples are found in the pass of a scan.
//!
//! A sample is one index of the first axis. The hashes of its pieces are added up, so tiles may cut it anywhere.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

use crate::quant::{Tile, Window, matrix};

/// How the samples of one array are hashed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SampleSearch {
    /// The rows of its matrix that make up one sample.
    pub rows_each: u64,
    /// Only a hash that starts with this many zero bits is kept, which bounds the memory for a huge cache. Equal
    /// samples are then kept or dropped together.
    pub thinning: u32,
}

/// Neighbouring samples with equal values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SampleRun {
    pub samples: Range<u64>,
    /// Zero if all their bytes are.
    pub hash: u64,
}

/// The rows of the matrix of an array of this `shape` that one sample takes. A vector has no samples.
pub fn rows_of_sample(shape: &[u64]) -> Option<u64> {
    let samples = shape.first().filter(|_| shape.len() > 1)?;
    matrix(shape)[0].checked_div(*samples).filter(|&rows| rows > 0)
}

/// The hashes of the samples in one window, as its tiles come in.
pub(super) struct SampleHashes {
    search: SampleSearch,
    first: u64,
    hashes: Vec<u64>,
}

impl SampleHashes {
    /// `window` holds whole samples.
    pub fn new(search: SampleSearch, window: &Window) -> Self {
        let count = window.height() / search.rows_each;
        Self { search, first: window.rows.start / search.rows_each, hashes: vec![0; count as usize] }
    }

    pub fn add_tile(&mut self, tile: &Tile) {
        let (rows, rows_each) = (tile.window.rows.clone(), self.search.rows_each);
        let (mut sample, mut row_in_sample) = ((rows.start / rows_each - self.first) as usize, rows.start % rows_each);
        for row in rows {
            let bytes = tile.row_bytes(row);
            if bytes.iter().any(|&byte| byte != 0) {
                let piece = FixedState::default().hash_one((row_in_sample, tile.window.columns.start, &*bytes));
                self.hashes[sample] = self.hashes[sample].wrapping_add(piece);
            }
            row_in_sample += 1;
            if row_in_sample == rows_each {
                (sample, row_in_sample) = (sample + 1, 0);
            }
        }
    }

    pub fn into_runs(self) -> Vec<SampleRun> {
        let (mut runs, mut start) = (Vec::new(), self.first);
        for equal in self.hashes.chunk_by(|a, b| a == b) {
            let (hash, end) = (equal[0], start + equal.len() as u64);
            if equal.len() > 1 || hash.leading_zeros() >= self.search.thinning {
                runs.push(SampleRun { samples: start..end, hash });
            }
            start = end;
        }
        runs
    }
}
