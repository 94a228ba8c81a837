//! Holds merged values against their base plus an adapter's delta.
//!
//! `values/fit.rs` in `shardlens-weights` explains the bound. This computes it in the same steps, so both find the
//! same misfits.

use fearless_simd::prelude::*;

use crate::sums::{MOST_VALUES, lane_total, vectors};
use crate::{LANES, dispatch};

/// What goes into the bound of each value in one row. A rounding that did not happen has the weight zero.
#[derive(Clone, Copy)]
pub struct MergeBound {
    pub scale: f32,
    /// DoRA's, with its relative error.
    pub gain: Option<[f32; 2]>,
    /// Half a step of the stored dtype between one and two, and the size below which its steps get no finer.
    pub stored: [f32; 2],
    /// The same two for the delta's roundings, taken together.
    pub delta: [f32; 2],
    pub first_rounding: f32,
    pub sum_rounding: f32,
    pub summing: f32,
}

/// The fields of a `Fit`.
#[derive(Clone, Copy, Debug)]
pub struct MergeSums {
    pub misfits: u32,
    pub expected: f64,
    pub clear: f64,
    pub along: f64,
    pub seen: f64,
    pub lost: f64,
}

/// For the values of the base and of the merge, and those of `B·A` and `|B|·|A|`; the signs of the last are ignored.
/// `None` unless they are whole vectors, and all is finite.
pub fn fit_merge(bound: &MergeBound, rows: [&[f32]; 4]) -> Option<MergeSums> {
    if !rows[0].len().is_multiple_of(LANES) || rows[0].len() > MOST_VALUES {
        return None;
    }
    let is_plain = bound.gain.is_none() && bound.first_rounding == 0.0 && bound.sum_rounding == 0.0;
    match is_plain {
        true => dispatch!(simd => fit::<_, true>(simd, bound, rows)),
        false => dispatch!(simd => fit::<_, false>(simd, bound, rows)),
    }?
}

#[inline(always)]
fn half_step<S: Simd>(values: S::f32s, [unit, smallest_normal]: [f32; 2]) -> S::f32s {
    S::f32s::from_bits(values.to_bits() & 0x7f80_0000).max(smallest_normal) * unit
}

#[inline(always)]
fn fit<S: Simd, const IS_PLAIN: bool>(
    simd: S,
    &MergeBound { scale, gain, stored, delta, first_rounding, sum_rounding, summing }: &MergeBound,
    [before, after, sums, sizes]: [&[f32]; 4],
) -> Option<MergeSums> {
    let (zero, one) = (S::f32s::splat(simd, 0.0), S::f32s::splat(simd, 1.0));
    let [mut misfits, mut all, mut clear, mut along, mut clear_seen, mut lost, mut unsound] = [zero; 7];
    let [factor, error] = gain.unwrap_or([1.0, 0.0]);
    let (sides, products) =
        (vectors(simd, before).zip(vectors(simd, after)), vectors(simd, sums).zip(vectors(simd, sizes)));
    for ((base, merged), (sum, size)) in sides.zip(products) {
        let (added, seen, of_base) = (sum * scale, merged - base, half_step::<S>(base, stored));
        let expected = if IS_PLAIN || gain.is_none() { added } else { (base + added) * factor - base };
        let wanted = (base + expected).abs();
        let last_rounding = half_step::<S>(merged.abs().max(wanted), stored);
        let of_delta = added.abs().max(delta[1]) * delta[0];
        let of_summing = (base.abs() + size.abs() * scale.abs()) * summing;
        let bound = if IS_PLAIN {
            last_rounding + (of_delta + of_summing)
        } else {
            let of_roundings = of_base * first_rounding + half_step::<S>(base + added, stored) * sum_rounding;
            last_rounding + (of_roundings + of_delta + of_summing) * factor.abs() + wanted * error
        };
        let gap = (seen - expected).abs();
        misfits += gap.simd_gt(bound).select(one, zero);
        unsound += gap + bound;

        let (square, is_clear) = (expected * expected, expected.abs().simd_ge(of_base * 8.0));
        all += square;
        clear += is_clear.select(square, zero);
        along += is_clear.select(expected * seen, zero);
        clear_seen += is_clear.select(seen * seen, zero);
        lost += expected.abs().simd_lt(of_base).select(square, zero);
    }
    let sums = MergeSums {
        misfits: misfits.reduce_sum() as u32,
        expected: lane_total::<S>(all),
        clear: lane_total::<S>(clear),
        along: lane_total::<S>(along),
        seen: lane_total::<S>(clear_seen),
        lost: lane_total::<S>(lost),
    };
    (f64::from(unsound.reduce_sum()) + sums.expected + sums.seen).is_finite().then_some(sums)
}
