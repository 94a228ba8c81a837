//! The sums themselves. Portable vectors have no instruction that multiplies bytes and adds neighbours.

use std::arch::x86_64::*;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, f32x8, i8x16, i32x8, u8x32, u32x4, u32x8, u64x4};

use super::{Runs, WIDTH, WordSums, Words};

pub fn is_present() -> bool {
    Level::new().as_avx2().is_some()
}

/// Leaves out the steps before `first_step`.
pub fn add(runs: &Runs, words: Words, first_step: usize, sums: &mut WordSums) {
    let avx2 = Level::new().as_avx2().expect("whole levels are made only on a machine with AVX2");
    let steps = first_step..words.vectors.len() / words.vectors_in_step;
    match (runs.has_offsets, words.vectors_in_step) {
        _ if steps.is_empty() => {}
        (false, 1) => add_words::<false, true>(avx2, runs, words, steps, sums),
        (false, _) => add_words::<false, false>(avx2, runs, words, steps, sums),
        (true, 1) => add_words::<true, true>(avx2, runs, words, steps, sums),
        (true, _) => add_words::<true, false>(avx2, runs, words, steps, sums),
    }
}

/// Of each word's levels, less their centre.
#[derive(Clone, Copy)]
struct WholeSums {
    /// In each half of the word.
    levels: __m256i,
    squares: __m256i,
    /// In each byte, how often a level was the centre. It is negative, as a comparison gives -1 where it holds.
    at_centre: __m256i,
}

fearless_simd::kernel!(
    /// Adds 32 centred `levels`, one to a byte.
    #[inline(always)]
    fn add_levels(avx2: Avx2, sums: WholeSums, levels: __m256i) -> WholeSums {
        let sizes = _mm256_abs_epi8(levels);
        WholeSums {
            levels: _mm256_add_epi16(sums.levels, _mm256_maddubs_epi16(_mm256_set1_epi8(1), levels)),
            squares: _mm256_add_epi32(sums.squares, add_halves(avx2, _mm256_maddubs_epi16(sizes, sizes))),
            at_centre: _mm256_add_epi8(sums.at_centre, _mm256_cmpeq_epi8(levels, _mm256_setzero_si256())),
        }
    }
);

fearless_simd::kernel!(
    /// The sum of the two 16-bit halves of each word.
    #[inline(always)]
    fn add_halves(_avx2: Avx2, halves: __m256i) -> __m256i {
        _mm256_madd_epi16(halves, _mm256_set1_epi16(1))
    }
);

fearless_simd::kernel!(
    /// Short runs have one vector in a step, and are much faster without a loop around that.
    fn add_words<const HAS_OFFSETS: bool, const HAS_SHORT_RUNS: bool>(
        avx2: Avx2,
        runs: &Runs,
        words: Words<'_>,
        steps: Range<usize>,
        sums: &mut WordSums,
    ) {
        let table = _mm256_broadcastsi128_si256(i8x16::simd_from(avx2, runs.levels.table).into());
        let (nibble, none, zero) = (_mm256_set1_epi8(15), _mm256_setzero_si256(), f32x8::splat(avx2, 0.0));
        let Words { vectors, runs_in_step, .. } = words;
        let vectors_in_step = if HAS_SHORT_RUNS { 1 } else { words.vectors_in_step };
        let run_of_lane = i32x8::simd_from(avx2, std::array::from_fn(|lane| (lane * runs_in_step / WIDTH) as i32));
        let for_lanes = |all: &[u32], step: usize| {
            let from_first = &all[step * runs_in_step..][..WIDTH];
            if runs_in_step == WIDTH {
                return u32x8::from_slice(avx2, from_first).into();
            }
            // Lanes move faster within each half of a vector than across it.
            let in_both_halves = _mm256_broadcastsi128_si256(u32x4::from_slice(avx2, &from_first[..4]).into());
            _mm256_castps_si256(_mm256_permutevar_ps(_mm256_castsi256_ps(in_both_halves), run_of_lane.into()))
        };
        let as_floats = |bits| f32x8::simd_from(avx2, _mm256_castsi256_ps(bits));
        let is_zero = |floats: f32x8<_>| _mm256_castps_si256(_mm256_cmp_ps::<_CMP_EQ_OQ>(floats.into(), zero.into()));
        let codes_in_byte = _mm256_set1_epi8((2 * vectors_in_step) as i8);

        let (mut sum, mut squares, mut zeros) = (zero, zero, none);
        for step in steps {
            let scale = as_floats(for_lanes(&runs.scales, step));
            let centre = if HAS_OFFSETS { for_lanes(&runs.centres, step) } else { none };
            let mut whole = WholeSums { levels: none, squares: none, at_centre: none };
            for n in 0..vectors_in_step {
                let position = if HAS_SHORT_RUNS { step } else { words.position(step, n) };
                let codes: __m256i = u8x32::load_array_ref(avx2, &vectors[position]).into();
                for codes in [codes, _mm256_srli_epi16::<4>(codes)] {
                    let levels = _mm256_shuffle_epi8(table, _mm256_and_si256(codes, nibble));
                    whole = add_levels(avx2, whole, _mm256_sub_epi8(levels, centre));
                }
            }

            let scaled = |whole| f32x8::simd_from(avx2, _mm256_cvtepi32_ps(whole)) * scale;
            let (mut own_sum, mut own_squares) =
                (scaled(add_halves(avx2, whole.levels)), scaled(whole.squares) * scale);
            // Where the scale is zero, every level counts as the centre.
            let mut own_zeros =
                _mm256_blendv_epi8(_mm256_sub_epi8(none, whole.at_centre), codes_in_byte, is_zero(scale));
            if HAS_OFFSETS {
                // Adding `rest` to `n` values adds `n * rest` to their sum, and `rest * (2 * sum + n * rest)` to their squares.
                let rest = as_floats(for_lanes(&runs.rests, step));
                let with_rests = own_sum + rest * (8 * vectors_in_step) as f32;
                (own_sum, own_squares) = (with_rests, own_squares + rest * (own_sum + with_rests));
                own_zeros = _mm256_and_si256(own_zeros, is_zero(rest));
            }
            (sum, squares) = (sum + own_sum, squares + own_squares);
            zeros = _mm256_add_epi64(zeros, _mm256_sad_epu8(own_zeros, none));
        }
        let total = |lanes: f32x8<_>| lanes.to_array().into_iter().map(f64::from).sum::<f64>();
        sums.sum += total(sum);
        sums.squares += total(squares);
        sums.zeros += u64x4::simd_from(avx2, zeros).to_array().into_iter().sum::<u64>();
    }
);
