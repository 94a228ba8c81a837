//! The loops of a picture, which keeps the value furthest from zero, and of a histogram of 16-bit floats.
//!
//! A value's key is its bits with the sign moved to the end. That ranks NaN above infinity above all else.
//! These are plain loops, which run on any machine.

use crate::with_vectors;

/// Raises each of `keys` to that of the value in its place.
pub fn raise_keys(keys: &mut [u32], values: &[f32]) {
    with_vectors(
        #[inline(always)]
        || {
            for (key, value) in keys.iter_mut().zip(values) {
                *key = value.to_bits().rotate_left(1).max(*key);
            }
        },
    );
}

/// The same for floats of 16 bits, which need not be decoded to be ranked. Gives the highest key that it leaves.
pub fn raise_half_keys(keys: &mut [u16], codes: &[[u8; 2]]) -> u16 {
    with_vectors(
        #[inline(always)]
        || {
            let mut highest = 0;
            for (key, &code) in keys.iter_mut().zip(codes) {
                *key = u16::from_le_bytes(code).rotate_left(1).max(*key);
                highest = highest.max(*key);
            }
            highest
        },
    )
}

/// Counts how often each of `codes` occurs. The caller keeps the counts from overflowing.
pub fn count_halves(counts: &mut [u32; 1 << 16], codes: &[[u8; 2]]) {
    let mut count = |code: &[u8; 2]| {
        let count = &mut counts[usize::from(u16::from_le_bytes(*code))];
        *count = count.wrapping_add(1);
    };
    let (groups, rest) = codes.as_chunks::<8>();
    groups.iter().for_each(|group| group.iter().for_each(&mut count));
    rest.iter().for_each(count);
}
