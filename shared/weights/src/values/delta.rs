//! What an adapter should have added to a weight, for one window.

use std::cell::OnceCell;

use serde::{Deserialize, Serialize};
use shardlens_kernels::with_vectors;

use super::factors::Factors;
use super::fit::{Fit, Gain, Judge, Precision, Rounding, count_miscast};
use super::trace::DeltaTrace;
use super::{Comparison, Difference, FEWEST_FOR_KERNELS, each_batch, each_batch_of_pairs};
use crate::quant::{Fetcher, Tile, Window};
use crate::source::SourceError;
use crate::tensor::TensorView;

/// What should have been added to the base, and how it may have been rounded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExpectedDelta {
    /// Their product is the delta of the rows from `first_row` on. With none, nothing is added.
    pub factors: Option<[TensorView; 2]>,
    pub first_row: u64,
    pub scale: f32,
    /// For DoRA: the norm to which each row is scaled once the delta is added.
    pub magnitudes: Option<TensorView>,
    /// `None` if the merged weight is quantized, so that no one value has a bound.
    pub rounding: Option<Rounding>,
}

/// An [`ExpectedDelta`] with its factors read for one window.
pub(super) struct Fitting<'a> {
    delta: &'a ExpectedDelta,
    saved: Factors,
    /// As they are if a library rounds them to the model's dtype on loading, where that changes them.
    rounded: OnceCell<Option<Factors>>,
    /// For DoRA: each row's exact gain, and then those that coarser arithmetic gives.
    gains: Vec<Vec<Gain>>,
}

impl ExpectedDelta {
    /// Nothing is added, but the values are cast to a dtype of this precision.
    pub fn only_rounding(stored: Precision, base_is_rounded: bool) -> Self {
        let rounding = Rounding { stored, arithmetic: stored, base_is_rounded };
        Self { factors: None, first_row: 0, scale: 0.0, magnitudes: None, rounding: Some(rounding) }
    }

    /// The adapter's tensors that it reads.
    pub(super) fn views(&self) -> impl Iterator<Item = &TensorView> {
        self.factors.iter().flatten().chain(&self.magnitudes)
    }

    /// With magnitudes, `window` must have whole rows, and `base` is read once here for their norms.
    pub(super) async fn prepare(
        &self,
        fetcher: &mut Fetcher<'_>,
        base: &TensorView,
        window: &Window,
    ) -> Result<Fitting<'_>, SourceError> {
        let saved = self.read_factors(fetcher, window).await?;
        let gains = match &self.magnitudes {
            Some(magnitudes) => self.read_gains(fetcher, base, magnitudes, &saved).await?,
            None => Vec::new(),
        };
        Ok(Fitting { delta: self, saved, rounded: OnceCell::new(), gains })
    }

    async fn read_factors(&self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<Factors, SourceError> {
        let Some([left, right]) = &self.factors else {
            return Ok(Factors::new(window.clone(), 0, Vec::new(), Vec::new()));
        };
        let ranks = left.whole().columns;
        let rows = window.rows.start - self.first_row..window.rows.end - self.first_row;
        let left = left.read(fetcher, &Window { rows, columns: ranks.clone() }).await?;
        let right = right.read(fetcher, &Window { rows: ranks.clone(), columns: window.columns.clone() }).await?;
        Ok(Factors::new(window.clone(), ranks.end as usize, left, right))
    }

    async fn read_gains(
        &self,
        fetcher: &mut Fetcher<'_>,
        base: &TensorView,
        magnitudes: &TensorView,
        factors: &Factors,
    ) -> Result<Vec<Vec<Gain>>, SourceError> {
        let window = &factors.window;
        // For each row, the sums of the squares of `base + delta` and of the delta.
        let mut squares = vec![[0f64; 2]; window.height() as usize];
        let (mut reader, mut before) = (base.reader(), Vec::new());
        for tile in base.tiles(window) {
            let tile = reader.tile(fetcher, tile).await?;
            for row in tile.window.rows.clone() {
                tile.decode(row..row + 1, &mut before);
                let sums = factors.product(row, &tile.window.columns);
                let [of_sum, of_delta] = &mut squares[(row - window.rows.start) as usize];
                for (&base, &sum) in before.iter().zip(&*sums) {
                    *of_sum += f64::from(base + self.scale * sum).powi(2);
                    *of_delta += f64::from(self.scale * sum).powi(2);
                }
            }
        }
        let magnitudes = magnitudes.read(fetcher, &magnitudes.whole()).await?;
        let gains = |(squares, &magnitude): (&[f64; 2], &f32)| {
            Gain::candidates(self.rounding, magnitude, squares.map(|sum| sum.sqrt() as f32), window.width())
        };
        Ok(squares.iter().zip(&magnitudes[window.rows.start as usize..]).map(gains).collect())
    }
}

