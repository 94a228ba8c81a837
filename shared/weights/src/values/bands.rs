//! Which stretches of a matrix's rows hold any value but zero.
//!
//! The rows are divided into at most 64 bands. The first few values of a band nearly always settle it,
//! so this costs a sound matrix next to nothing, whichever device computes its statistics.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::quant::Tile;

/// Values of a row that are looked at one by one before all of it is decoded.
const PROBES: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowBands {
    rows: Range<u64>,
    /// A bit for each band in which a value other than zero was seen.
    filled: u64,
}

impl RowBands {
    pub fn of(rows: Range<u64>) -> Self {
        Self { rows, filled: 0 }
    }

    pub fn rows(&self) -> Range<u64> {
        self.rows.clone()
    }

    fn count(&self) -> u32 {
        (self.rows.end - self.rows.start).min(u64::BITS.into()) as u32
    }

    fn rows_of(&self, band: u32) -> Range<u64> {
        let height = u128::from(self.rows.end - self.rows.start);
        let start = |band: u32| self.rows.start + (height * u128::from(band) / u128::from(self.count())) as u64;
        start(band)..start(band + 1)
    }

    /// The band of each of `rows`, if they are among its own.
    pub fn bands_of(&self, rows: Range<u64>) -> impl Iterator<Item = u32> {
        let ends: Vec<u64> = (0..self.count()).map(|band| self.rows_of(band).end).collect();
        rows.map(move |row| ends.partition_point(|&end| end <= row) as u32)
    }

    /// Takes a bit for each band in which a value other than zero was seen.
    pub fn fill(&mut self, bands: u64) {
        self.filled |= bands;
    }

    fn empty_bands(&self) -> impl Iterator<Item = u32> + use<> {
        let filled = self.filled;
        (0..self.count()).filter(move |band| filled >> band & 1 == 0)
    }

    pub fn add_tile(&mut self, tile: &Tile) {
        let mut values = Vec::new();
        let probes = PROBES.min(tile.window.width() as usize);
        let starts_with_value = |row: u64| (0..probes).any(|n| tile.cell(row, n).value != 0.0);
        let mut has_value = |row: u64| {
            tile.decode(row..row + 1, &mut values);
            values.iter().any(|&value| value != 0.0)
        };
        for band in self.empty_bands() {
            let rows = self.rows_of(band);
            let mut in_tile = rows.start.max(tile.window.rows.start)..rows.end.min(tile.window.rows.end);
            let is_filled = in_tile.clone().take(PROBES).any(starts_with_value) || in_tile.any(&mut has_value);
            self.filled |= u64::from(is_filled) << band;
        }
    }

    /// Takes in what was seen in other tiles of the same rows.
    pub(crate) fn merge(&mut self, other: &Self) {
        *self = Self { rows: other.rows(), filled: self.filled | other.filled };
    }

    /// The runs of rows that are zero throughout. Each may in truth reach a little into the bands beside it.
    pub fn zero_runs(&self) -> Vec<Range<u64>> {
        let mut runs: Vec<Range<u64>> = Vec::new();
        for rows in self.empty_bands().map(|band| self.rows_of(band)) {
            match runs.last_mut() {
                Some(run) if run.end == rows.start => run.end = rows.end,
                _ => runs.push(rows),
            }
        }
        runs
    }
}
