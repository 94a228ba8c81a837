//! Turns levels into values: `(level - zero) * scale + bias`.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16};

use crate::{LANES, dispatch};

/// One of each for every run of values. Those that a format lacks are empty.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub scales: &'a [f32],
    pub zeros: &'a [f32],
    pub biases: &'a [f32],
    /// The scale divides.
    pub is_inverse: bool,
}

impl Operands<'_> {
    /// The value of one `level` in this `group`.
    #[inline]
    pub fn apply(self, level: f32, group: usize) -> f32 {
        let centred = self.zeros.get(group).map_or(level, |zero| level - zero);
        let scaled = if self.is_inverse { centred / self.scales[group] } else { centred * self.scales[group] };
        self.biases.get(group).map_or(scaled, |bias| scaled + bias)
    }

    /// Without the first `count`.
    #[inline]
    pub fn skip(self, count: usize) -> Self {
        let [scales, zeros, biases] = [self.scales, self.zeros, self.biases].map(|all| all.get(count..).unwrap_or(&[]));
        Self { scales, zeros, biases, ..self }
    }
}

/// Applies `operands` to runs of `length` values, of which the last may be short.
pub fn scale(values: &mut [f32], length: usize, operands: Operands) {
    let runs = match (operands.is_inverse, !operands.zeros.is_empty(), !operands.biases.is_empty()) {
        (false, false, false) => dispatch!(simd => whole_runs::<_, false, false>(simd, values, length, operands)),
        (false, true, false) => dispatch!(simd => whole_runs::<_, true, false>(simd, values, length, operands)),
        (false, false, true) => dispatch!(simd => whole_runs::<_, false, true>(simd, values, length, operands)),
        _ => None,
    };
    let runs = runs.unwrap_or(0);
    if runs * length < values.len() {
        step_by_step(&mut values[runs * length..], length, operands.skip(runs));
    }
}

fn step_by_step(values: &mut [f32], length: usize, operands: Operands) {
    #[inline(always)]
    fn each_run(values: &mut [f32], length: usize, operands: &[f32], apply: impl Fn(f32, f32) -> f32) {
        for (run, &operand) in values.chunks_mut(length).zip(operands) {
            for value in run {
                *value = apply(*value, operand);
            }
        }
    }
    crate::with_vectors(
        #[inline(always)]
        || {
            each_run(values, length, operands.zeros, |level, zero| level - zero);
            if operands.is_inverse {
                each_run(values, length, operands.scales, |value, scale| value / scale);
            } else {
                each_run(values, length, operands.scales, |value, scale| value * scale);
            }
            each_run(values, length, operands.biases, |value, bias| value + bias);
        },
    );
}

/// Tells how many runs it did. With their length known, short runs need no loop.
#[inline(always)]
fn whole_runs<S: Simd, const HAS_ZERO: bool, const HAS_BIAS: bool>(
    simd: S,
    values: &mut [f32],
    length: usize,
    operands: Operands,
) -> usize {
    match length {
        1 => one_each::<S, HAS_ZERO, HAS_BIAS>(simd, values.as_chunks_mut().0, operands),
        8 => runs_of::<S, f32x8<S>, HAS_ZERO, HAS_BIAS>(simd, values, 8, operands),
        16 => runs_of::<S, f32x16<S>, HAS_ZERO, HAS_BIAS>(simd, values, 16, operands),
        32 => runs_of::<S, f32x16<S>, HAS_ZERO, HAS_BIAS>(simd, values, 32, operands),
        64 => runs_of::<S, f32x16<S>, HAS_ZERO, HAS_BIAS>(simd, values, 64, operands),
        128 => runs_of::<S, f32x16<S>, HAS_ZERO, HAS_BIAS>(simd, values, 128, operands),
        _ if length.is_multiple_of(LANES) => {
            runs_of::<S, f32x16<S>, HAS_ZERO, HAS_BIAS>(simd, values, length, operands)
        }
        _ if length.is_multiple_of(8) => runs_of::<S, f32x8<S>, HAS_ZERO, HAS_BIAS>(simd, values, length, operands),
        _ => 0,
    }
}

/// The first `count` zeros, scales and biases. The scales stand in for those that there are not.
#[inline(always)]
fn first<const HAS_ZERO: bool, const HAS_BIAS: bool>(operands: Operands<'_>, count: usize) -> [&[f32]; 3] {
    let Operands { scales, zeros, biases, .. } = operands;
    [
        &if HAS_ZERO { zeros } else { scales }[..count],
        &scales[..count],
        &if HAS_BIAS { biases } else { scales }[..count],
    ]
}

#[inline(always)]
fn runs_of<S: Simd, V: SimdFloat<S, Element = f32>, const HAS_ZERO: bool, const HAS_BIAS: bool>(
    simd: S,
    values: &mut [f32],
    length: usize,
    operands: Operands,
) -> usize {
    let count = values.len() / length;
    let [zeros, scales, biases] = first::<HAS_ZERO, HAS_BIAS>(operands, count);
    for (run, ((&zero, &scale), &bias)) in values.chunks_exact_mut(length).zip(zeros.iter().zip(scales).zip(biases)) {
        let operands = [V::splat(simd, zero), V::splat(simd, scale), V::splat(simd, bias)];
        for vector in run.chunks_exact_mut(V::LEN) {
            apply::<S, V, HAS_ZERO, HAS_BIAS>(simd, vector, operands);
        }
    }
    count
}

/// Every value has operands of its own, as in a column of weights that are scaled along their rows.
#[inline(always)]
fn one_each<S: Simd, const HAS_ZERO: bool, const HAS_BIAS: bool>(
    simd: S,
    vectors: &mut [[f32; LANES]],
    operands: Operands,
) -> usize {
    let count = vectors.len() * LANES;
    let [zeros, scales, biases] = first::<HAS_ZERO, HAS_BIAS>(operands, count);
    let operands = zeros.as_chunks().0.iter().zip(scales.as_chunks().0).zip(biases.as_chunks().0);
    for (vector, ((&zero, &scale), &bias)) in vectors.iter_mut().zip(operands) {
        let operands =
            [f32x16::load_array(simd, zero), f32x16::load_array(simd, scale), f32x16::load_array(simd, bias)];
        apply::<S, _, HAS_ZERO, HAS_BIAS>(simd, vector, operands);
    }
    count
}

#[inline(always)]
fn apply<S: Simd, V: SimdFloat<S, Element = f32>, const HAS_ZERO: bool, const HAS_BIAS: bool>(
    simd: S,
    vector: &mut [f32],
    [zero, scale, bias]: [V; 3],
) {
    let level = V::from_slice(simd, vector);
    let scaled = if HAS_ZERO { level - zero } else { level } * scale;
    if HAS_BIAS { scaled + bias } else { scaled }.store_slice(vector);
}
