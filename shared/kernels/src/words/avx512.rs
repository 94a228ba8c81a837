//! The same sums as in `avx2`, two steps at a time. One instruction here multiplies four bytes and adds them up.

use std::arch::x86_64::*;

use fearless_simd::prelude::*;
use fearless_simd::{Level, f32x16, i8x16, i32x16, u8x32, u8x64, u32x16};

use super::{Runs, WIDTH, WordSums, Words};

/// Tells how many of the steps it did.
pub fn add(runs: &Runs, words: Words, sums: &mut WordSums) -> usize {
    let Some(avx512) = Level::new().as_avx512() else { return 0 };
    match (runs.has_offsets, words.vectors_in_step) {
        (false, 1) => add_words::<false, true>(avx512, runs, words, sums),
        (false, _) => add_words::<false, false>(avx512, runs, words, sums),
        (true, 1) => add_words::<true, true>(avx512, runs, words, sums),
        (true, _) => add_words::<true, false>(avx512, runs, words, sums),
    }
}

fearless_simd::kernel!(
    fn add_words<const HAS_OFFSETS: bool, const HAS_SHORT_RUNS: bool>(
        avx512: Avx512,
        runs: &Runs,
        words: Words<'_>,
        sums: &mut WordSums,
    ) -> usize {
        let table = _mm512_broadcast_i32x4(i8x16::simd_from(avx512, runs.levels.table).into());
        let (nibble, one, none) = (_mm512_set1_epi8(15), _mm512_set1_epi8(1), _mm512_setzero_si512());
        let zero = f32x16::splat(avx512, 0.0);
        let Words { vectors, runs_in_step, .. } = words;
        let vectors_in_step = if HAS_SHORT_RUNS { 1 } else { words.vectors_in_step };
        let run_of_lane = i32x16::simd_from(avx512, std::array::from_fn(|lane| (lane * runs_in_step / WIDTH) as i32));
        let for_lanes = |all: &[u32], step: usize| {
            let from_first = u32x16::from_slice(avx512, &all[step * runs_in_step..][..2 * WIDTH]);
            _mm512_permutexvar_epi32(run_of_lane.into(), from_first.into())
        };
        let as_floats = |bits| f32x16::simd_from(avx512, _mm512_castsi512_ps(bits));
        let is_zero = |floats: f32x16<_>| _mm512_cmpeq_ps_mask(floats.into(), zero.into());
        let codes_in_byte = _mm512_set1_epi8((2 * vectors_in_step) as i8);

        let steps = vectors.len() / vectors_in_step / 2 * 2;
        let (mut sum, mut squares, mut zeros) = (zero, zero, none);
        for step in (0..steps).step_by(2) {
            let scale = as_floats(for_lanes(&runs.scales, step));
            let centre = if HAS_OFFSETS { for_lanes(&runs.centres, step) } else { none };
            // Each nibble of a byte has sums of its own, so that neither waits for the other.
            let (mut whole_sums, mut whole_squares, mut off_centre) = ([none; 2], [none; 2], none);
            for n in 0..vectors_in_step {
                let codes: __m512i = if HAS_SHORT_RUNS {
                    u8x64::from_slice(avx512, vectors[step..step + 2].as_flattened()).into()
                } else {
                    let half = |step| u8x32::load_array_ref(avx512, &vectors[words.position(step, n)]);
                    half(step).combine(half(step + 1)).into()
                };
                for (half, codes) in [codes, _mm512_srli_epi16::<4>(codes)].into_iter().enumerate() {
                    let levels = _mm512_sub_epi8(_mm512_shuffle_epi8(table, _mm512_and_si512(codes, nibble)), centre);
                    let sizes = _mm512_abs_epi8(levels);
                    whole_sums[half] = _mm512_dpbusd_epi32(whole_sums[half], one, levels);
                    whole_squares[half] = _mm512_dpbusd_epi32(whole_squares[half], sizes, sizes);
                    off_centre = _mm512_add_epi8(off_centre, _mm512_min_epu8(sizes, one));
                }
            }

            let scaled = |[low, high]: [__m512i; 2]| {
                f32x16::simd_from(avx512, _mm512_cvtepi32_ps(_mm512_add_epi32(low, high))) * scale
            };
            let (mut own_sum, mut own_squares) = (scaled(whole_sums), scaled(whole_squares) * scale);
            // Where the scale is zero, every level counts as the centre.
            let mut own_zeros = _mm512_sub_epi8(codes_in_byte, _mm512_maskz_mov_epi32(!is_zero(scale), off_centre));
            if HAS_OFFSETS {
                let rest = as_floats(for_lanes(&runs.rests, step));
                let with_rests = own_sum + rest * (8 * vectors_in_step) as f32;
                (own_sum, own_squares) = (with_rests, own_squares + rest * (own_sum + with_rests));
                own_zeros = _mm512_maskz_mov_epi32(is_zero(rest), own_zeros);
            }
            (sum, squares) = (sum + own_sum, squares + own_squares);
            zeros = _mm512_add_epi64(zeros, _mm512_sad_epu8(own_zeros, none));
        }
        sums.sum += crate::sums::total(sum);
        sums.squares += crate::sums::total(squares);
        sums.zeros += _mm512_reduce_add_epi64(zeros) as u64;
        steps
    }
);
