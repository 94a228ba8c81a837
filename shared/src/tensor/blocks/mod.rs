//! The GGUF types in which one code gives several values, so that no recipe describes them.

mod decoders;
mod grids;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use self::decoders::{BLOCK_VALUES, Decoder};
use crate::quant::{ByteRange, Fetcher, Window};
use crate::source::SourceError;

const BLOCK_WIDTH: u64 = BLOCK_VALUES as u64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum BlockType {
    Iq1S,
    Iq1M,
    Iq2Xxs,
    Iq2Xs,
    Iq2S,
    Iq3Xxs,
    Iq3S,
    Tq1,
}

impl BlockType {
    fn named(dtype: &str) -> Option<Self> {
        Some(match dtype {
            "IQ1_S" => Self::Iq1S,
            "IQ1_M" => Self::Iq1M,
            "IQ2_XXS" => Self::Iq2Xxs,
            "IQ2_XS" => Self::Iq2Xs,
            "IQ2_S" => Self::Iq2S,
            "IQ3_XXS" => Self::Iq3Xxs,
            "IQ3_S" => Self::Iq3S,
            "TQ1_0" => Self::Tq1,
            _ => return None,
        })
    }

    /// The bytes in a block, and what decodes them.
    fn layout(self) -> (u64, Decoder) {
        match self {
            Self::Iq1S => (50, decoders::iq1_s),
            Self::Iq1M => (56, decoders::iq1_m),
            Self::Iq2Xxs => (66, decoders::iq2_xxs),
            Self::Iq2Xs => (74, decoders::iq2_xs),
            Self::Iq2S => (82, decoders::iq2_s),
            Self::Iq3Xxs => (98, decoders::iq3_xxs),
            Self::Iq3S => (110, decoders::iq3_s),
            Self::Tq1 => (54, decoders::tq1_0),
        }
    }
}

/// A matrix whose rows are each a whole number of blocks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockMatrix {
    kind: BlockType,
    blocks_per_row: u64,
    pub bytes: ByteRange,
}

impl BlockMatrix {
    /// `None` if `dtype` is none of these types, or if `bytes` are not a matrix of that size.
    pub fn new(dtype: &str, [rows, columns]: [u64; 2], bytes: &ByteRange) -> Option<Self> {
        let (kind, blocks_per_row) = (BlockType::named(dtype)?, columns / BLOCK_WIDTH);
        let needed = rows.checked_mul(blocks_per_row)?.checked_mul(kind.layout().0)?;
        let fits = columns.is_multiple_of(BLOCK_WIDTH) && needed == bytes.bytes;
        fits.then(|| Self { kind, blocks_per_row, bytes: bytes.clone() })
    }

    fn block_bytes(&self) -> u64 {
        self.kind.layout().0
    }

    /// About how many bytes `window` takes to read.
    pub fn bytes_in(&self, window: &Window) -> u64 {
        window.elements().saturating_mul(self.block_bytes()) / BLOCK_WIDTH
    }

    /// The bytes from the first block of a `window` that is not empty to its last.
    pub fn cover(&self, window: &Window) -> Range<u64> {
        let block_of = |row: u64, column: u64| row * self.blocks_per_row + column / BLOCK_WIDTH;
        let first = block_of(window.rows.start, window.columns.start);
        let last = block_of(window.rows.end - 1, window.columns.end - 1);
        first * self.block_bytes()..(last + 1) * self.block_bytes()
    }

    /// The values of a `window` that is not empty, row by row.
    pub async fn values(&self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<Vec<f32>, SourceError> {
        let bytes = fetcher.read(&self.bytes, self.cover(window)).await?;
        let (block_bytes, decode) = self.kind.layout();
        let (skipped, width) = ((window.columns.start % BLOCK_WIDTH) as usize, window.width() as usize);

        let mut values = Vec::with_capacity(window.elements() as usize);
        let mut row_values = vec![0.0; (skipped + width).next_multiple_of(BLOCK_VALUES)];
        for row in 0..window.height() {
            let blocks = bytes[(row * self.blocks_per_row * block_bytes) as usize..].chunks_exact(block_bytes as usize);
            for (block, block_values) in blocks.zip(row_values.chunks_exact_mut(BLOCK_VALUES)) {
                for (group, group_values) in block_values.as_chunks_mut().0.iter_mut().enumerate() {
                    *group_values = decode(block, group);
                }
            }
            values.extend_from_slice(&row_values[skipped..][..width]);
        }
        Ok(values)
    }
}
