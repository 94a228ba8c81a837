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

/// PyTorch's dtypes: its name, its class of storage if it has one, our name, and bytes in an element.
#[rustfmt::skip]
const TORCH_DTYPES: [(&str, Option<&str>, &str, u64); 29] = [
    ("float64", Some("DoubleStorage"), "F64", 8),
    ("float32", Some("FloatStorage"), "F32", 4),
    ("float16", Some("HalfStorage"), "F16", 2),
    ("bfloat16", Some("BFloat16Storage"), "BF16", 2),
    ("int64", Some("LongStorage"), "I64", 8),
    ("int32", Some("IntStorage"), "I32", 4),
    ("int16", Some("ShortStorage"), "I16", 2),
    ("int8", Some("CharStorage"), "I8", 1),
    ("uint8", Some("ByteStorage"), "U8", 1),
    ("bool", Some("BoolStorage"), "BOOL", 1),
    ("complex64", Some("ComplexFloatStorage"), "C64", 8),
    ("complex128", Some("ComplexDoubleStorage"), "C128", 16),
    ("qint8", Some("QInt8Storage"), "qint8", 1),
    ("quint8", Some("QUInt8Storage"), "quint8", 1),
    ("qint32", Some("QInt32Storage"), "qint32", 4),
    ("quint4x2", Some("QUInt4x2Storage"), "quint4x2", 1),
    ("quint2x4", Some("QUInt2x4Storage"), "quint2x4", 1),
    ("uint16", None, "U16", 2),
    ("uint32", None, "U32", 4),
    ("uint64", None, "U64", 8),
    ("float8_e4m3fn", None, "F8_E4M3", 1),
    ("float8_e4m3fnuz", None, "F8_E4M3FNUZ", 1),
    ("float8_e5m2", None, "F8_E5M2", 1),
    ("float8_e5m2fnuz", None, "F8_E5M2FNUZ", 1),
    ("float8_e8m0fnu", None, "F8_E8M0", 1),
    ("float4_e2m1fn_x2", None, "float4_e2m1fn_x2", 1),
    ("complex32", None, "C32", 4),
    ("bits8", None, "bits8", 1),
    ("bits16", None, "bits16", 2),
];

/// Our name for one of PyTorch's dtypes or classes of storage, and the bytes in an element.
pub fn of_torch(name: &str) -> Option<(&'static str, u64)> {
    let (.., own_name, width) =
        TORCH_DTYPES.iter().find(|(dtype, class, ..)| *dtype == name || *class == Some(name))?;
    Some((own_name, *width))
}
