//! Sixteen streams, one to each 32-bit lane of an AVX-512 register.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Block, ROUND_CONSTANTS, State};

/// Truth tables for `vpternlogd`.
const XOR: i32 = 0x96;
const CHOOSE: i32 = 0xca;
const MAJORITY: i32 = 0xe8;

pub fn is_supported() -> bool {
    is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw")
}

pub fn compress(states: &mut [State; 16], streams: [&[Block]; 16]) {
    assert!(is_supported());
    // SAFETY: the processor has the features that `run` is compiled for.
    unsafe { run(states, streams) }
}

#[target_feature(enable = "avx512f,avx512bw")]
fn run(states: &mut [State; 16], streams: [&[Block]; 16]) {
    let by_word: [[u32; 16]; 8] = std::array::from_fn(|word| states.map(|state| state[word]));
    // SAFETY: both types are 512 bytes of plain integers.
    let mut hash: [__m512i; 8] = unsafe { transmute(by_word) };
    let (first, _) = ROUND_CONSTANTS.as_chunks::<16>();
    for block in 0..streams[0].len() {
        let mut words = load(&streams, block);
        let mut working = hash;
        sixteen_rounds::<false>(&mut working, &mut words, &first[0]);
        for constants in &first[1..] {
            sixteen_rounds::<true>(&mut working, &mut words, constants);
        }
        for word in 0..8 {
            hash[word] = _mm512_add_epi32(hash[word], working[word]);
        }
    }
    // SAFETY: as above.
    let by_word: [[u32; 16]; 8] = unsafe { transmute(hash) };
    *states = std::array::from_fn(|lane| by_word.map(|word| word[lane]));
}

/// Word `n` of every stream's block, in register `n`.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn load(streams: &[&[Block]; 16], block: usize) -> [__m512i; 16] {
    let big_endian = _mm512_set4_epi32(0x0c0d_0e0f, 0x0809_0a0b, 0x0405_0607, 0x0001_0203);
    let mut rows = [_mm512_setzero_si512(); 16];
    for (row, stream) in rows.iter_mut().zip(streams) {
        // SAFETY: both types are 64 bytes of plain integers.
        *row = _mm512_shuffle_epi8(unsafe { transmute::<Block, __m512i>(stream[block]) }, big_endian);
    }
    // First the 4 x 4 squares of words are transposed, and then the 4 x 4 square of those.
    for square in rows.as_chunks_mut::<4>().0 {
        for _ in 0..2 {
            let [a, b, c, d] = *square;
            *square = [
                _mm512_unpacklo_epi32(a, c),
                _mm512_unpackhi_epi32(a, c),
                _mm512_unpacklo_epi32(b, d),
                _mm512_unpackhi_epi32(b, d),
            ];
        }
    }
    for column in 0..4 {
        for _ in 0..2 {
            let [a, b, c, d] = [rows[column], rows[column + 4], rows[column + 8], rows[column + 12]];
            rows[column] = _mm512_shuffle_i32x4::<0x88>(a, b);
            rows[column + 4] = _mm512_shuffle_i32x4::<0x88>(c, d);
            rows[column + 8] = _mm512_shuffle_i32x4::<0xdd>(a, b);
            rows[column + 12] = _mm512_shuffle_i32x4::<0xdd>(c, d);
        }
    }
    rows
}

/// With `EXPAND`, each round first replaces its word by the schedule's next.
#[inline]
#[target_feature(enable = "avx512f")]
fn sixteen_rounds<const EXPAND: bool>(working: &mut [__m512i; 8], words: &mut [__m512i; 16], constants: &[u32; 16]) {
    // Spelled out, so that every index is a constant and all 24 values stay in registers.
    macro_rules! rounds {
        ($($n:literal)*) => {$(
            if EXPAND {
                words[$n] = next_word(words[$n], words[($n + 1) % 16], words[($n + 9) % 16], words[($n + 14) % 16]);
            }
            *working = round(*working, _mm512_add_epi32(words[$n], _mm512_set1_epi32(constants[$n] as i32)));
        )*};
    }
    rounds!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
}

/// Each argument is named for how many words back it lies.
#[inline]
#[target_feature(enable = "avx512f")]
fn next_word(w16: __m512i, w15: __m512i, w7: __m512i, w2: __m512i) -> __m512i {
    let s0 = xor(_mm512_ror_epi32::<7>(w15), _mm512_ror_epi32::<18>(w15), _mm512_srli_epi32::<3>(w15));
    let s1 = xor(_mm512_ror_epi32::<17>(w2), _mm512_ror_epi32::<19>(w2), _mm512_srli_epi32::<10>(w2));
    _mm512_add_epi32(_mm512_add_epi32(w16, s0), _mm512_add_epi32(w7, s1))
}

#[inline]
#[target_feature(enable = "avx512f")]
fn round([a, b, c, d, e, f, g, h]: [__m512i; 8], word: __m512i) -> [__m512i; 8] {
    let s0 = xor(_mm512_ror_epi32::<2>(a), _mm512_ror_epi32::<13>(a), _mm512_ror_epi32::<22>(a));
    let s1 = xor(_mm512_ror_epi32::<6>(e), _mm512_ror_epi32::<11>(e), _mm512_ror_epi32::<25>(e));
    let chosen = _mm512_ternarylogic_epi32::<CHOOSE>(e, f, g);
    let t1 = _mm512_add_epi32(_mm512_add_epi32(h, word), _mm512_add_epi32(s1, chosen));
    let t2 = _mm512_add_epi32(s0, _mm512_ternarylogic_epi32::<MAJORITY>(a, b, c));
    [_mm512_add_epi32(t1, t2), a, b, c, _mm512_add_epi32(d, t1), e, f, g]
}

#[inline]
#[target_feature(enable = "avx512f")]
fn xor(a: __m512i, b: __m512i, c: __m512i) -> __m512i {
    _mm512_ternarylogic_epi32::<XOR>(a, b, c)
}
