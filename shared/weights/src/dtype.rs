//! The type of a stored tensor's elements, with one table of names and sizes.

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

/// Makes [`DType`] of rows that hold a variant, its name, and the values and bits in one of its blocks.
macro_rules! dtypes {
    ($($variant:ident $name:literal $values:literal $bits:literal,)*) => {
        /// Named as in safetensors, whose names the other containers use too, or else as in GGUF.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum DType {
            $(#[doc = $name] $variant,)*
            /// Any type that is not in the table. Its tensor has the name that its file gives it.
            Other,
        }

        impl DType {
            pub fn from_name(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    _ => Self::Other,
                }
            }

            pub fn name(self) -> Option<ArcStr> {
                match self {
                    $(Self::$variant => Some(arcstr::literal!($name)),)*
                    Self::Other => None,
                }
            }

            fn values_and_bits(self) -> (u64, u64) {
                match self {
                    $(Self::$variant => ($values, $bits),)*
                    Self::Other => (0, 0),
                }
            }
        }
    };
}

dtypes! {
    Bool "BOOL" 1 8, C64 "C64" 1 64,
    U8 "U8" 1 8, U16 "U16" 1 16, U32 "U32" 1 32, U64 "U64" 1 64,
    I8 "I8" 1 8, I16 "I16" 1 16, I32 "I32" 1 32, I64 "I64" 1 64,
    F16 "F16" 1 16, BF16 "BF16" 1 16, F32 "F32" 1 32, F64 "F64" 1 64,
    F4 "F4" 1 4, F6E2M3 "F6_E2M3" 1 6, F6E3M2 "F6_E3M2" 1 6, F8E8M0 "F8_E8M0" 1 8,
    F8E4M3 "F8_E4M3" 1 8, F8E4M3Fnuz "F8_E4M3FNUZ" 1 8, F8E5M2 "F8_E5M2" 1 8, F8E5M2Fnuz "F8_E5M2FNUZ" 1 8,

    // GGUF's blocks, which hold their own scales.
    Q1_0 "Q1_0" 128 144, Q2_0 "Q2_0" 64 144, Q4_0 "Q4_0" 32 144, Q4_1 "Q4_1" 32 160,
    Q5_0 "Q5_0" 32 176, Q5_1 "Q5_1" 32 192, Q8_0 "Q8_0" 32 272, Q8_1 "Q8_1" 32 288,
    Q2K "Q2_K" 256 672, Q3K "Q3_K" 256 880, Q4K "Q4_K" 256 1152,
    Q5K "Q5_K" 256 1408, Q6K "Q6_K" 256 1680, Q8K "Q8_K" 256 2336,
    Iq1S "IQ1_S" 256 400, Iq1M "IQ1_M" 256 448, Iq2Xxs "IQ2_XXS" 256 528, Iq2Xs "IQ2_XS" 256 592,
    Iq2S "IQ2_S" 256 656, Iq3Xxs "IQ3_XXS" 256 784, Iq3S "IQ3_S" 256 880,
    Iq4Nl "IQ4_NL" 32 144, Iq4Xs "IQ4_XS" 256 1088, Tq1_0 "TQ1_0" 256 432, Tq2_0 "TQ2_0" 256 528,
    Mxfp4 "MXFP4" 32 136, Nvfp4 "NVFP4" 64 288,

    // These have no size: NumPy's records, and a tensor that was only found by its name.
    Records "structured" 0 0, Unknown "unknown" 0 0,
}

impl DType {
    /// The bits in one element, unless its elements come in blocks or have no known size.
    pub fn bits(self) -> Option<u64> {
        let (values, bits) = self.values_and_bits();
        (values == 1).then_some(bits)
    }

    /// The same in bytes, if that is a whole number.
    pub fn width(self) -> Option<u64> {
        self.bits().filter(|bits| bits.is_multiple_of(8)).map(|bits| bits / 8)
    }

    /// The values and the bytes in one block, for GGUF's block types.
    pub fn block(self) -> Option<(u64, u64)> {
        let (values, bits) = self.values_and_bits();
        (values > 1).then_some((values, bits / 8))
    }

    pub fn has_known_size(self) -> bool {
        self.values_and_bits().0 > 0
    }

    /// The bytes that `count` values take. `None` unless they make whole blocks and whole bytes.
    pub fn bytes_for(self, count: u64) -> Option<u64> {
        let (values, bits) = self.values_and_bits();
        let blocks = count.checked_div(values).filter(|blocks| blocks * values == count)?;
        let all_bits = u128::from(blocks) * u128::from(bits);
        u64::try_from(all_bits / 8).ok().filter(|_| all_bits.is_multiple_of(8))
    }

    /// An eight-bit float with a sign and a fraction, as FP8 weights have.
    pub fn is_fp8(self) -> bool {
        matches!(self, Self::F8E4M3 | Self::F8E4M3Fnuz | Self::F8E5M2 | Self::F8E5M2Fnuz)
    }

    /// Whether quantizers store codes in this type.
    pub fn may_hold_codes(self) -> bool {
        let is_small_integer = matches!(self, Self::U8 | Self::I8 | Self::U16 | Self::I16 | Self::U32 | Self::I32);
        is_small_integer || self.is_fp8() || matches!(self, Self::F4 | Self::F8E8M0)
    }
}

/// The elements in a tensor of this `shape`; `None` if the product overflows.
pub fn element_count(shape: &[u64]) -> Option<u64> {
    shape.iter().try_fold(1u64, |product, &size| product.checked_mul(size))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sizes_are_those_of_the_safetensors_crate() {
        let names = "BOOL C64 U8 U16 U32 U64 I8 I16 I32 I64 F16 BF16 F32 F64 F4 F6_E2M3 F6_E3M2 F8_E8M0 F8_E4M3 \
                     F8_E4M3FNUZ F8_E5M2 F8_E5M2FNUZ";
        for name in names.split(' ') {
            let theirs: safetensors::Dtype = serde_json::from_value(name.into()).unwrap();
            assert_eq!(DType::from_name(name).bits(), Some(theirs.bitsize() as u64), "{name}");
        }
    }

    #[test]
    fn only_whole_blocks_and_bytes_have_a_size() {
        assert_eq!([32, 48, 64].map(|count| DType::Q4_0.bytes_for(count)), [Some(18), None, Some(36)]);
        assert_eq!([0, 3, 4].map(|count| DType::F4.bytes_for(count)), [Some(0), None, Some(2)]);
        assert_eq!((DType::F64.bytes_for(u64::MAX), DType::Other.bytes_for(0)), (None, None));
    }
}
