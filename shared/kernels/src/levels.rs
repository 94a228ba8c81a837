//! From a vector of codes to the numbers that they stand for.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16, i32x16, u32x16};

use crate::LANES;

/// What each code means.
pub struct Levels(pub(crate) Kind);

pub(crate) enum Kind {
    Integer(Integer),
    Negated(Negated),
    PowerOfTwo(PowerOfTwo),
    LeadingBits(LeadingBits),
    SmallFloat(SmallFloat),
    Mirrored(Mirrored),
    Sixteen(Sixteen),
    Listed(Box<[f32; 256]>),
}

impl Levels {
    /// The code, plus `offset`. The sum must fit `i32`.
    pub fn unsigned(offset: i32) -> Self {
        Self(Kind::Integer(Integer { flipped: 0, offset }))
    }

    /// Two's complement, of at most 32 `bits`.
    pub fn signed(bits: u8) -> Self {
        let sign = 1u32 << (bits - 1);
        Self(Kind::Integer(Integer { flipped: sign, offset: (sign as i32).wrapping_neg() }))
    }

    /// E8M0: the exponent of an `f32`, with NaN in place of infinity.
    pub fn power_of_two() -> Self {
        Self(Kind::PowerOfTwo(PowerOfTwo))
    }

    /// The first `bits` of an `f32`.
    pub fn leading_bits(bits: u8) -> Self {
        Self(Kind::LeadingBits(LeadingBits { shift: 32 - u32::from(bits) }))
    }

    pub fn small_float(float: SmallFloat) -> Self {
        Self(Kind::SmallFloat(float))
    }

    /// Any levels, for codes of at most eight `bits`.
    pub fn listed(table: &[f32; 256], bits: u8) -> Self {
        let [low, high] = [0, 8].map(|first| std::array::from_fn(|code| table[first + code]));
        let is_mirrored = low.iter().zip(high).all(|(low, high): (&f32, f32)| (-low).to_bits() == high.to_bits());
        let is_negated = (0..1 << bits).all(|code| table[code].to_bits() == (-(code as f32)).to_bits());
        Self(match bits {
            _ if is_negated => Kind::Negated(Negated),
            4 if is_mirrored => Kind::Mirrored(Mirrored::new(low)),
            ..=4 => Kind::Sixteen(Sixteen::new(&std::array::from_fn(|code| table[code]))),
            _ => Kind::Listed(Box::new(*table)),
        })
    }
}

pub(crate) trait Level: Copy {
    fn of<S: Simd>(self, codes: u32x16<S>) -> f32x16<S>;
}

#[derive(Clone, Copy)]
pub(crate) struct Integer {
    flipped: u32,
    offset: i32,
}

impl Level for Integer {
    #[inline(always)]
    fn of<S: Simd>(self, codes: u32x16<S>) -> f32x16<S> {
        ((codes ^ self.flipped).cast_signed() + self.offset).to_float()
    }
}

/// Minus the code, as the minimums of GGUF's blocks are.
#[derive(Clone, Copy)]
pub(crate) struct Negated;

