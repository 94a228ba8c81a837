//! Makes words of eight codes that share their operands, from codes that are stored along their columns.

use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u8x64, u32x8, u32x16};

use crate::{LANES, dispatch};

type Word = [u8; 4];

/// Eight or sixteen words.
trait Vector<S: Simd>: SimdInt<S, Element = u32> {
    fn load(simd: S, words: &[Word]) -> Self;
    fn store(self, words: &mut [Word]);
}

macro_rules! vectors {
    ($($words:ident in $bytes:ident),*) => {$(
        impl<S: Simd> Vector<S> for $words<S> {
            #[inline(always)]
            fn load(simd: S, words: &[Word]) -> Self {
                $bytes::from_slice(simd, words[..Self::LEN].as_flattened()).bitcast()
            }

            #[inline(always)]
            fn store(self, words: &mut [Word]) {
                self.to_bytes().store_slice(words[..Self::LEN].as_flattened_mut());
            }
        }
    )*};
}
vectors!(u32x8 in u8x32, u32x16 in u8x64);

/// Takes the words in one place of all `lines` as a square of nibbles, and turns it. The `n`th eighth of `words`
/// then has the `n`th nibbles. The lines have one length, which is a multiple of eight.
pub fn transpose_nibbles(lines: [&[Word]; 8], words: &mut [Word]) {
    let done = match lines[0].len().is_multiple_of(LANES) {
        true => dispatch!(simd => turn::<_, u32x16<_>>(simd, lines, words)),
        false => dispatch!(simd => turn::<_, u32x8<_>>(simd, lines, words)),
    };
    done.expect("whole levels are made only on a machine with vectors");
}

#[inline(always)]
fn turn<S: Simd, V: Vector<S>>(simd: S, lines: [&[Word]; 8], words: &mut [Word]) {
    let length = lines[0].len();
    for first in (0..length).step_by(V::LEN) {
        let mut square = [V::splat(simd, 0); 8];
        for (vector, line) in square.iter_mut().zip(lines) {
            *vector = V::load(simd, &line[first..]);
        }
        for (apart, mask, uppers) in
            [(4, 0x0000_ffff, [0, 1, 2, 3]), (2, 0x00ff_00ff, [0, 1, 4, 5]), (1, 0x0f0f_0f0f, [0, 2, 4, 6])]
        {
            for upper in uppers {
                let (above, below, shift) = (square[upper], square[upper + apart], 4 * apart as u32);
                square[upper] = above & mask | below << shift & !mask;
                square[upper + apart] = above >> shift & mask | below & !mask;
            }
        }
        for (nibble, turned) in square.into_iter().enumerate() {
            turned.store(&mut words[nibble * length + first..]);
        }
    }
}
