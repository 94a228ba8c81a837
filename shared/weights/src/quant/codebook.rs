//! What a code means before any scale.

use half::f16;
use serde::{Deserialize, Serialize};
use shardlens_kernels::{self as kernels, SmallFloat};

use super::Recipe;
use crate::dtype::DType;

const E2M1: [f32; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Codebook {
    /// The code, plus this.
    Unsigned(i16),
    /// Two's complement.
    Signed,
    E2M1,
    E4M3,
    E4M3Fnuz,
    E5M2,
    E5M2Fnuz,
    E8M0,
    F16,
    BF16,
    F32,
    F64,
    Listed(Vec<f32>),
    /// A table that the checkpoint holds.
    Stored(Box<Recipe>),
}

impl Codebook {
    /// The levels and bits of a plain `dtype` that is decoded.
    pub fn from_dtype(dtype: DType) -> Option<(Self, u8)> {
        let levels = match dtype {
            DType::Bool | DType::U8 | DType::U16 | DType::U32 | DType::U64 => Self::Unsigned(0),
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => Self::Signed,
            DType::F4 => Self::E2M1,
            DType::F8E4M3 => Self::E4M3,
            DType::F8E4M3Fnuz => Self::E4M3Fnuz,
            DType::F8E5M2 => Self::E5M2,
            DType::F8E5M2Fnuz => Self::E5M2Fnuz,
            DType::F8E8M0 => Self::E8M0,
            DType::F16 => Self::F16,
            DType::BF16 => Self::BF16,
            DType::F32 => Self::F32,
            DType::F64 => Self::F64,
            _ => return None,
        };
        Some((levels, dtype.bits()? as u8))
    }

    /// The value of each code, if codes have at most eight `bits`.
    pub(crate) fn table(&self, bits: u8) -> Vec<f32> {
        let codes = if bits <= 8 { 0..1 << bits } else { 0..0 };
        codes.map(|code| self.value(code, bits) as f32).collect()
    }

    /// The same for the vector kernels, if they can take it. `table` has the levels of short codes.
    pub(super) fn for_kernels(&self, bits: u8, table: &[f32; 256]) -> Option<kernels::Levels> {
        Some(match (self, bits) {
            (Self::Unsigned(offset), ..=16) => kernels::Levels::unsigned((*offset).into()),
            (Self::Signed, ..=32) => kernels::Levels::signed(bits),
            (Self::BF16, 16) | (Self::F32, 32) => kernels::Levels::leading_bits(bits),
            (Self::F16, 16) => kernels::Levels::small_float(SmallFloat::F16),
            (Self::E5M2, 8) => kernels::Levels::small_float(SmallFloat::E5M2),
            (Self::E4M3, 8) => kernels::Levels::small_float(SmallFloat::E4M3),
            (Self::E8M0, 8) => kernels::Levels::power_of_two(),
            (_, ..=8) => kernels::Levels::listed(table, bits),
            _ => return None,
        })
    }

    /// The value of a `code` of `bits` bits. A stored table has none until it is read.
    pub fn value(&self, code: u64, bits: u8) -> f64 {
        match self {
            Self::Unsigned(offset) => code as f64 + f64::from(*offset),
            Self::Signed => ((code << (64 - bits)) as i64 >> (64 - bits)) as f64,
            Self::E2M1 => f64::from(E2M1[code as usize & 7]) * if code & 8 == 0 { 1.0 } else { -1.0 },
            Self::E4M3 if code & 0x7f == 0x7f => f64::NAN,
            Self::E4M3Fnuz | Self::E5M2Fnuz if code == 0x80 => f64::NAN,
            Self::E8M0 if code == 0xff => f64::NAN,
            Self::E4M3 => eight_bit_float(code, 3, 7),
            Self::E4M3Fnuz => eight_bit_float(code, 3, 8),
            Self::E5M2Fnuz => eight_bit_float(code, 2, 16),
            Self::E5M2 => f16::from_bits((code as u16) << 8).to_f64(),
            Self::E8M0 => power_of_two(code as i32 - 127),
            Self::F16 => f16::from_bits(code as u16).to_f64(),
            Self::BF16 => f32::from_bits((code as u32) << 16).into(),
            Self::F32 => f32::from_bits(code as u32).into(),
            Self::F64 => f64::from_bits(code),
            Self::Listed(table) => table.get(code as usize).map_or(f64::NAN, |&level| level.into()),
            Self::Stored(_) => f64::NAN,
        }
    }
}

pub const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

fn eight_bit_float(code: u64, fraction_bits: i32, bias: i32) -> f64 {
    let (exponent, fraction) = ((code as i32 & 0x7f) >> fraction_bits, code as i32 & ((1 << fraction_bits) - 1));
    let significand = if exponent == 0 { fraction } else { fraction + (1 << fraction_bits) };
    let size = f64::from(significand) * power_of_two(exponent.max(1) - bias - fraction_bits);
    if code & 0x80 == 0 { size } else { -size }
}
