//! Proves two tensors equal without decoding them.

use crate::quant::{Fetcher, StoredMatrix};
use crate::source::SourceError;
use crate::work::Advance;

/// Both pieces stay in the processor's cache between being read and being compared.
const LOCAL_PIECE: u64 = 128 << 10;
const REMOTE_PIECE: u64 = 4 << 20;

/// Whether two matrices that decode alike have the same bytes, scales included. It stops at the first
/// difference.
pub(super) async fn have_same_bytes(
    fetcher: &mut Fetcher<'_>,
    [base, other]: [&StoredMatrix; 2],
    advance: Advance<'_>,
) -> Result<bool, SourceError> {
    for (base, other) in base.parts.iter().zip(other.parts.iter()) {
        let is_local = base.byte_ranges().iter().chain(&other.byte_ranges()).all(|range| range.at.is_local());
        let piece = if is_local { LOCAL_PIECE } else { REMOTE_PIECE };
        for start in (0..base.bytes().div_ceil(piece)).map(|n| n * piece) {
            let range = start..base.bytes().min(start + piece);
            let (before, after) = (fetcher.read(base, range.clone()).await?, fetcher.read(other, range).await?);
            if before != after || !advance(2 * before.len() as u64) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