impl Level for Negated {
    #[inline(always)]
    fn of<S: Simd>(self, codes: u32x16<S>) -> f32x16<S> {
        -codes.cast_signed().to_float::<f32x16<S>>()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct PowerOfTwo;

impl Level for PowerOfTwo {
    #[inline(always)]
    fn of<S: Simd>(self, codes: u32x16<S>) -> f32x16<S> {
        // The lowest power is subnormal and the highest is NaN. Both have just the first bit of the fraction set.
        let is_at_an_end = codes.simd_eq(0) | codes.simd_eq(0xff);
        (codes << 23 | is_at_an_end.to_vector().cast_unsigned() & 1 << 22).bitcast()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct LeadingBits {
    shift: u32,
}

impl Level for LeadingBits {
    #[inline(always)]
    fn of<S: Simd>(self, codes: u32x16<S>) -> f32x16<S> {
        shift_left(codes, self.shift).bitcast()
    }
}

/// A sign, an exponent and a fraction, as in IEEE 754.
#[derive(Clone, Copy, PartialEq)]
pub struct SmallFloat {
    pub(crate) bits: u32,
    fraction_bits: u32,
    bias: u32,
    /// Without its sign, the first code that is an infinity or NaN.
    first_non_finite: i32,
}

impl SmallFloat {
    pub const F16: Self = Self { bits: 16, fraction_bits: 10, bias: 15, first_non_finite: 0x7c00 };
    pub const E5M2: Self = Self { bits: 8, fraction_bits: 2, bias: 15, first_non_finite: 0x7c };
    pub const E4M3: Self = Self { bits: 8, fraction_bits: 3, bias: 7, first_non_finite: 0x7f };
}

impl Level for SmallFloat {
    #[inline(always)]
    fn of<S: Simd>(self, codes: u32x16<S>) -> f32x16<S> {
        let simd = codes.simd;
        let size = codes & ((1 << (self.bits - 1)) - 1);
        let sign = shift_left(codes ^ size, 32 - self.bits);
        let normal = shift_left(size, 23 - self.fraction_bits) + ((127 - self.bias) << 23);

        // A subnormal counts steps. Computing with subnormal `f32` values would be slow on some processors.
        let size: i32x16<S> = size.cast_signed();
        let step = f32::from_bits((128 - self.bias - self.fraction_bits) << 23);
        let subnormal = size.to_float::<f32x16<S>>() * step;
        let finite = size.simd_lt(1 << self.fraction_bits).select(subnormal.to_bits(), normal);

        let is_non_finite = size.simd_gt(self.first_non_finite - 1).to_vector().cast_unsigned();
        (finite | sign | is_non_finite & u32x16::splat(simd, f32::INFINITY.to_bits())).bitcast()
    }
}

/// Four bits, of which the highest is a sign.
#[derive(Clone, Copy)]
pub(crate) struct Mirrored {
    /// Each level with its own code in bits 28 to 30 by XOR. A second XOR with the whole code takes that
    /// out again, and puts the sign in.
    marked: [f32; 8],
}

impl Mirrored {
    fn new(levels: [f32; 8]) -> Self {
        Self { marked: std::array::from_fn(|code| f32::from_bits(levels[code].to_bits() ^ (code as u32) << 28)) }
    }
}

impl Level for Mirrored {
    #[inline(always)]
    fn of<S: Simd>(self, codes: u32x16<S>) -> f32x16<S> {
        (look_up(self.marked, codes).to_bits() ^ codes << 28).bitcast()
    }
}

/// Any sixteen levels. Only the low four bits of a code count.
#[derive(Clone, Copy)]
pub(crate) struct Sixteen([f32; 16]);

impl Sixteen {
    #[inline(always)]
    pub fn new(levels: &[f32; 16]) -> Self {
        Self(*levels)
    }

    /// The first byte of each level, then the second, and so on.
    #[cfg(target_arch = "x86_64")]
    pub fn bytes(&self) -> [[u8; 16]; 4] {
        std::array::from_fn(|byte| self.0.map(|level| level.to_le_bytes()[byte]))
    }
}

impl Level for Sixteen {
    #[inline(always)]
    fn of<S: Simd>(self, codes: u32x16<S>) -> f32x16<S> {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx512) = codes.simd.level().as_avx512() {
            return permute_sixteen(avx512, self.0, codes.into()).simd_into(codes.simd);
        }
        let (low, high) = f32x16::simd_from(codes.simd, self.0).split();
        (codes & 8).simd_eq(0).select(look_up(low.into(), codes), look_up(high.into(), codes))
    }
}

impl Level for &[f32; 256] {
    #[inline(always)]
    fn of<S: Simd>(self, codes: u32x16<S>) -> f32x16<S> {
        let mut levels = [0.0; LANES];
        for (level, &code) in levels.iter_mut().zip(codes.as_array()) {
            *level = self[usize::from(code as u8)];
        }
        levels.simd_into(codes.simd)
    }
}

/// By a vector of counts, which some processors do faster than by one count.
#[inline(always)]
fn shift_left<S: Simd>(words: u32x16<S>, count: u32) -> u32x16<S> {
    words << u32x16::splat(words.simd, count)
}

/// The entries of `table` that the low three bits of `codes` name.
#[inline(always)]
fn look_up<S: Simd>(table: [f32; 8], codes: u32x16<S>) -> f32x16<S> {
    let simd = codes.simd;
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = simd.level().as_avx2() {
        let (low, high) = codes.split();
        let low = f32x8::simd_from(simd, permute(avx2, table, low.into()));
        return low.combine(f32x8::simd_from(simd, permute(avx2, table, high.into())));
    }
    let table = f32x8::simd_from(simd, table);
    let byte_indices = (codes & 7) * 0x0404_0404 + 0x0302_0100;
    let (low, high) = byte_indices.split();
    table.swizzle_dyn(low.to_bytes()).combine(table.swizzle_dyn(high.to_bytes()))
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    /// AVX2 can move whole lanes across a vector, but not bytes, which is all that portable code can ask for.
    #[inline(always)]
    fn permute(avx2: Avx2, table: [f32; 8], indices: [u32; 8]) -> [f32; 8] {
        let (table, indices) = (f32x8::simd_from(avx2, table), fearless_simd::u32x8::simd_from(avx2, indices));
        let permuted = std::arch::x86_64::_mm256_permutevar8x32_ps(table.into(), indices.into());
        f32x8::simd_from(avx2, permuted).into()
    }
);

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    /// The same across a vector of AVX-512.
    #[inline(always)]
    fn permute_sixteen(avx512: Avx512, table: [f32; 16], indices: [u32; 16]) -> [f32; 16] {
        let (table, indices) = (f32x16::simd_from(avx512, table), u32x16::simd_from(avx512, indices));
        f32x16::simd_from(avx512, std::arch::x86_64::_mm512_permutexvar_ps(indices.into(), table.into())).into()
    }
);
