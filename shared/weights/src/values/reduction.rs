//! Boils a window down to its statistics and, for a preview, a picture and a histogram.

use super::{Stats, each_batch};
use crate::quant::{Fetcher, Order, Tile, Window};
use crate::source::SourceError;
use crate::tensor::TensorView;

/// The histogram's range is unknown until every value is seen, so values are first counted by
/// this many of their leading bits. That places each to within 0.2%.
pub const FINE_BITS: u32 = 18;

#[derive(Clone, Debug, PartialEq)]
pub struct Plot {
    pub window: Window,
    /// Rows and columns to a pixel.
    pub step: [u64; 2],
    /// Pixels across.
    pub width: usize,
    /// For each pixel, the bits of the value furthest from zero, with the sign moved to the end.
    /// That ranks NaN above infinity above all else, so no such value is averaged away.
    pub peaks: Vec<u32>,
    pub fine: Vec<u64>,
    /// How often each code occurs, for codes of up to eight bits.
    pub codes: Vec<u64>,
    /// The level of each code.
    pub levels: Vec<f32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reduction {
    pub stats: Stats,
    pub plot: Option<Plot>,
}

impl Plot {
    /// With at most `pixels` down and across.
    fn new(window: &Window, pixels: [u64; 2]) -> Self {
        let step = [window.height().div_ceil(pixels[0]).max(1), window.width().div_ceil(pixels[1]).max(1)];
        let (height, width) = (window.height().div_ceil(step[0]) as usize, window.width().div_ceil(step[1]) as usize);
        let (peaks, fine) = (vec![0; height * width], vec![0; 1 << FINE_BITS]);
        Self { window: window.clone(), step, width, peaks, fine, codes: vec![0; 256], levels: Vec::new() }
    }

    /// The position in `peaks` of the first pixel of `row`.
    pub fn row_pixel(&self, row: u64) -> usize {
        ((row - self.window.rows.start) / self.step[0]) as usize * self.width
    }

    pub fn column_pixel(&self, column: u64) -> usize {
        ((column - self.window.columns.start) / self.step[1]) as usize
    }

    fn add_row(&mut self, row: u64, first_column: u64, values: &[f32]) {
        values.iter().for_each(|value| self.fine[(value.to_bits() >> (32 - FINE_BITS)) as usize] += 1);
        let step = self.step[1];
        let (head, rest) = values
            .split_at((step - (first_column - self.window.columns.start) % step).min(values.len() as u64) as usize);
        let runs = [head].into_iter().chain(rest.chunks(step.min(u32::MAX.into()) as usize));
        let first = self.row_pixel(row) + self.column_pixel(first_column);
        for (peak, run) in self.peaks[first..].iter_mut().zip(runs) {
            *peak = run.iter().fold(*peak, |peak, value| peak.max(value.to_bits().rotate_left(1)));
        }
    }

    /// Notes the levels of a tile's codes, and tells whether those are to be counted.
    pub fn counts_codes_of(&mut self, tile: &Tile) -> bool {
        let bits = tile.recipe.layout.bits;
        if bits <= 8 && self.levels.is_empty() {
            self.levels = tile.table[..1 << bits].to_vec();
        }
        bits <= 8
    }

    fn merge(&mut self, other: Self) {
        self.peaks.iter_mut().zip(other.peaks).for_each(|(own, other)| *own = other.max(*own));
        self.fine
            .iter_mut()
            .zip(other.fine)
            .chain(self.codes.iter_mut().zip(other.codes))
            .for_each(|(own, other)| *own += other);
        if self.levels.is_empty() {
            self.levels = other.levels;
        }
    }
}

/// An infinity or a NaN that both sides have is no difference.
pub fn subtract(values: &mut [f32], base: &[f32]) {
    for (value, &before) in values.iter_mut().zip(base) {
        *value = if *value == before || value.is_nan() && before.is_nan() { 0.0 } else { *value - before };
    }
}

impl Reduction {
    pub fn with_plot(window: &Window, pixels: [u64; 2]) -> Self {
        Self { stats: Stats::default(), plot: Some(Plot::new(window, pixels)) }
    }

    pub fn add_tile(&mut self, tile: &Tile) {
        let Some(plot) = &mut self.plot else { return self.stats.add_tile(tile) };
        if plot.counts_codes_of(tile) {
            tile.window.rows.clone().for_each(|row| tile.count_codes(row, &mut plot.codes));
        }
        let mut values = Vec::new();
        for batch in tile.window.short_batches(Order::ByRows) {
            tile.decode_in(Order::ByRows, &batch, &mut values);
            self.add(tile, &batch, &values);
        }
    }

    /// Adds the `tiles` of `view`, less those of `minus` if there is one. Equal values give zero, NaN included.
    pub async fn add_tiles(
        &mut self,
        fetcher: &mut Fetcher<'_>,
        view: &TensorView,
        minus: Option<&TensorView>,
        tiles: impl Iterator<Item = Window>,
    ) -> Result<(), SourceError> {
        let mut reader = view.reader();
        let mut minus = minus.map(TensorView::reader);
        for window in tiles {
            let tile = reader.tile(fetcher, window.clone()).await?;
            match &mut minus {
                None => self.add_tile(&tile),
                Some(minus) => each_batch(&minus.tile(fetcher, window).await?, &tile, |batch, before, values| {
                    subtract(values, before);
                    self.add(&tile, batch, values);
                }),
            }
        }
        Ok(())
    }

    fn add(&mut self, tile: &Tile, batch: &Window, values: &[f32]) {
        self.stats.add_batch(tile, batch, Order::ByRows, values);
        if let Some(plot) = &mut self.plot {
            for (row, values) in batch.rows.clone().zip(values.chunks(batch.width() as usize)) {
                plot.add_row(row, batch.columns.start, values);
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.stats.merge(&other.stats);
        if let (Some(own), Some(other)) = (&mut self.plot, other.plot) {
            own.merge(other);
        }
    }
}
