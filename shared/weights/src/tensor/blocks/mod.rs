//! The GGUF types in which one code gives several values, so that no recipe describes them.

mod decoders;
mod grids;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use self::decoders::{BLOCK_VALUES, Decoder};
use crate::dtype::DType;
use crate::quant::{Fetcher, Part, Window};
use crate::source::SourceError;

const BLOCK_WIDTH: u64 = BLOCK_VALUES as u64;

/// `None` for all other types.
fn decoder(dtype: DType) -> Option<Decoder> {
    Some(match dtype {
        DType::Iq1S => decoders::iq1_s,
        DType::Iq1M => decoders::iq1_m,
        DType::Iq2Xxs => decoders::iq2_xxs,
        DType::Iq2Xs => decoders::iq2_xs,
        DType::Iq2S => decoders::iq2_s,
        DType::Iq3Xxs => decoders::iq3_xxs,
        DType::Iq3S => decoders::iq3_s,
        DType::Tq1_0 => decoders::tq1_0,
        _ => return None,
    })
}

/// A matrix whose rows are each a whole number of blocks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockMatrix {
    dtype: DType,
    block_bytes: u64,
    blocks_per_row: u64,
    pub part: Part,
}

impl BlockMatrix {
    /// `None` if `dtype` is none of these types, or if `part` is not a matrix of that size.
    pub fn new(dtype: DType, [rows, columns]: [u64; 2], part: Part) -> Option<Self> {
        let (_, block_bytes) = decoder(dtype).and(dtype.block())?;
        let fits = rows.checked_mul(dtype.bytes_for(columns)?)? == part.bytes();
        fits.then_some(Self { dtype, block_bytes, blocks_per_row: columns / BLOCK_WIDTH, part })
    }

    /// About how many bytes `window` takes to read.
    pub fn bytes_in(&self, window: &Window) -> u64 {
        window.elements().saturating_mul(self.block_bytes) / BLOCK_WIDTH
    }

    /// The bytes from the first block of a `window` that is not empty to its last.
    pub fn cover(&self, window: &Window) -> Range<u64> {
        let block_of = |row: u64, column: u64| row * self.blocks_per_row + column / BLOCK_WIDTH;
        let first = block_of(window.rows.start, window.columns.start);
        let last = block_of(window.rows.end - 1, window.columns.end - 1);
        first * self.block_bytes..(last + 1) * self.block_bytes
    }

    /// The values of a `window` that is not empty, row by row.
    pub async fn values(&self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<Vec<f32>, SourceError> {
        let bytes = fetcher.read(&self.part, self.cover(window)).await?;
        let decode = decoder(self.dtype).ok_or_else(|| SourceError::other("its type has no blocks"))?;
        let block_bytes = self.block_bytes;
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
