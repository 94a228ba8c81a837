//! Turns the packed codes of a line into their levels.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;

use fearless_simd::prelude::*;

use crate::levels::{self, Level};
use crate::packing::{self, Cells, Planar, Strip};
use crate::{LANES, Levels, Packing, dispatch};

/// Fills the start of `levels` from the line that starts `bytes`, and tells how many it filled. It
/// does whole vectors and whole repeats only, and may write anything in the rest.
#[inline]
pub fn unpack(packing: &Packing, meaning: &Levels, bytes: &[u8], levels: &mut [f32]) -> usize {
    if crate::has_vectors() { unpack_any(packing, meaning, bytes, levels) } else { 0 }
}

/// Each kind of level is dispatched by itself, which keeps the loops apart for the compiler.
fn unpack_any(packing: &Packing, meaning: &Levels, bytes: &[u8], levels: &mut [f32]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if let Some(filled) = avx2::unpack(packing, meaning, bytes, levels) {
        return filled;
    }
    match &meaning.0 {
        levels::Kind::Integer(level) => unpack_as(packing, *level, bytes, levels),
        levels::Kind::Negated(level) => unpack_as(packing, *level, bytes, levels),
        levels::Kind::PowerOfTwo(level) => unpack_as(packing, *level, bytes, levels),
        levels::Kind::LeadingBits(level) => unpack_as(packing, *level, bytes, levels),
        levels::Kind::SmallFloat(level) => unpack_as(packing, *level, bytes, levels),
        levels::Kind::Mirrored(level) => unpack_as(packing, *level, bytes, levels),
        levels::Kind::Sixteen(level) => unpack_as(packing, *level, bytes, levels),
        levels::Kind::Listed(table) => unpack_as(packing, &**table, bytes, levels),
    }
}

fn unpack_as(packing: &Packing, level: impl Level, bytes: &[u8], levels: &mut [f32]) -> usize {
    let filled = match &packing.0 {
        packing::Kind::Cells(cells) => dispatch!(simd => of_cells(simd, *cells, level, bytes, levels)),
        packing::Kind::Planar { runs, stride } => {
            dispatch!(simd => of_planar(simd, runs, *stride, level, bytes, levels))
        }
        packing::Kind::Strips { strips, stride, .. } => match strips[..] {
            [only] if only.count == LANES && !only.has_high_bits() => {
                dispatch!(simd => of_one_strip(simd, only, *stride, level, bytes, levels))
            }
            _ => dispatch!(simd => of_strips(simd, strips, *stride, level, bytes, levels)),
        },
    };
    filled.unwrap_or(0)
}

#[inline(always)]
fn of_cells<S: Simd>(simd: S, cells: Cells, level: impl Level, bytes: &[u8], levels: &mut [f32]) -> usize {
    let (bytes, vectors) = (bytes.get(cells.first..).unwrap_or_default(), levels.as_chunks_mut::<LANES>().0);
    // Cells of other sizes are read as words, so the last one must have a word's room.
    let slack = if matches!(cells.stride, 1 | 2 | 4) { 0 } else { 3 };
    let count = vectors.len().min(bytes.len().saturating_sub(slack) / (LANES * cells.stride));
    let vectors = vectors[..count].iter_mut();
    match cells.stride {
        1 => {
            for (levels, bytes) in vectors.zip(bytes.as_chunks().0) {
                level.of(cells.of_bytes(simd, bytes)).store_array(levels);
            }
        }
        2 => {
            for (levels, bytes) in vectors.zip(bytes.as_chunks().0) {
                level.of(cells.of_pairs(simd, bytes)).store_array(levels);
            }
        }
        4 => {
            for (levels, bytes) in vectors.zip(bytes.as_chunks().0) {
                level.of(cells.of_words(simd, bytes)).store_array(levels);
            }
        }
        stride => {
            for (n, levels) in vectors.enumerate() {
                level.of(cells.of_spaced(simd, &bytes[n * LANES * stride..])).store_array(levels);
            }
        }
    }
    count * LANES
}

/// How many repeats of `stride` bytes can be read, if each reads `reach` bytes.
fn readable(bytes: &[u8], stride: usize, reach: usize) -> usize {
    bytes.len().checked_sub(reach).map_or(0, |rest| rest / stride + 1)
}

/// Takes one run through all repeats before the next, so that its shifts and masks stay in registers.
#[inline(always)]
fn of_planar<S: Simd>(
    simd: S,
    runs: &[Planar],
    stride: usize,
    level: impl Level,
    bytes: &[u8],
    levels: &mut [f32],
) -> usize {
    let period = runs.len() * Planar::CODES;
    let reach = runs.iter().map(Planar::reach).max().unwrap_or(0);
    let count = readable(bytes, stride, reach).min(levels.len() / period);
    for (position, &run) in runs.iter().enumerate() {
        for (n, levels) in levels.chunks_exact_mut(period).take(count).enumerate() {
            let (first, second) = run.codes(simd, &bytes[n * stride..]);
            let levels = &mut levels[position * Planar::CODES..][..Planar::CODES];
            level.of(first).store_slice(&mut levels[..LANES]);
            level.of(second).store_slice(&mut levels[LANES..]);
        }
    }
    count * period
}

/// The usual case, in which the strip's shuffle stays in registers.
#[inline(always)]
fn of_one_strip<S: Simd>(
    simd: S,
    strip: Strip,
    stride: usize,
    level: impl Level,
    bytes: &[u8],
    levels: &mut [f32],
) -> usize {
    let vectors = levels.as_chunks_mut::<LANES>().0;
    let count = vectors.len().min(readable(bytes, stride, strip.reach()));
    for (n, levels) in vectors[..count].iter_mut().enumerate() {
        level.of(strip.low_bits(simd, &bytes[n * stride..])).store_array(levels);
    }
    count * LANES
}

#[inline(always)]
fn of_strips<S: Simd>(
    simd: S,
    strips: &[Strip],
    stride: usize,
    level: impl Level,
    bytes: &[u8],
    levels: &mut [f32],
) -> usize {
    let period: usize = strips.iter().map(|strip| strip.count).sum();
    let reach = strips.iter().map(Strip::reach).max().unwrap_or(0);
    // A short strip writes a whole vector too, and the next strip writes over what was too much.
    let excess = strips.last().map_or(0, |last| LANES - last.count);
    let count = readable(bytes, stride, reach).min(levels.len().saturating_sub(excess) / period);
    let mut filled = 0;
    for n in 0..count {
        let repeat = &bytes[n * stride..];
        for strip in strips {
            level.of(strip.codes(simd, repeat)).store_slice(&mut levels[filled..filled + LANES]);
            filled += strip.count;
        }
    }
    filled
}
