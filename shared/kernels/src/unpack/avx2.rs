//! Two shorter ways from codes to levels, through instructions that portable vectors do not have.

use std::arch::x86_64::*;

use fearless_simd::prelude::*;
use fearless_simd::{Level, f32x8, u8x16, u8x32};

use crate::levels::{self, SmallFloat};
use crate::packing::{self, Nibbles};
use crate::{LANES, Levels, Packing};

/// Does what [`super::unpack`] does, or gives `None` if there is no shorter way for these codes.
pub fn unpack(packing: &Packing, meaning: &Levels, bytes: &[u8], levels: &mut [f32]) -> Option<usize> {
    let avx2 = Level::new().as_avx2()?;
    match (&packing.0, &meaning.0) {
        (packing::Kind::Cells(cells), levels::Kind::SmallFloat(float)) if cells.are_dense(float.bits) => {
            let bytes = bytes.get(cells.first..)?;
            Some(match Level::new().as_avx512() {
                Some(avx512) => super::avx512::of_small_floats(avx512, *float, bytes, levels),
                None => of_small_floats(avx2, *float, bytes, levels),
            })
        }
        (packing::Kind::Strips { nibbles: Some(nibbles), .. }, levels::Kind::Sixteen(sixteen)) => {
            Some(of_nibbles(avx2, nibbles, &sixteen.bytes(), bytes, levels))
        }
        _ => None,
    }
}

fearless_simd::kernel!(
    /// The processor converts half precision itself, and floats of eight bits are a few shifts away from that.
    fn of_small_floats(avx2: Avx2, float: SmallFloat, bytes: &[u8], levels: &mut [f32]) -> usize {
        let (vectors, size) = (levels.as_chunks_mut::<LANES>().0, float.bits as usize / 8);
        let count = vectors.len().min(bytes.len() / (LANES * size));
        let widened = |codes: &[u8; LANES]| _mm256_cvtepi8_epi16(u8x16::load_array_ref(avx2, codes).into());
        let store = |halves: __m256i, factor: f32, levels: &mut [f32; LANES]| {
            let parts = [_mm256_castsi256_si128(halves), _mm256_extracti128_si256::<1>(halves)];
            for (part, levels) in parts.into_iter().zip(levels.as_chunks_mut().0) {
                (f32x8::simd_from(avx2, _mm256_cvtph_ps(part)) * factor).store_array(levels);
            }
        };
        if float == SmallFloat::F16 {
            for (levels, codes) in vectors.iter_mut().zip(bytes.as_chunks().0) {
                store(u8x32::load_array_ref(avx2, codes).into(), 1.0, levels);
            }
        } else if float == SmallFloat::E5M2 {
            for (levels, codes) in vectors.iter_mut().zip(bytes.as_chunks().0) {
                store(_mm256_slli_epi16::<8>(widened(codes)), 1.0, levels);
            }
        } else {
            // E4M3 leaves the highest bit of the exponent with a copy of its sign. That bit must be set for NaN
            // alone, which is the only code that carries into it when one is added. Its bias is less by eight.
            let (one, highest) = (_mm256_set1_epi16(1 << 7), _mm256_set1_epi16(1 << 14));
            for (levels, codes) in vectors.iter_mut().zip(bytes.as_chunks().0) {
                let shifted = _mm256_slli_epi16::<7>(widened(codes));
                let sign_or_carry = _mm256_and_si256(_mm256_add_epi16(shifted, one), highest);
                store(_mm256_xor_si256(shifted, sign_or_carry), 256.0, levels);
            }
        }
        count * LANES
    }
);

/// The code that each byte of a vector must hold. Bytes are joined within each half of a vector, and in this
/// order the levels then come out one after the other.
#[rustfmt::skip]
const CODE_IN_BYTE: [u8; 32] = [
    0, 1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 19, 24, 25, 26, 27,
    4, 5, 6, 7, 12, 13, 14, 15, 20, 21, 22, 23, 28, 29, 30, 31,
];

fearless_simd::kernel!(
    /// Looks up each byte of 32 levels at once, and then joins the bytes. `table` has byte `n` of all levels in row `n`.
    fn of_nibbles(avx2: Avx2, nibbles: &Nibbles, table: &[[u8; 16]; 4], bytes: &[u8], levels: &mut [f32]) -> usize {
        let in_both_halves = |bytes: &[u8; 16]| _mm256_broadcastsi128_si256(u8x16::load_array_ref(avx2, bytes).into());
        let table = table.each_ref().map(in_both_halves);

        // The codes of the second repeat lie sixteen nibbles further on.
        let order: __m256i = u8x32::load_array_ref(avx2, &CODE_IN_BYTE).into();
        let in_repeat = _mm256_shuffle_epi8(in_both_halves(&nibbles.0), order);
        let nibble = _mm256_add_epi8(in_repeat, _mm256_and_si256(order, _mm256_set1_epi8(16)));
        let places = _mm256_and_si256(_mm256_srli_epi16::<1>(nibble), _mm256_set1_epi8(15));
        // A blend looks only at the highest bit of each byte.
        let is_high = _mm256_slli_epi16::<7>(nibble);

        let (groups, stored) = (levels.as_chunks_mut::<{ 2 * LANES }>().0, bytes.as_chunks().0);
        for (levels, stored) in groups.iter_mut().zip(stored) {
            let placed = _mm256_shuffle_epi8(in_both_halves(stored), places);
            let codes = _mm256_blendv_epi8(placed, _mm256_srli_epi16::<4>(placed), is_high);
            let codes = _mm256_and_si256(codes, _mm256_set1_epi8(15));
            let byte = |n: usize| _mm256_shuffle_epi8(table[n], codes);
            let low = [_mm256_unpacklo_epi8(byte(0), byte(1)), _mm256_unpackhi_epi8(byte(0), byte(1))];
            let high = [_mm256_unpacklo_epi8(byte(2), byte(3)), _mm256_unpackhi_epi8(byte(2), byte(3))];
            let joined = [
                _mm256_unpacklo_epi16(low[0], high[0]),
                _mm256_unpackhi_epi16(low[0], high[0]),
                _mm256_unpacklo_epi16(low[1], high[1]),
                _mm256_unpackhi_epi16(low[1], high[1]),
            ];
            for (bits, levels) in joined.into_iter().zip(levels.as_chunks_mut().0) {
                f32x8::simd_from(avx2, _mm256_castsi256_ps(bits)).store_array(levels);
            }
        }
        groups.len().min(stored.len()) * 2 * LANES
    }
);
