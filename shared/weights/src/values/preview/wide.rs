//! The stored types that `f32` would round, whose values a preview still gives exactly.

use crate::table::Cell;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WideType {
    I32,
    U32,
    I64,
    U64,
    F64,
}

impl WideType {
    /// `format` is a weight's.
    pub fn of(format: &str) -> Option<Self> {
        match format {
            "I32" => Some(Self::I32),
            "U32" => Some(Self::U32),
            "I64" => Some(Self::I64),
            "U64" => Some(Self::U64),
            "F64" => Some(Self::F64),
            _ => None,
        }
    }

    pub fn numpy_name(self) -> &'static str {
        match self {
            Self::I32 => "<i4",
            Self::U32 => "<u4",
            Self::I64 => "<i8",
            Self::U64 => "<u8",
            Self::F64 => "<f8",
        }
    }

    pub fn bytes(self) -> u64 {
        if matches!(self, Self::I32 | Self::U32) { 4 } else { 8 }
    }

    /// The value of an element with these `bits`.
    pub(super) fn cell(self, bits: u64) -> Cell {
        match self {
            Self::I32 => Cell::Integer((bits as i32).into()),
            Self::I64 => Cell::Integer(bits as i64),
            Self::U32 | Self::U64 => Cell::Number(bits),
            Self::F64 => Cell::Real(f64::from_bits(bits)),
        }
    }
}
