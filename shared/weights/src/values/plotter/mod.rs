//! Adds tiles to a picture, its histograms and its statistics.
//!
//! Most weights have few different values: 16-bit floats have 65,536, and four-bit codes have sixteen for each
//! scale. Those are only counted, and the counts then give the histogram and the statistics.

mod peaks;
#[cfg(test)]
mod tests;

use half::f16;
use shardlens_kernels::{self as kernels, NibbleTally};

use self::peaks::Peaks;
use super::{FEWEST_FOR_KERNELS, FINE_BITS, Plot, Stats};
use crate::quant::{Codebook, Order, Tile, Window};

/// Counts have 32 bits, so they are settled once this many values are in them. No tile has as many.
const MOST_COUNTED: u64 = 1 << 31;

/// The tiles are all of one view. Nothing is complete before [`Plotter::finish`].
pub(super) struct Plotter<'a> {
    stats: &'a mut Stats,
    plot: &'a mut Plot,
    peaks: Peaks<u32>,
    halves: Option<Halves>,
    nibbles: Option<NibbleTally>,
    /// The values in those two.
    counted: u64,
}

/// What is gathered of 16-bit floats, without decoding them.
struct Halves {
    value: fn(u16) -> f32,
    /// The key of infinity.
    first_bad_key: u16,
    peaks: Peaks<u16>,
    counts: Box<[u32; 1 << 16]>,
}

impl Halves {
    fn new(levels: &Codebook) -> Option<Self> {
        fn bf16(code: u16) -> f32 {
            f32::from_bits(u32::from(code) << 16)
        }
        fn f16(code: u16) -> f32 {
            f16::from_bits(code).to_f32()
        }
        let (value, infinity, peaks): (fn(u16) -> f32, u16, _) = match levels {
            Codebook::BF16 => (bf16, 0x7f80, Peaks::new(|key: u16| key_of(bf16(key.rotate_right(1))))),
            Codebook::F16 => (f16, 0x7c00, Peaks::new(|key: u16| key_of(f16(key.rotate_right(1))))),
            _ => return None,
        };
        let counts = vec![0; 1 << 16].try_into().ok()?;
        Some(Self { value, first_bad_key: infinity << 1, peaks, counts })
    }
}

fn key_of(value: f32) -> u32 {
    value.to_bits().rotate_left(1)
}

fn fine_bin(value: f32) -> usize {
    (value.to_bits() >> (32 - FINE_BITS)) as usize
}

impl<'a> Plotter<'a> {
    pub fn new(stats: &'a mut Stats, plot: &'a mut Plot) -> Self {
        Self { stats, plot, peaks: Peaks::new(|key| key), halves: None, nibbles: None, counted: 0 }
    }

    pub fn add_tile(&mut self, tile: &Tile) {
        let has_codes = !self.plot.is_only_picture() && self.plot.counts_codes_of(tile);
        let may_count = !self.plot.is_only_picture() && tile.window.elements() >= FEWEST_FOR_KERNELS;
        if may_count && self.count_halves(tile).or_else(|| self.count_nibbles(tile)).is_some() {
            self.counted += tile.window.elements();
            if self.counted >= MOST_COUNTED || self.nibbles.as_ref().is_some_and(NibbleTally::is_crowded) {
                self.settle_counts();
            }
            return;
        }
        if has_codes {
            tile.count_codes(&mut self.plot.codes);
        }
        let mut values = Vec::new();
        for batch in tile.window.short_batches(tile.order()) {
            tile.decode_in(tile.order(), &batch, &mut values);
            self.add_values(tile, &batch, tile.order(), &values);
        }
    }

    /// Adds the `values` of a short `batch` of `tile`, which come in `order`.
    pub fn add_values(&mut self, tile: &Tile, batch: &Window, order: Order, values: &[f32]) {
        if !self.plot.is_only_picture() {
            self.stats.add_batch(tile, batch, order, values);
            let fine = &mut self.plot.fine[..1 << FINE_BITS];
            values.iter().for_each(|&value| fine[fine_bin(value)] += 1);
        }
        let (span, batch) = (tile.window.oriented(order).columns, batch.oriented(order));
        for (line, values) in batch.rows.clone().zip(values.chunks(batch.width() as usize)) {
            let keys = self.peaks.keys_for(self.plot, order, line, &span);
            kernels::raise_keys(&mut keys[(batch.columns.start - span.start) as usize..], values);
        }
    }

    /// `None`, with nothing counted, unless `tile` has plain 16-bit floats that are all finite. Counts cannot tell
    /// where a value is that is not.
    fn count_halves(&mut self, tile: &Tile) -> Option<()> {
        let lines = tile.plain_lines().filter(|_| tile.recipe.layout.bits == 16)?;
        if self.halves.is_none() {
            self.halves = Halves::new(&tile.recipe.levels);
        }
        let (halves, window) = (self.halves.as_mut()?, tile.window.oriented(tile.order()));
        let mut highest = 0;
        for (line, codes) in window.rows.zip(lines.clone()) {
            let keys = halves.peaks.keys_for(self.plot, tile.order(), line, &window.columns);
            highest = kernels::raise_half_keys(keys, codes.as_chunks().0).max(highest);
        }
        (highest < halves.first_bad_key).then(|| {
            lines.for_each(|codes| kernels::count_halves(&mut halves.counts, codes.as_chunks().0));
        })
    }

    /// The same for four-bit codes whose scales are floats of eight bits.
    fn count_nibbles(&mut self, tile: &Tile) -> Option<()> {
        let scale = &tile.recipe.scaling.as_ref()?.scale;
        let nibbles = tile.scaled_nibbles().filter(|_| matches!(scale.levels, Codebook::E4M3 | Codebook::E8M0))?;
        if !nibbles.are_surely_finite() {
            return None;
        }
        let window = &tile.window;
        for (row, of_row) in window.rows.clone().zip(nibbles.pieces(window.width() as usize)) {
            of_row.raise_keys(self.peaks.keys_for(self.plot, Order::ByRows, row, &window.columns));
        }
        self.nibbles.get_or_insert_default().add(nibbles);
        Some(())
    }

    /// Moves all counts into the statistics and the histograms.
    fn settle_counts(&mut self) {
        let Plot { fine, codes, levels, .. } = self.plot;
        let mut add = |value: f32, count: u32| {
            if count > 0 {
                self.stats.merge(&Stats::of_repeated(value.into(), count.into()));
                fine[fine_bin(value)] += u64::from(count);
            }
        };
        if let Some(halves) = &mut self.halves {
            let used = (0..=u16::MAX).zip(halves.counts.iter_mut()).filter(|(_, count)| **count > 0);
            used.for_each(|(code, count)| add((halves.value)(code), std::mem::take(count)));
        }
        for (scale, counts) in self.nibbles.iter_mut().flat_map(NibbleTally::drain) {
            for (code, count) in counts.into_iter().enumerate() {
                add(levels[code] * scale, count);
                codes[code] += u64::from(count);
            }
        }
        self.counted = 0;
    }

    pub fn finish(mut self) {
        self.settle_counts();
        self.peaks.hand_in(self.plot);
        if let Some(halves) = &mut self.halves {
            halves.peaks.hand_in(self.plot);
        }
    }
}
