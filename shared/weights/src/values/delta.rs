//! What an adapter should have added to a weight, computed row by row for one window.

use serde::{Deserialize, Serialize};
use shardlens_kernels::with_vectors;

use super::fit::{Fit, Gain, Precision, Rounding, count_miscast, judge};
use super::trace::DeltaTrace;
use super::{Comparison, Difference, each_batch};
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

/// The parts of the two factors that one window needs.
#[derive(Default, PartialEq)]
struct Factors {
    window: Window,
    rank: usize,
    left: Vec<f32>,
    right: Vec<f32>,
}

/// Part of one row of `B·A`, and the same of `|B|·|A|`.
#[derive(Default)]
pub(super) struct RowProduct {
    pub rank: usize,
    pub sums: Vec<f32>,
    pub sizes: Vec<f32>,
}

/// An [`ExpectedDelta`] with its factors read for one window.
pub(super) struct Fitting<'a> {
    delta: &'a ExpectedDelta,
    /// As they are saved, and then as they are if a library rounds them to the model's dtype on loading.
    factors: Vec<Factors>,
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
        let rounded = self.rounding.map(|rounding| saved.rounded(rounding.stored)).filter(|rounded| *rounded != saved);
        Ok(Fitting { delta: self, factors: [saved].into_iter().chain(rounded).collect(), gains })
    }

    async fn read_factors(&self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<Factors, SourceError> {
        let Some([left, right]) = &self.factors else {
            return Ok(Factors { window: window.clone(), ..Factors::default() });
        };
        let ranks = left.whole().columns;
        let rows = window.rows.start - self.first_row..window.rows.end - self.first_row;
        Ok(Factors {
            window: window.clone(),
            rank: ranks.end as usize,
            left: left.read(fetcher, &Window { rows, columns: ranks.clone() }).await?,
            right: right.read(fetcher, &Window { rows: ranks, columns: window.columns.clone() }).await?,
        })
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
        let (mut reader, mut before, mut product) = (base.reader(), Vec::new(), RowProduct::default());
        for tile in base.tiles(window) {
            let tile = reader.tile(fetcher, tile).await?;
            for row in tile.window.rows.clone() {
                tile.decode(row..row + 1, &mut before);
                factors.multiply(row, &tile.window, &mut product);
                let [of_sum, of_delta] = &mut squares[(row - window.rows.start) as usize];
                for (&base, &sum) in before.iter().zip(&product.sums) {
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
        let (mut before, mut after, mut product) = (Vec::new(), Vec::new(), RowProduct::default());
        for row in base.window.rows.clone() {
            base.decode(row..row + 1, &mut before);
            merged.decode(row..row + 1, &mut after);
            // No file records how a merge was computed, so a row may fit any one of the ways.
            let mut best = Fit { misfits: u64::MAX, ..Fit::default() };
            'ways: for factors in &self.factors {
                factors.multiply(row, &base.window, &mut product);
                for &gain in self.gains_of(row) {
                    let fit = judge(self.delta.scale, rounding, gain, &product, [&before, &after]);
                    best = std::cmp::min_by_key(best, fit, |fit| fit.misfits);
                    if best.misfits == 0 {
                        break 'ways;
                    }
                }
            }
            comparison.fit.get_or_insert_default().merge(&best);
        }
    }

    /// A quantized weight is compared with what it should be, and not with the base.
    fn add_quantized(&self, base: &Tile, merged: &Tile, comparison: &mut Comparison) {
        let mut wanted = Vec::new();
        each_batch(base, merged, |batch, before, after| {
            self.add_delta(batch, before, &mut wanted);
            comparison.add_values(base, &wanted, after);
            comparison.trace.get_or_insert_default().merge(&DeltaTrace::of(before, &wanted, after));
        });
    }

    /// Puts the `base` values of a `batch`, plus their delta, in `merged`. Returns how far off a library's delta may be,
    /// if it rounded the factors, their product and its multiple to bfloat16.
    pub fn add_delta(&self, batch: &Window, base: &[f32], merged: &mut Vec<f32>) -> f32 {
        let (scale, mut product, mut error) = (self.delta.scale, RowProduct::default(), 0f32);
        merged.clear();
        for (row, base) in batch.rows.clone().zip(base.chunks(batch.width() as usize)) {
            self.factors[0].multiply(row, batch, &mut product);
            let gain = self.gains_of(row)[0].factor;
            merged.extend(base.iter().zip(&product.sums).map(|(base, sum)| gain * (base + scale * sum)));
            let roundings = product.sums.iter().zip(&product.sizes).map(|(sum, size)| 4.0 * sum.abs() + 2.0 * size);
            error = error.max((gain * scale).abs() * Precision::BF16.unit * roundings.fold(0.0, f32::max));
        }
        error
    }

    fn gains_of(&self, row: u64) -> &[Gain] {
        let position = (row - self.factors[0].window.rows.start) as usize;
        self.gains.get(position).map_or(&[Gain::NONE], Vec::as_slice)
    }
}

/// Adds two tiles of a weight that was only cast to another dtype.
fn add_cast(rounding: Rounding, base: &Tile, cast: &Tile, comparison: &mut Comparison) {
    each_batch(base, cast, |_, before, after| {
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

impl Factors {
    fn rounded(&self, precision: Precision) -> Self {
        let [left, right] =
            [&self.left, &self.right].map(|values| values.iter().map(|&value| precision.round(value)).collect());
        Self { window: self.window.clone(), rank: self.rank, left, right }
    }

    /// Puts the product for one `row` of `tile` in `product`.
    fn multiply(&self, row: u64, tile: &Window, product: &mut RowProduct) {
        product.rank = self.rank;
        product.sums.resize(tile.width() as usize, 0.0);
        product.sizes.resize(tile.width() as usize, 0.0);
        let left = &self.left[(row - self.window.rows.start) as usize * self.rank..][..self.rank];
        let right = self.right.get((tile.columns.start - self.window.columns.start) as usize..).unwrap_or_default();
        with_vectors(
            #[inline(always)]
            || multiply(left, right, self.window.width() as usize, &mut product.sums, &mut product.sizes),
        );
    }
}

/// Columns whose sums stay in registers while the rank is run through.
const STRIP: usize = 32;

/// One row of `B·A` into `sums`, and of `|B|·|A|` into `sizes`.
#[inline(always)]
fn multiply(left: &[f32], right: &[f32], stride: usize, sums: &mut [f32], sizes: &mut [f32]) {
    #[inline(always)]
    fn strips<const N: usize>(
        left: &[f32],
        right: &[f32],
        stride: usize,
        start: usize,
        sums: &mut [f32],
        sizes: &mut [f32],
    ) {
        for (strip, (sums, sizes)) in
            sums[start..].as_chunks_mut::<N>().0.iter_mut().zip(sizes[start..].as_chunks_mut::<N>().0).enumerate()
        {
            let (mut sum, mut size) = ([0.0; N], [0.0; N]);
            for (k, factor) in left.iter().enumerate() {
                let others = &right[k * stride + start + strip * N..][..N];
                for n in 0..N {
                    let product = factor * others[n];
                    sum[n] += product;
                    size[n] += product.abs();
                }
            }
            (*sums, *sizes) = (sum, size);
        }
    }
    strips::<STRIP>(left, right, stride, 0, sums, sizes);
    strips::<1>(left, right, stride, sums.len() / STRIP * STRIP, sums, sizes);
}
