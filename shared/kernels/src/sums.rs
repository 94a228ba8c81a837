//! Sums over a few thousand values, in one pass.
//!
//! Each lane sums in `f32`, which is right to about a millionth for so few, unless a square overflows or
//! vanishes, or a sum cancels. The caller can tell that from the sums, and then does them in `f64`.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

use crate::{LANES, dispatch};

/// With more values, the rounding of the sums would show.
const MOST_VALUES: usize = 8192;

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
#[derive(Clone, Copy, Debug)]
pub struct Gaps {
    pub changed: u32,
    pub largest: f32,
    pub base_squares: f64,
    pub other_squares: f64,
    pub gap_squares: f64,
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
fn total<S: Simd>(lanes: f32x16<S>) -> f64 {
    let (low, high) = lanes.split();
    let (low, high) = (low + high).split();
    let [a, b, c, d] = (low + high).to_array();
    (f64::from(a) + f64::from(b)) + (f64::from(c) + f64::from(d))
}

fn sum_moments((vectors, rest): (&[[f32; LANES]], &[f32])) -> Option<Moments> {
    let mut moments = dispatch!(simd => {
        let first = f32x16::load_array_ref(simd, &vectors[0]);
        let (mut min, mut max, mut zeros) = (first, first, i32x16::splat(simd, 0));
        let (mut sum, mut squares) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
        for vector in vectors {
            let values = f32x16::load_array_ref(simd, vector);
            (min, max) = (min.min(values), max.max(values));
            (sum, squares) = (sum + values, squares + values * values);
            // A comparison gives -1 where it holds.
            zeros -= values.simd_eq(0.0).to_vector();
        }
        let zeros = zeros.reduce_sum() as u32;
        Moments { min: min.reduce_min(), max: max.reduce_max(), sum: total(sum), squares: total(squares), zeros }
    })?;
    for &value in rest {
        (moments.min, moments.max) = (moments.min.min(value), moments.max.max(value));
        moments.sum += f64::from(value);
        moments.squares += f64::from(value * value);
        moments.zeros += u32::from(value == 0.0);
    }
    Some(moments)
}

fn sum_gaps(base: (&[[f32; LANES]], &[f32]), other: (&[[f32; LANES]], &[f32])) -> Option<Gaps> {
    let mut gaps = dispatch!(simd => {
        let zero = f32x16::splat(simd, 0.0);
        let (mut largest, mut equal) = (zero, i32x16::splat(simd, 0));
        let (mut base_squares, mut other_squares, mut gap_squares) = (zero, zero, zero);
        for (before, after) in base.0.iter().zip(other.0) {
            let (before, after) = (f32x16::load_array_ref(simd, before), f32x16::load_array_ref(simd, after));
            let gap = before - after;
            equal -= before.simd_eq(after).to_vector();
            largest = largest.max(gap.abs());
            base_squares += before * before;
            other_squares += after * after;
            gap_squares += gap * gap;
        }
        Gaps {
            changed: (base.0.len() * LANES) as u32 - equal.reduce_sum() as u32,
            largest: largest.reduce_max(),
            base_squares: total(base_squares),
            other_squares: total(other_squares),
            gap_squares: total(gap_squares),
        }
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
