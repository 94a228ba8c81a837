//! Two streams on the SHA extensions. Each round waits for the one before it, and on some
//! processors a second stream fits into those waits.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Block, ROUND_CONSTANTS, State};

pub fn is_supported() -> bool {
    is_x86_feature_detected!("sha") && is_x86_feature_detected!("ssse3")
}

pub fn compress(states: &mut [State; 2], streams: [&[Block]; 2]) {
    assert!(is_supported());
    // SAFETY: the processor has the features that `run` is compiled for.
    unsafe { run(states, streams) }
}

/// The instructions want a state as the halves ABEF and CDGH, highest lane first.
type Halves = [__m128i; 2];

fn split([a, b, c, d, e, f, g, h]: State) -> Halves {
    // SAFETY: both types are 32 bytes of plain integers.
    unsafe { transmute([f, e, b, a, h, g, d, c]) }
}

fn join(halves: Halves) -> State {
    // SAFETY: as above.
    let [f, e, b, a, h, g, d, c]: State = unsafe { transmute(halves) };
    [a, b, c, d, e, f, g, h]
}

#[target_feature(enable = "sha,ssse3")]
fn run(states: &mut [State; 2], streams: [&[Block]; 2]) {
    // SAFETY: both types are 256 bytes of plain integers.
    let constants: [__m128i; 16] = unsafe { transmute(ROUND_CONSTANTS) };
    let mut hashes = states.map(split);
    for (first, second) in streams[0].iter().zip(streams[1]) {
        let mut words = [load(first), load(second)];
        let mut working = hashes;
        // Spelled out, so that every index is a constant and the words stay in registers.
        macro_rules! rounds {
            ($($n:literal)*) => {$(
                four_rounds::<$n>(&mut working[0], &mut words[0], constants[$n]);
                four_rounds::<$n>(&mut working[1], &mut words[1], constants[$n]);
            )*};
        }
        rounds!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        for (hash, added) in hashes.as_flattened_mut().iter_mut().zip(working.as_flattened()) {
            *hash = _mm_add_epi32(*hash, *added);
        }
    }
    *states = hashes.map(join);
}

#[inline]
#[target_feature(enable = "ssse3")]
fn load(block: &Block) -> [__m128i; 4] {
    let big_endian = _mm_set_epi32(0x0c0d_0e0f, 0x0809_0a0b, 0x0405_0607, 0x0001_0203);
    // SAFETY: both types are 64 bytes of plain integers.
    let mut words: [__m128i; 4] = unsafe { transmute(*block) };
    for word in &mut words {
        *word = _mm_shuffle_epi8(*word, big_endian);
    }
    words
}

/// Rounds `4 * N` to `4 * N + 3`.
#[inline]
#[target_feature(enable = "sha,ssse3")]
fn four_rounds<const N: usize>([abef, cdgh]: &mut Halves, words: &mut [__m128i; 4], constants: __m128i) {
    if N >= 4 {
        let (w16, w12, w8, w4) = (words[N % 4], words[(N + 1) % 4], words[(N + 2) % 4], words[(N + 3) % 4]);
        let partial = _mm_add_epi32(_mm_sha256msg1_epu32(w16, w12), _mm_alignr_epi8::<4>(w4, w8));
        words[N % 4] = _mm_sha256msg2_epu32(partial, w4);
    }
    let input = _mm_add_epi32(words[N % 4], constants);
    *cdgh = _mm_sha256rnds2_epu32(*cdgh, *abef, input);
    *abef = _mm_sha256rnds2_epu32(*abef, *cdgh, _mm_shuffle_epi32::<0x0e>(input));
}
