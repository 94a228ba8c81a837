//! Whether merged values are the base plus an adapter's low-rank delta.
//!
//! A value fits if it is within this of `base + scale * B·A`:
//!
//! - half a step of the dtype that stores it, for the last rounding;
//! - half a step at the base's size, if the base had to be rounded to that dtype first;
//! - three roundings of the delta in the coarser of that dtype and the adapter's, as libraries
//!   multiply, scale and cast it in those;
//! - `(rank + 4) * 2^-23 * (|base| + scale * |B|·|A|)`, for the `f32` sums, theirs and ours.

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::bounded;
use crate::quant::{Fetcher, Levels, Recipe, Tile, Window, power_of_two};
use crate::source::SourceError;
use crate::tensor::TensorView;

/// A floating-point type's steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Precision {
    /// Half a step, for values between one and two.
    unit: f32,
    /// Steps get no finer below this.
    smallest_normal: f32,
}

impl Precision {
    /// `None` unless the recipe is of plain floats of 16 bits or more.
    pub fn of(recipe: &Recipe) -> Option<Self> {
        let (bits, exponent) = match recipe.levels {
            _ if recipe.scaling.is_some() => return None,
            Levels::BF16 => (8, -126),
            Levels::F16 => (11, -14),
            Levels::F32 | Levels::F64 => (24, -126),
            _ => return None,
        };
        Some(Self { unit: power_of_two(-bits) as f32, smallest_normal: power_of_two(exponent) as f32 })
    }

    /// The same for all that `view` is gathered from; of several, the coarsest.
    pub(crate) fn of_view(view: &TensorView) -> Option<Self> {
        view.recipes().into_iter().map(Self::of).reduce(|a, b| Some(a?.coarser(b?)))?
    }

    pub fn coarser(self, other: Self) -> Self {
        Self { unit: self.unit.max(other.unit), smallest_normal: self.smallest_normal.max(other.smallest_normal) }
    }

    #[inline(always)]
    fn half_step(self, value: f32) -> f32 {
        let power = f32::from_bits(value.to_bits() & 0x7f80_0000);
        self.unit * if power > self.smallest_normal { power } else { self.smallest_normal }
    }
}

/// What should have been added to the base, and how it may have been rounded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ExpectedDelta {
    /// Their product is the delta of the rows from `first_row` on. With none, nothing is added.
    pub factors: Option<[TensorView; 2]>,
    pub first_row: u64,
    pub scale: f32,
    /// Of the merged weight.
    pub stored: Precision,
    /// The coarsest in which the delta may have been computed.
    pub arithmetic: Precision,
    /// The base was cast to the merged weight's dtype before the delta was added.
    pub base_is_rounded: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    /// Values that are out of bounds.
    pub misfits: u64,
    /// The sum of the squares of the expected delta.
    pub expected: f64,
    /// Sums of e², s·e and s², for the expected delta `e` and the one seen `s`, over the values
    /// in which `e` is well above rounding. The others would bias an estimate of its strength.
    pub clear: f64,
    pub along: f64,
    pub seen: f64,
    /// The part of `expected` in values that rounding leaves as they were.
    pub lost: f64,
}

impl Fit {
    pub fn merge(&mut self, other: &Self) {
        self.misfits += other.misfits;
        self.expected = bounded(self.expected + other.expected);
        self.clear = bounded(self.clear + other.clear);
        self.along = bounded(self.along + other.along);
        self.seen = bounded(self.seen + other.seen);
        self.lost = bounded(self.lost + other.lost);
    }

    /// The multiple of the expected delta that was added, if one explains what was seen.
    pub fn strength(&self) -> Option<f64> {
        (self.along * self.along > 0.5 * self.clear * self.seen).then(|| self.along / self.clear)
    }
}

