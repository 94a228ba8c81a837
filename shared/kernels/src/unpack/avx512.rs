//! The short way for small floats that `avx2` explains, in vectors twice as wide.

use std::arch::x86_64::*;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u8x16, u8x32};

use crate::LANES;
use crate::levels::SmallFloat;

fearless_simd::kernel!(
    pub fn of_small_floats(avx512: Avx512, float: SmallFloat, bytes: &[u8], levels: &mut [f32]) -> usize {
        let (vectors, size) = (levels.as_chunks_mut::<LANES>().0, float.bits as usize / 8);
        let count = vectors.len().min(bytes.len() / (LANES * size));
        let widened = |codes: &[u8; LANES]| _mm256_cvtepi8_epi16(u8x16::load_array_ref(avx512, codes).into());
        let converted = |halves: __m256i| f32x16::simd_from(avx512, _mm512_cvtph_ps(halves));
        if float == SmallFloat::F16 {
            for (levels, codes) in vectors.iter_mut().zip(bytes.as_chunks().0) {
                converted(u8x32::load_array_ref(avx512, codes).into()).store_array(levels);
            }
        } else if float == SmallFloat::E5M2 {
            for (levels, codes) in vectors.iter_mut().zip(bytes.as_chunks().0) {
                converted(_mm256_slli_epi16::<8>(widened(codes))).store_array(levels);
            }
        } else {
            let (one, highest) = (_mm256_set1_epi16(1 << 7), _mm256_set1_epi16(1 << 14));
            for (levels, codes) in vectors.iter_mut().zip(bytes.as_chunks().0) {
                let shifted = _mm256_slli_epi16::<7>(widened(codes));
                let sign_or_carry = _mm256_and_si256(_mm256_add_epi16(shifted, one), highest);
                (converted(_mm256_xor_si256(shifted, sign_or_carry)) * 256.0).store_array(levels);
            }
        }
        count * LANES
    }
);
