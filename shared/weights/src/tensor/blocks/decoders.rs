//! One decoder for each block type. Each gives the values in groups of eight.
//!
//! Factors are multiplied in the order that ggml uses, so that the values are equal bit for bit.

use half::f16;

use super::grids;

/// The values in a block, of any of these types.
pub const BLOCK_VALUES: usize = 256;

/// Gives one of the 32 groups of a block.
pub type Decoder = fn(block: &[u8], group: usize) -> [f32; 8];

fn u16_at(block: &[u8], at: usize) -> usize {
    u16::from_le_bytes([block[at], block[at + 1]]).into()
}

fn u32_at(block: &[u8], at: usize) -> usize {
    u16_at(block, at) | u16_at(block, at + 2) << 16
}

fn f16_at(block: &[u8], at: usize) -> f32 {
    f16::from_bits(u16_at(block, at) as u16).to_f32()
}

/// `count` bits of `word`, from bit `first` on.
fn bits(word: impl Into<usize>, first: usize, count: usize) -> usize {
    word.into() >> first & ((1 << count) - 1)
}

/// The `n`th nibble of those that begin at byte `start`.
fn nibble(block: &[u8], start: usize, n: usize) -> usize {
    bits(block[start + n / 2], 4 * (n % 2), 4)
}

/// Seven signs are stored, and the eighth makes the number of minus signs even.
fn with_parity(signs: usize) -> u8 {
    signs as u8 | (signs.count_ones() as u8 % 2) << 7
}

/// Scales `magnitudes`, and negates those whose bit in `signs` is set.
fn signed(scale: f32, magnitudes: [f32; 8], signs: u8) -> [f32; 8] {
    std::array::from_fn(|n| scale * magnitudes[n] * if bits(signs, n, 1) == 1 { -1.0 } else { 1.0 })
}

fn joined([first, second]: [[f32; 4]; 2]) -> [f32; 8] {
    std::array::from_fn(|n| if n < 4 { first[n] } else { second[n - 4] })
}

/// The scale of a group in the IQ2 types, from its four-bit `code`.
fn iq2_scale(block: &[u8], code: usize) -> f32 {
    f16_at(block, 0) * (code as f32 + 0.5) * 0.25
}

pub fn iq2_xxs(block: &[u8], group: usize) -> [f32; 8] {
    // Four groups share eight bytes: their indices, then a word with their signs and their scale.
    let (start, place) = (2 + 8 * (group / 4), group % 4);
    let word = u32_at(block, start + 4);
    let magnitudes = grids::IQ2_XXS.entry(block[start + place].into());
    signed(iq2_scale(block, bits(word, 28, 4)), magnitudes, with_parity(bits(word, 7 * place, 7)))
}

pub fn iq2_xs(block: &[u8], group: usize) -> [f32; 8] {
    let word = u16_at(block, 2 + 2 * group);
    let magnitudes = grids::IQ2_XS.entry(bits(word, 0, 9));
    signed(iq2_scale(block, nibble(block, 66, group / 2)), magnitudes, with_parity(bits(word, 9, 7)))
}

pub fn iq2_s(block: &[u8], group: usize) -> [f32; 8] {
    let high_bits = bits(block[66 + group / 4], 2 * (group % 4), 2);
    let magnitudes = grids::IQ2_S.entry(usize::from(block[2 + group]) | high_bits << 8);
    signed(iq2_scale(block, nibble(block, 74, group / 2)), magnitudes, block[34 + group])
}

pub fn iq3_xxs(block: &[u8], group: usize) -> [f32; 8] {
    let word = u32_at(block, 66 + 4 * (group / 4));
    let scale = f16_at(block, 0) * (bits(word, 28, 4) as f32 + 0.5) * 0.5;
    let halves = [2 * group, 2 * group + 1].map(|half| grids::IQ3_XXS.entry(block[2 + half].into()));
    signed(scale, joined(halves), with_parity(bits(word, 7 * (group % 4), 7)))
}

pub fn iq3_s(block: &[u8], group: usize) -> [f32; 8] {
    let scale = f16_at(block, 0) * (2 * nibble(block, 106, group / 4) + 1) as f32;
    let index = |half: usize| usize::from(block[2 + half]) | bits(block[66 + half / 8], half % 8, 1) << 8;
    let halves = [2 * group, 2 * group + 1].map(|half| grids::IQ3_S.entry(index(half)));
    signed(scale, joined(halves), block[74 + group])
}

/// The IQ1 types have no signs. They shift all values of a group up or down by an eighth.
fn iq1_values(block_scale: f32, scale_code: usize, index: usize, shifts_down: bool) -> [f32; 8] {
    let scale = block_scale * (2 * scale_code + 1) as f32;
    let shift = if shifts_down { -0.125 } else { 0.125 };
    grids::IQ1_S.entry(index).map(|level| scale * (level + shift))
}

pub fn iq1_s(block: &[u8], group: usize) -> [f32; 8] {
    let word = u16_at(block, 34 + 2 * (group / 4));
    let index = usize::from(block[2 + group]) | bits(word, 3 * (group % 4), 3) << 8;
    iq1_values(f16_at(block, 0), bits(word, 12, 3), index, bits(word, 15, 1) == 1)
}

pub fn iq1_m(block: &[u8], group: usize) -> [f32; 8] {
    // Each of four words holds four three-bit scales, and above them a nibble of the block's scale.
    let words = [48, 50, 52, 54].map(|at| u16_at(block, at));
    let block_scale = words.iter().rev().fold(0, |scale, &word| scale << 4 | bits(word, 12, 4));
    let scale_code = bits(words[group / 8], 3 * (group / 2 % 4), 3);
    let extra = nibble(block, 32, group);
    let index = usize::from(block[group]) | bits(extra, 0, 3) << 8;
    iq1_values(f16::from_bits(block_scale as u16).to_f32(), scale_code, index, bits(extra, 3, 1) == 1)
}

/// A byte holds up to five digits of base three, as a fraction of 256.
pub fn tq1_0(block: &[u8], group: usize) -> [f32; 8] {
    let scale = f16_at(block, 52);
    std::array::from_fn(|n| {
        // Spans of 32, 16 and 4 bytes each give all their first digits, then their second, and so on.
        let (byte, digit) = match 8 * group + n {
            element @ ..160 => (element % 32, element / 32),
            element @ ..240 => (32 + element % 16, (element - 160) / 16),
            element => (48 + element % 4, (element - 240) / 4),
        };
        let fraction = block[byte].wrapping_mul(3u8.pow(digit as u32));
        scale * f32::from(i16::from(fraction) * 3 / 256 - 1)
    })
}