/// An [`ExpectedDelta`] with its factors read for one window.
pub(super) struct Fitting<'a> {
    delta: &'a ExpectedDelta,
    window: Window,
    rank: usize,
    left: Vec<f32>,
    right: Vec<f32>,
    pub fit: Fit,
}

impl ExpectedDelta {
    pub(super) async fn prepare(&self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<Fitting<'_>, SourceError> {
        let mut fitting = Fitting {
            delta: self,
            window: window.clone(),
            rank: 0,
            left: Vec::new(),
            right: Vec::new(),
            fit: Fit::default(),
        };
        if let Some([left, right]) = &self.factors {
            let ranks = left.whole().columns;
            let rows = window.rows.start - self.first_row..window.rows.end - self.first_row;
            fitting.rank = ranks.end as usize;
            fitting.left = left.read(fetcher, &Window { rows, columns: ranks.clone() }).await?;
            fitting.right = right.read(fetcher, &Window { rows: ranks, columns: window.columns.clone() }).await?;
        }
        Ok(fitting)
    }
}

/// Columns whose sums stay in registers while the rank is run through.
const STRIP: usize = 32;

impl Fitting<'_> {
    pub fn add_tiles(&mut self, base: &Tile, merged: &Tile) {
        let (width, stride) = (base.window.width() as usize, self.window.width() as usize);
        let right =
            self.right.get((base.window.columns.start - self.window.columns.start) as usize..).unwrap_or_default();
        let (mut before, mut after, mut sums, mut sizes) = (Vec::new(), Vec::new(), vec![0.0; width], vec![0.0; width]);
        for row in base.window.rows.clone() {
            base.decode(row..row + 1, &mut before);
            merged.decode(row..row + 1, &mut after);
            let left = &self.left[(row - self.window.rows.start) as usize * self.rank..][..self.rank];
            multiply(left, right, stride, &mut sums, &mut sizes);
            self.fit.merge(&judge(self.delta, self.rank, [&before, &after, &sums, &sizes]));
        }
    }
}

/// One row of `B·A` into `sums`, and of `|B|·|A|` into `sizes`.
#[multiversion(targets("x86_64+avx2"))]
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

fn judge(delta: &ExpectedDelta, rank: usize, [before, after, sums, sizes]: [&[f32]; 4]) -> Fit {
    let ExpectedDelta { scale, stored, arithmetic, base_is_rounded, .. } = *delta;
    let summing = (rank + 4) as f32 * f32::EPSILON;
    let mut fit = Fit::default();
    for (((&base, &merged), &sum), &size) in before.iter().zip(after).zip(sums).zip(sizes) {
        let (expected, seen) = (scale * sum, merged - base);
        if !(expected + seen).is_finite() {
            let wanted = base + expected;
            // A NaN that the adapter brings in is a fault, even if it was merged faithfully.
            fit.misfits +=
                u64::from(!expected.is_finite() || wanted != merged && !(wanted.is_nan() && merged.is_nan()));
            continue;
        }
        let last_rounding = stored.half_step(merged.abs().max((base + expected).abs()));
        let first_rounding = if base_is_rounded { stored.half_step(base) } else { 0.0 };
        let of_delta =
            if rank > 0 { 3.0 * arithmetic.unit * expected.abs().max(arithmetic.smallest_normal) } else { 0.0 };
        let bound = last_rounding + first_rounding + of_delta + summing * (base.abs() + scale.abs() * size);
        fit.misfits += u64::from((seen - expected).abs() > bound);
        let (expected, seen) = (f64::from(expected), f64::from(seen));
        fit.expected += expected * expected;
        let is_clear = f64::from(u8::from(expected.abs() >= 8.0 * f64::from(stored.half_step(base))));
        fit.clear += is_clear * expected * expected;
        fit.along += is_clear * expected * seen;
        fit.seen += is_clear * seen * seen;
        fit.lost += expected * expected * f64::from(u8::from(expected.abs() < f64::from(stored.half_step(base))));
    }
    fit
}
