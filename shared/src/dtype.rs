//! The type of a stored tensor's elements.

/// Variants are spelled as in safetensors, whose names the other readers use too.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DType {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F4,
    F8E4M3,
    F8E4M3Fnuz,
    F8E5M2,
    F8E5M2Fnuz,
    F8E8M0,
    F16,
    BF16,
    F32,
    F64,
    /// A GGUF block type, or a type that is not decoded, as its format spells it.
    Other(Box<str>),
}

impl DType {
    pub fn named(name: &str) -> Self {
        match name {
            "BOOL" => Self::Bool,
            "U8" => Self::U8,
            "U16" => Self::U16,
            "U32" => Self::U32,
            "U64" => Self::U64,
            "I8" => Self::I8,
            "I16" => Self::I16,
            "I32" => Self::I32,
            "I64" => Self::I64,
            "F4" => Self::F4,
            "F8_E4M3" => Self::F8E4M3,
            "F8_E4M3FNUZ" => Self::F8E4M3Fnuz,
            "F8_E5M2" => Self::F8E5M2,
            "F8_E5M2FNUZ" => Self::F8E5M2Fnuz,
            "F8_E8M0" => Self::F8E8M0,
            "F16" => Self::F16,
            "BF16" => Self::BF16,
            "F32" => Self::F32,
            "F64" => Self::F64,
            other => Self::Other(other.into()),
        }
    }

    /// An eight-bit float with a sign and a fraction, as FP8 weights have.
    pub fn is_fp8(&self) -> bool {
        matches!(self, Self::F8E4M3 | Self::F8E4M3Fnuz | Self::F8E5M2 | Self::F8E5M2Fnuz)
    }

    /// Whether quantizers store codes in this type.
    pub fn may_hold_codes(&self) -> bool {
        let is_small_integer = matches!(self, Self::U8 | Self::I8 | Self::U16 | Self::I16 | Self::U32 | Self::I32);
        is_small_integer || self.is_fp8() || matches!(self, Self::F4 | Self::F8E8M0)
    }
}