impl Fitting<'_> {
    /// Adds two tiles of one window to `comparison`.
    pub fn add_tiles(&self, base: &Tile, merged: &Tile, comparison: &mut Comparison) {
        let Some(rounding) = self.delta.rounding else { return self.add_quantized(base, merged, comparison) };
        if self.delta.factors.is_none() && !base.recipe.exceeds_f32() && !merged.recipe.exceeds_f32() {
            return add_cast(rounding, base, merged, comparison);
        }
        comparison.add_tiles(base, merged);
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for row in base.window.rows.clone() {
            base.decode(row..row + 1, &mut before);
            merged.decode(row..row + 1, &mut after);
            comparison.fit.get_or_insert_default().merge(&self.fit_row(rounding, row, &base.window, [&before, &after]));
        }
    }

    /// No file records how a merge was computed, so a `row` of a `tile` may fit any one of the ways.
    fn fit_row(&self, rounding: Rounding, row: u64, tile: &Window, [before, after]: [&[f32]; 2]) -> Fit {
        let rounded =
            std::iter::once_with(|| self.rounded.get_or_init(|| self.saved.rounded(rounding.stored))).flatten();
        let is_large = tile.elements() >= FEWEST_FOR_KERNELS;
        let mut best = Fit { misfits: u64::MAX, ..Fit::default() };
        for factors in [&self.saved].into_iter().chain(rounded) {
            let sums = factors.product(row, &tile.columns);
            for &gain in self.gains_of(row) {
                let judge = Judge { scale: self.delta.scale, rank: factors.rank, rounding, gain };
                let fit_with = |sizes: &[f32]| match is_large {
                    true => judge.fit([before, after, &sums, sizes]),
                    false => judge.fit_plainly([before, after, &sums, sizes]),
                };
                // `|B·A|` is at most `|B|·|A|`, and nearly always leaves enough room. That saves a second product.
                let mut fit = fit_with(&sums);
                if fit.misfits > 0 {
                    fit = fit_with(&factors.sizes().product(row, &tile.columns));
                }
                if fit.misfits == 0 {
                    return fit;
                }
                best = std::cmp::min_by_key(best, fit, |fit| fit.misfits);
            }
        }
        best
    }

    /// A quantized weight is compared with what it should be, and not with the base.
    fn add_quantized(&self, base: &Tile, merged: &Tile, comparison: &mut Comparison) {
        let mut wanted = Vec::new();
        each_batch(base, merged, |batch, before, after| {
            self.add_delta(&base.window, batch, before, &mut wanted);
            comparison.add_values(base, &wanted, after);
            comparison.trace.get_or_insert_default().merge(&DeltaTrace::of(before, &wanted, after));
        });
    }

    /// Puts the `base` values of a `batch` of a `tile`, plus their delta, in `merged`.
    pub fn add_delta(&self, tile: &Window, batch: &Window, base: &[f32], merged: &mut Vec<f32>) {
        let (scale, skipped) = (self.delta.scale, (batch.columns.start - tile.columns.start) as usize);
        merged.clear();
        for (row, base) in batch.rows.clone().zip(base.chunks(batch.width() as usize)) {
            let (sums, gain) = (self.saved.product(row, &tile.columns), self.gains_of(row)[0].factor);
            merged.extend(base.iter().zip(&sums[skipped..]).map(|(base, sum)| gain * (base + scale * sum)));
        }
    }

    /// How far off a library's delta may be in a `batch` of a `tile`, if it rounded the factors, their product and
    /// its multiple to bfloat16.
    pub fn delta_error(&self, tile: &Window, batch: &Window) -> f32 {
        let skipped = (batch.columns.start - tile.columns.start) as usize;
        let of_row = |row: u64| {
            let [sums, sizes] = [&self.saved, self.saved.sizes()].map(|factors| factors.product(row, &tile.columns));
            let in_batch = sums[skipped..].iter().zip(&sizes[skipped..]).take(batch.width() as usize);
            let roundings = in_batch.map(|(sum, size)| 4.0 * sum.abs() + 2.0 * size).fold(0.0, f32::max);
            (self.gains_of(row)[0].factor * self.delta.scale).abs() * Precision::BF16.unit * roundings
        };
        batch.rows.clone().map(of_row).fold(0.0, f32::max)
    }

    fn gains_of(&self, row: u64) -> &[Gain] {
        let position = (row - self.saved.window.rows.start) as usize;
        self.gains.get(position).map_or(&[Gain::NONE], Vec::as_slice)
    }
}

/// Adds two tiles of a weight that was only cast to another dtype.
fn add_cast(rounding: Rounding, base: &Tile, cast: &Tile, comparison: &mut Comparison) {
    each_batch_of_pairs(base, cast, |before, after| {
        let mut of_batch = Comparison::default();
        of_batch.add_values(base, before, after);
        let Difference { largest, non_finite, .. } = of_batch.difference;
        // Between the two half-precision types, all but the tiniest values are kept exactly.
        let is_exact = non_finite == 0 && largest <= rounding.stored.least_half_step().into();
        let misfits = match is_exact {
            true => 0,
            false => with_vectors(
                #[inline(always)]
                || count_miscast(rounding, before, after),
            ),
        };
        comparison.fit.get_or_insert_default().misfits += misfits;
        comparison.merge(&of_batch);
    });
}
