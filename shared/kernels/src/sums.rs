//! Sums over a few thousand values, in one pass.
//!
//! Each lane sums in `f32`, which is right to about a millionth for so few, unless a square overflows or
//! vanishes, or a sum cancels. The caller can tell that from the sums, and then does them in `f64`.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16, u8x64, u32x16};

use crate::{LANES, dispatch};

/// With more values, the rounding of the sums would show.
pub const MOST_VALUES: usize = 8192;

/// So many squares of bytes still add up exactly in `f32`.
const EXACT_SQUARES: usize = 256;

/// What a scan gathers.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    pub min: f32,
    pub max: f32,
    pub sum: f64,
    pub squares: f64,
    pub zeros: u32,
}

/// What a comparison gathers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gaps {
    pub changed: u32,
    pub largest: f32,
    pub base_squares: f64,
    pub other_squares: f64,
    pub gap_squares: f64,
}

impl Gaps {
    #[inline(always)]
    fn add(&mut self, more: Self) {
        self.changed += more.changed;
        self.largest = self.largest.max(more.largest);
        self.base_squares += more.base_squares;
        self.other_squares += more.other_squares;
        self.gap_squares += more.gap_squares;
    }
}

/// Where a value is not finite, so are the sums, and the rest means nothing.
#[inline]
pub fn moments(values: &[f32]) -> Option<Moments> {
    sum_moments(whole_vectors(values)?)
}

/// The same for bfloat16 `codes`, which are not stored as values first. `None` unless they fill whole vectors.
pub fn moments_of_bf16(codes: &[u8]) -> Option<Moments> {
    let (vectors, []) = codes.as_chunks() else { return None };
    if codes.len() > 2 * MOST_VALUES {
        return None;
    }
    dispatch!(simd => {
        let mut sums = MomentSums::new(simd);
        for vector in vectors {
            let pairs: u32x16<_> = u8x64::load_array_ref(simd, vector).bitcast();
            sums.add_two((pairs << 16).bitcast(), (pairs & 0xffff_0000).bitcast());
        }
        sums.finish()
    })
}

/// The same for `levels` times one of `scales` for each run of this `length`. `None` unless the runs are single vectors
/// or pairs of them, and the levels are whole pairs.
pub fn moments_of_scaled(levels: &[f32], length: usize, scales: &[f32]) -> Option<Moments> {
    let (pairs, []) = levels.as_chunks::<{ 2 * LANES }>() else { return None };
    let scales = scales.get(..levels.len().div_ceil(length))?;
    if levels.len() > MOST_VALUES || length != LANES && !length.is_multiple_of(2 * LANES) {
        return None;
    }
    dispatch!(simd => {
        let mut sums = MomentSums::new(simd);
        if length == LANES {
            for (pair, &scales) in pairs.iter().zip(scales.as_chunks().0) {
                sums.add_scaled(pair, scales);
            }
        } else if length == 2 * LANES {
            for (pair, &scale) in pairs.iter().zip(scales) {
                sums.add_scaled(pair, [scale; 2]);
            }
        } else {
            for (run, &scale) in pairs.chunks(length / (2 * LANES)).zip(scales) {
                for pair in run {
                    sums.add_scaled(pair, [scale; 2]);
                }
            }
        }
        sums.finish()
    })
}

/// What a comparison gathers of two lists of one length.
#[inline]
pub fn gaps(base: &[f32], other: &[f32]) -> Option<Gaps> {
    sum_gaps(whole_vectors(base)?, whole_vectors(other)?)
}

/// The whole vectors, and the rest. `None` if the kernels are not for so many values, or not for this machine.
#[inline]
fn whole_vectors(values: &[f32]) -> Option<(&[[f32; LANES]], &[f32])> {
    (crate::has_vectors() && (LANES..=MOST_VALUES).contains(&values.len())).then_some(values.as_chunks())
}

/// The lanes are added in one order on every machine.
#[inline(always)]
pub(crate) fn total<S: Simd>(lanes: f32x16<S>) -> f64 {
    let (low, high) = lanes.split();
    let (low, high) = (low + high).split();
    let [a, b, c, d] = (low + high).to_array();
    (f64::from(a) + f64::from(b)) + (f64::from(c) + f64::from(d))
}

/// [`Moments`], lane by lane.
pub(crate) struct MomentSums<S: Simd> {
    min: f32x16<S>,
    max: f32x16<S>,
    sum: f32x16<S>,
    squares: f32x16<S>,
    zeros: i32x16<S>,
}

