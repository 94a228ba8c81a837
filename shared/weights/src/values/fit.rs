//! Whether merged values are the base plus an adapter's low-rank delta.
//!
//! A value fits if it is within this of `base + scale * B·A`:
//!
//! - half a step of the dtype that stores it, for the last rounding;
//! - half a step at the base's size, if the base had to be rounded to that dtype first;
//! - three roundings of the delta in the coarser of that dtype and the adapter's, as libraries
//!   multiply, scale and cast it in those;
//! - `(rank + 4) * 2^-23 * (|base| + scale * |B|·|A|)`, for the `f32` sums, theirs and ours.
//!
//! DoRA then scales each row by a [`Gain`], which scales all but the first of those terms too.

use serde::{Deserialize, Serialize};
use shardlens_kernels::{Grid, MergeBound, MergeSums, fit_merge};

use super::{are_trusted, bounded};
use crate::quant::{Codebook, Recipe, power_of_two};
use crate::tensor::TensorView;

/// A floating-point type's steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Precision {
    /// Half a step, for values between one and two.
    pub(super) unit: f32,
    /// Steps get no finer below this.
    smallest_normal: f32,
}

impl Precision {
    pub const BF16: Self = Self::new(8, -126);
    pub const F16: Self = Self::new(11, -14);
    /// The converters of ONNX raise the smallest magnitudes to 1e-7 before they cast.
    pub const F16_CLAMPED: Self = Self::new(11, -12);
    /// For a norm that is stored less one, and was rounded to bfloat16 while it had its one.
    pub const BF16_AROUND_ONE: Self = Self::new(7, 0);
    /// For a function such as `exp` in float32, which each library computes to within a few steps.
    pub const NEARLY_F32: Self = Self::new(21, -126);
    const F32: Self = Self::new(24, -126);

    /// For a type with this many significant `bits`, whose smallest normal value has this `exponent`.
    const fn new(bits: i32, exponent: i32) -> Self {
        Self { unit: power_of_two(-bits) as f32, smallest_normal: power_of_two(exponent) as f32 }
    }

    /// `None` unless the recipe is of plain floats of 16 bits or more.
    pub fn of(recipe: &Recipe) -> Option<Self> {
        match recipe.levels {
            _ if recipe.scaling.is_some() => None,
            Codebook::BF16 => Some(Self::BF16),
            Codebook::F16 => Some(Self::F16),
            Codebook::F32 | Codebook::F64 => Some(Self::F32),
            _ => None,
        }
    }

    /// Half a step, for the values nearest to zero.
    pub(super) fn least_half_step(self) -> f32 {
        self.unit * self.smallest_normal
    }

    /// All values of the type.
    pub(super) fn grid(self) -> Grid {
        Grid::Float { highest: f32::MAX, finest: 2.0 * self.least_half_step(), relative: 2.0 * self.unit }
    }

    /// That of all that `view` is gathered from; of several, the coarsest.
    pub fn of_view(view: &TensorView) -> Option<Self> {
        view.recipes().into_iter().map(Self::of).reduce(|a, b| Some(a?.coarser(b?)))?
    }

    pub fn coarser(self, other: Self) -> Self {
        Self { unit: self.unit.max(other.unit), smallest_normal: self.smallest_normal.max(other.smallest_normal) }
    }

    /// The nearest value of the type, ties to even.
    pub(super) fn round(self, value: f32) -> f32 {
        let step = 2.0 * self.half_step(value);
        if step > 0.0 { (value / step).round_ties_even() * step } else { value }
    }

    #[inline(always)]
    fn half_step(self, value: f32) -> f32 {
        let power = f32::from_bits(value.to_bits() & 0x7f80_0000);
        self.unit * if power > self.smallest_normal { power } else { self.smallest_normal }
    }
}

/// How a merge in floating point may have been rounded.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rounding {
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

/// What DoRA multiplies a row by, once the delta is added.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Gain {
    pub factor: f32,
    /// How far off the factor may be, relative to itself.
    error: f32,
    /// The sum was rounded to the stored dtype before it was multiplied.
    sum_is_rounded: bool,
}

