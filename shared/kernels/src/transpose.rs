//! Turns values that lie column by column into rows.

use bytemuck::Pod;
use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u16x8, u32x4};

use crate::dispatch;

/// The bytes of a cache line. A block that wide is finished before the next, so no line is fetched twice.
const BLOCK_BYTES: usize = 64;

/// `count` lines of `length` values each, which start `pitch` apart in `values`.
#[derive(Clone, Copy)]
pub struct Lines<'a, T> {
    pub values: &'a [T],
    pub count: usize,
    pub length: usize,
    pub pitch: usize,
}

impl<'a, T> Lines<'a, T> {
    /// Lines that lie end to end.
    pub fn dense(values: &'a [T], length: usize) -> Self {
        Self { values, count: values.len() / length, length, pitch: length }
    }
}

/// Puts value `n` of line `line` at `n * pitch + line` in `target`. A value has one, two, four or eight bytes.
pub fn transpose<T: Pod>(lines: Lines<T>, target: &mut [T], pitch: usize) {
    let Lines { values, count, length, .. } = lines;
    let bytes = Lines { values: bytemuck::cast_slice(values), count, length, pitch: lines.pitch };
    transpose_bytes(size_of::<T>(), bytes, bytemuck::cast_slice_mut(target), pitch);
}

/// This is not generic, so that its loops are compiled in this crate, which is always optimised.
fn transpose_bytes(width: usize, lines: Lines<u8>, target: &mut [u8], pitch: usize) {
    match width {
        1 => turn::<1>(lines, target, pitch),
        2 => turn::<2>(lines, target, pitch),
        4 => turn::<4>(lines, target, pitch),
        _ => turn::<8>(lines, target, pitch),
    }
}

fn turn<const N: usize>(lines: Lines<u8>, target: &mut [u8], pitch: usize) {
    let Lines { values, count, length, .. } = lines;
    let lines = Lines { values: values.as_chunks::<N>().0, count, length, pitch: lines.pitch };
    let target = target.as_chunks_mut().0;
    let turned = match N {
        1 => dispatch!(simd => turn_squares::<_, u8x16<_>, N, 16>(simd, lines, target, pitch)),
        2 => dispatch!(simd => turn_squares::<_, u16x8<_>, N, 8>(simd, lines, target, pitch)),
        4 => dispatch!(simd => turn_squares::<_, u32x4<_>, N, 4>(simd, lines, target, pitch)),
        _ => None,
    };
    let [turned_lines, turned_length] = turned.unwrap_or_default();
    for line in 0..lines.count {
        let first = if line < turned_lines { turned_length } else { 0 };
        for n in first..lines.length {
            target[n * pitch + line] = lines.values[line * lines.pitch + n];
        }
    }
}

/// A vector of sixteen bytes.
trait Line<S: Simd>: Copy {
    fn load(simd: S, bytes: &[u8]) -> Self;
    fn store(self, bytes: &mut [u8]);
    fn zip(self, other: Self) -> (Self, Self);
}

macro_rules! lines {
    ($($vector:ident)*) => {$(
        impl<S: Simd> Line<S> for $vector<S> {
            #[inline(always)]
            fn load(simd: S, bytes: &[u8]) -> Self {
                u8x16::from_slice(simd, bytes).bitcast()
            }

            #[inline(always)]
            fn store(self, bytes: &mut [u8]) {
                self.to_bytes().store_slice(bytes);
            }

            #[inline(always)]
            fn zip(self, other: Self) -> (Self, Self) {
                self.interleave(other)
            }
        }
    )*};
}
lines!(u8x16 u16x8 u32x4);

/// Turns squares of one vector's `SIDE` in registers. Tells how many lines it did, and how much of each.
#[inline(always)]
fn turn_squares<S: Simd, V: Line<S>, const N: usize, const SIDE: usize>(
    simd: S,
    lines: Lines<[u8; N]>,
    target: &mut [[u8; N]],
    pitch: usize,
) -> [usize; 2] {
    let (count, length, block) = (lines.count / SIDE * SIDE, lines.length / SIDE * SIDE, BLOCK_BYTES / N);
    for first in (0..count).step_by(block) {
        for n in (0..length).step_by(SIDE) {
            for line in (first..count.min(first + block)).step_by(SIDE) {
                let mut square = [V::load(simd, &[0; 16]); SIDE];
                for (k, vector) in square.iter_mut().enumerate() {
                    *vector = V::load(simd, lines.values[(line + k) * lines.pitch + n..][..SIDE].as_flattened());
                }
                // A perfect shuffle moves one bit of a value's line into its place in the line, and one the other way.
                for _ in 0..SIDE.ilog2() {
                    let before = square;
                    for k in 0..SIDE / 2 {
                        (square[2 * k], square[2 * k + 1]) = before[k].zip(before[k + SIDE / 2]);
                    }
                }
                for (k, vector) in square.into_iter().enumerate() {
                    vector.store(target[(n + k) * pitch + line..][..SIDE].as_flattened_mut());
                }
            }
        }
    }
    [count, length]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<T: Pod + PartialEq + std::fmt::Debug>(value: fn(usize) -> T) {
        let values: Vec<T> = (0..80 * 53).map(|n| value(n % 251)).collect();
        for (count, length) in [(1, 1), (3, 50), (16, 16), (79, 37)] {
            let (mut turned, mut expected) = (vec![value(255); length * 83], vec![value(255); length * 83]);
            transpose(Lines { values: &values, count, length, pitch: 53 }, &mut turned, 83);
            for (line, n) in (0..count).flat_map(|line| (0..length).map(move |n| (line, n))) {
                expected[n * 83 + line] = values[line * 53 + n];
            }
            assert_eq!(turned, expected);
        }
    }

    #[test]
    fn values_of_every_width_land_in_their_places_and_nowhere_else() {
        check(|n| n as u8);
        check(|n| n as u16 * 255);
        check(|n| n as f32);
        check(|n| (n as u64) << 33);
    }
}