impl<S: Simd> MomentSums<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let (zero, infinity) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, f32::INFINITY));
        Self { min: infinity, max: -infinity, sum: zero, squares: zero, zeros: i32x16::splat(simd, 0) }
    }

    #[inline(always)]
    pub fn add(&mut self, values: f32x16<S>) {
        (self.min, self.max) = (self.min.min(values), self.max.max(values));
        (self.sum, self.squares) = (self.sum + values, self.squares + values * values);
        self.count_zeros(values);
    }

    /// Two vectors are combined first, so that each sum waits for its last step half as often.
    #[inline(always)]
    pub fn add_two(&mut self, a: f32x16<S>, b: f32x16<S>) {
        (self.min, self.max) = (self.min.min(a.min(b)), self.max.max(a.max(b)));
        (self.sum, self.squares) = (self.sum + (a + b), self.squares + a.mul_add(a, b * b));
        self.count_zeros(a);
        self.count_zeros(b);
    }

    #[inline(always)]
    fn add_scaled(&mut self, levels: &[f32; 2 * LANES], [first, second]: [f32; 2]) {
        let (simd, (a, b)) = (self.sum.simd, levels.split_at(LANES));
        self.add_two(f32x16::from_slice(simd, a) * first, f32x16::from_slice(simd, b) * second);
    }

    #[inline(always)]
    fn count_zeros(&mut self, values: f32x16<S>) {
        self.zeros = (values.to_bits() & 0x7fff_ffff).simd_eq(0).select(self.zeros + 1, self.zeros);
    }

    #[inline(always)]
    pub fn finish(self) -> Moments {
        let Self { min, max, sum, squares, zeros } = self;
        let zeros = zeros.reduce_sum() as u32;
        Moments { min: min.reduce_min(), max: max.reduce_max(), sum: total(sum), squares: total(squares), zeros }
    }
}

fn sum_moments((vectors, rest): (&[[f32; LANES]], &[f32])) -> Option<Moments> {
    let mut moments = dispatch!(simd => {
        let mut sums = MomentSums::new(simd);
        let (pairs, last) = vectors.as_chunks();
        for [a, b] in pairs {
            sums.add_two(f32x16::load_array_ref(simd, a), f32x16::load_array_ref(simd, b));
        }
        for vector in last {
            sums.add(f32x16::load_array_ref(simd, vector));
        }
        sums.finish()
    })?;
    for &value in rest {
        (moments.min, moments.max) = (moments.min.min(value), moments.max.max(value));
        moments.sum += f64::from(value);
        moments.squares += f64::from(value * value);
        moments.zeros += u32::from(value == 0.0);
    }
    Some(moments)
}

#[inline(always)]
fn lane_count<S: Simd>(_: S) -> usize {
    S::f32s::LEN
}

/// The whole vectors of the machine's own width in `values`.
#[inline(always)]
pub(crate) fn vectors<S: Simd>(simd: S, values: &[f32]) -> impl Iterator<Item = S::f32s> {
    values.chunks_exact(S::f32s::LEN).map(
        #[inline(always)]
        move |lanes| S::f32s::from_slice(simd, lanes),
    )
}

#[inline(always)]
pub(crate) fn lane_total<S: Simd>(lanes: S::f32s) -> f64 {
    lanes.as_slice().iter().copied().map(f64::from).sum()
}

/// [`Gaps`], lane by lane. Those vectors leave enough registers for more work in the same loop.
pub(crate) struct GapSums<S: Simd> {
    equal: S::i32s,
    largest: S::f32s,
    base_squares: S::f32s,
    other_squares: S::f32s,
    gap_squares: S::f32s,
}

impl<S: Simd> GapSums<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let zero = S::f32s::splat(simd, 0.0);
        Self {
            equal: S::i32s::splat(simd, 0),
            largest: zero,
            base_squares: zero,
            other_squares: zero,
            gap_squares: zero,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, before: S::f32s, after: S::f32s) {
        let gap = before - after;
        self.equal -= before.simd_eq(after).to_vector();
        self.largest = self.largest.max(gap.abs());
        self.base_squares = before.mul_add(before, self.base_squares);
        self.other_squares = after.mul_add(after, self.other_squares);
        self.gap_squares = gap.mul_add(gap, self.gap_squares);
    }

    /// After `count` pairs.
    #[inline(always)]
    pub fn finish(self, count: usize) -> Gaps {
        let total = lane_total::<S>;
        Gaps {
            changed: count as u32 - self.equal.reduce_sum() as u32,
            largest: self.largest.reduce_max(),
            base_squares: total(self.base_squares),
            other_squares: total(self.other_squares),
            gap_squares: total(self.gap_squares),
        }
    }
}

fn sum_gaps(base: (&[[f32; LANES]], &[f32]), other: (&[[f32; LANES]], &[f32])) -> Option<Gaps> {
    let mut gaps = dispatch!(simd => {
        let mut gaps = Gaps::default();
        let piece = EXACT_SQUARES * lane_count(simd);
        for (base, other) in base.0.as_flattened().chunks(piece).zip(other.0.as_flattened().chunks(piece)) {
            let mut sums = GapSums::new(simd);
            for (before, after) in vectors(simd, base).zip(vectors(simd, other)) {
                sums.add(before, after);
            }
            gaps.add(sums.finish(base.len()));
        }
        gaps
    })?;
    for (&before, &after) in base.1.iter().zip(other.1) {
        let gap = before - after;
        gaps.changed += u32::from(before != after);
        gaps.largest = gaps.largest.max(gap.abs());
        gaps.base_squares += f64::from(before * before);
        gaps.other_squares += f64::from(after * after);
        gaps.gap_squares += f64::from(gap * gap);
    }
    Some(gaps)
}