impl Gain {
    /// That of plain LoRA.
    pub const NONE: Self = Self { factor: 1.0, error: 0.0, sum_is_rounded: false };

    /// The gains that libraries may give a row of `width` values. `norms` are those of `base + delta`
    /// and of the delta. The exact gain is the first.
    pub fn candidates(rounding: Option<Rounding>, magnitude: f32, [norm, of_delta]: [f32; 2], width: u64) -> Vec<Self> {
        let exact = Self { factor: magnitude / norm, ..Self::NONE };
        let Some(Rounding { stored, arithmetic, base_is_rounded }) = rounding else { return vec![exact] };
        let spread = (width as f32).sqrt();
        let from_summing = (8.0 + spread) * f32::EPSILON;
        let from_delta = 3.0 * arithmetic.unit * of_delta / norm;
        // The roundings of the base's values mostly cancel in their norm.
        let from_base = if base_is_rounded { stored.unit * (4.0 / spread).min(1.0) } else { 0.0 };
        let exact = Self { error: from_summing + from_delta + from_base, ..exact };

        // In the model's own dtype, the norm comes out as one of its two neighbours there.
        let coarse = [-1.0, 1.0].map(|side: f32| {
            let norm = stored.round(norm + side * stored.half_step(norm));
            Self { factor: stored.round(stored.round(magnitude) / norm), error: 0.0, sum_is_rounded: true }
        });
        [exact].into_iter().chain(coarse).collect()
    }
}

/// How many of the values `after` a cast are not those `before` it, rounded. This is what a [`Judge`]
/// finds where nothing is added, at the speed that a whole checkpoint needs.
#[inline(always)]
pub(super) fn count_miscast(rounding: Rounding, before: &[f32], after: &[f32]) -> u64 {
    let Rounding { stored, base_is_rounded, .. } = rounding;
    let first_roundings = if base_is_rounded { 1.0 } else { 0.0 };
    let mut misfits = 0u32;
    for (&base, &cast) in before.iter().zip(after) {
        let (gap, larger) = ((cast - base).abs(), if cast.abs() > base.abs() { cast } else { base });
        let of_base = first_roundings * stored.half_step(base) + 4.0 * f32::EPSILON * base.abs();
        let is_near = (gap <= stored.half_step(larger) + of_base) & gap.is_finite();
        misfits += u32::from(!(is_near | (base == cast) | base.is_nan() & cast.is_nan()));
    }
    misfits.into()
}

/// One way in which a row may have been merged.
#[derive(Clone, Copy)]
pub(super) struct Judge {
    pub scale: f32,
    pub rank: usize,
    pub rounding: Rounding,
    pub gain: Gain,
}

impl Judge {
    /// The relative error of the `f32` sums.
    fn summing(self) -> f32 {
        (self.rank + 4) as f32 * f32::EPSILON
    }

    /// What [`Judge::fit_plainly`] gives, but for the rounding of its sums.
    pub fn fit(self, rows: [&[f32]; 4]) -> Fit {
        /// Values that the kernel takes at once, and the multiple that it needs.
        const PIECE: usize = 4096;
        const VECTOR: usize = 16;
        let (bound, whole) = (self.for_kernel(), rows[0].len() / VECTOR * VECTOR);
        let mut fit = self.fit_plainly(rows.map(|row| &row[whole..]));
        for start in (0..whole).step_by(PIECE) {
            let piece = rows.map(|row| &row[start..whole.min(start + PIECE)]);
            let trusted = fit_merge(&bound, piece).filter(|sums| are_trusted(sums.expected, piece[0].len() as u64));
            fit.merge(&match trusted {
                Some(MergeSums { misfits, expected, clear, along, seen, lost }) => {
                    Fit { misfits: misfits.into(), expected, clear, along, seen, lost }
                }
                None => self.fit_plainly(piece),
            });
        }
        fit
    }

