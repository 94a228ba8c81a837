//! Turns values that were decoded column by column into rows.

use fearless_simd::f32x4;
use fearless_simd::prelude::*;

use crate::dispatch;

/// The side of the squares that are turned in registers.
const SIDE: usize = 4;

/// Puts value `n` of line `line` at `n * pitch + line` in `target`. The `lines` are each `length` long.
pub fn transpose(lines: &[f32], length: usize, target: &mut [f32], pitch: usize) {
    let count = lines.len() / length;
    let squares = dispatch!(simd => {
        for n in (0..length / SIDE).map(|square| square * SIDE) {
            for line in (0..count / SIDE).map(|square| square * SIDE) {
                turn_square(simd, &lines[line * length + n..], length, &mut target[n * pitch + line..], pitch);
            }
        }
        (count / SIDE * SIDE, length / SIDE * SIDE)
    });
    let (turned_lines, turned_length) = squares.unwrap_or_default();
    for (line, values) in lines.chunks_exact(length).enumerate() {
        let first = if line < turned_lines { turned_length } else { 0 };
        for (n, &value) in values.iter().enumerate().skip(first) {
            target[n * pitch + line] = value;
        }
    }
}

#[inline(always)]
fn turn_square<S: Simd>(simd: S, source: &[f32], length: usize, target: &mut [f32], pitch: usize) {
    let mut lines = [f32x4::splat(simd, 0.0); SIDE];
    for (n, line) in lines.iter_mut().enumerate() {
        *line = f32x4::from_slice(simd, &source[n * length..][..SIDE]);
    }
    let (even_low, even_high) = lines[0].interleave(lines[2]);
    let (odd_low, odd_high) = lines[1].interleave(lines[3]);
    let ((first, second), (third, fourth)) = (even_low.interleave(odd_low), even_high.interleave(odd_high));
    for (n, turned) in [first, second, third, fourth].into_iter().enumerate() {
        turned.store_slice(&mut target[n * pitch..][..SIDE]);
    }
}
