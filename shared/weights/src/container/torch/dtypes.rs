//! PyTorch's names for dtypes.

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
pub fn find(name: &str) -> Option<(&'static str, u64)> {
    let (.., own_name, width) =
        TORCH_DTYPES.iter().find(|(dtype, class, ..)| *dtype == name || *class == Some(name))?;
    Some((own_name, *width))
}
