//! Sums over a few thousand values, in one pass.
//!
//! Each lane sums in `f32`, which is right to about a millionth for so few, unless a square overflows or
//! vanishes, or a sum cancels. The caller can tell that from the sums, and then does them in `f64`.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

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

/// The same for two lists of one length.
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
        // A comparison gives -1 where it holds.
        self.zeros -= values.simd_eq(0.0).to_vector();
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
        for vector in vectors {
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