    fn for_kernel(self) -> MergeBound {
        let Self { scale, rank, rounding: Rounding { stored, arithmetic, base_is_rounded }, gain } = self;
        MergeBound {
            scale,
            gain: (gain != Gain::NONE).then_some([gain.factor, gain.error]),
            stored: [stored.unit, stored.smallest_normal],
            delta: [if rank > 0 { 3.0 * arithmetic.unit } else { 0.0 }, arithmetic.smallest_normal],
            first_rounding: base_is_rounded.into(),
            sum_rounding: gain.sum_is_rounded.into(),
            summing: self.summing(),
        }
    }

    /// How part of a row fits, given its values `before` and `after` the merge, and those of `B·A` and of `|B|·|A|`.
    pub fn fit_plainly(self, [before, after, sums, sizes]: [&[f32]; 4]) -> Fit {
        let Self { scale, rank, rounding: Rounding { stored, arithmetic, base_is_rounded }, gain } = self;
        let (summing, mut fit) = (self.summing(), Fit::default());
        for (((&base, &merged), &sum), &size) in before.iter().zip(after).zip(sums).zip(sizes) {
            let added = scale * sum;
            let expected = if gain == Gain::NONE { added } else { gain.factor * (base + added) - base };
            let seen = merged - base;
            if !(expected + seen).is_finite() {
                let wanted = base + expected;
                // A NaN that the adapter brings in is a fault, even if it was merged faithfully.
                fit.misfits +=
                    u64::from(!expected.is_finite() || wanted != merged && !(wanted.is_nan() && merged.is_nan()));
                continue;
            }
            let last_rounding = stored.half_step(merged.abs().max((base + expected).abs()));
            let first_rounding = if base_is_rounded { stored.half_step(base) } else { 0.0 };
            let sum_rounding = if gain.sum_is_rounded { stored.half_step(base + added) } else { 0.0 };
            let of_delta =
                if rank > 0 { 3.0 * arithmetic.unit * added.abs().max(arithmetic.smallest_normal) } else { 0.0 };
            let of_sum = first_rounding + sum_rounding + of_delta + summing * (base.abs() + scale.abs() * size.abs());
            let bound = last_rounding + gain.factor.abs() * of_sum + gain.error * (base + expected).abs();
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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_finds_the_misfits_and_sums_that_the_plain_judge_does() {
        let wave = |speed: f32, size: f32| Vec::from_iter((0..5003).map(|n| (n as f32 * speed).sin().powi(3) * size));
        let (before, sums, sizes, errors) = (wave(1.1, 0.05), wave(0.7, 0.002), wave(0.3, 0.02), wave(2.3, 1.0));
        let gains = [Gain::NONE, Gain { factor: -1.01, error: 1e-4, sum_is_rounded: true }];
        for (stored, base_is_rounded) in [(Precision::BF16, false), (Precision::F16, true), (Precision::F32, false)] {
            for (gain, first) in gains.into_iter().flat_map(|gain| [(gain, 0.0), (gain, f32::NAN)]) {
                // The errors lie on both sides of the bound.
                let merged =
                    |n: usize| gain.factor * (before[n] + 2.0 * sums[n]) + errors[n] * (0.2 * stored.unit + 1e-6);
                let after: Vec<f32> = [first].into_iter().chain((1..before.len()).map(merged)).collect();
                let rounding = Rounding { stored, arithmetic: stored, base_is_rounded };
                let (judge, rows) = (Judge { scale: 2.0, rank: 16, rounding, gain }, [&*before, &after, &sums, &sizes]);
                let (quick, plain) = (judge.fit(rows), judge.fit_plainly(rows));
                assert!((100..4900).contains(&plain.misfits), "{plain:?}");
                assert_eq!(quick.misfits, plain.misfits);
                let sums_of = |fit: Fit| [fit.expected, fit.clear, fit.along, fit.seen, fit.lost];
                let is_near = |(quick, plain): (f64, f64)| (quick - plain).abs() <= 1e-5 * plain.abs();
                assert!(sums_of(quick).into_iter().zip(sums_of(plain)).all(is_near), "{quick:?} {plain:?}");
            }
        }
    }
}
