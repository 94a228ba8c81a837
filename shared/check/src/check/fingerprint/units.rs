//! The work of a fingerprint: single tensors, which hash independently, or whole files with the tensors in them.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::check::{PassResults, PassUnit};
use crate::digest::Algorithm;
use crate::model::Elements;
use crate::quant::{ByteRange, Fetcher};
use crate::source::{Hashed, Location, Source, SourceError};
use crate::work::{Advance, Unit};

/// Of a tensor, this much is in memory at a time.
const PIECE_BYTES: u64 = 8 << 20;

fn go_on(advance: Advance, bytes: usize) -> Result<(), SourceError> {
    if advance(bytes as u64) { Ok(()) } else { Err(SourceError::cancelled()) }
}

/// A tensor to hash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorUnit(pub(super) Elements);

impl TensorUnit {
    /// If its digest is simply that of these bytes, any hasher can compute it.
    pub fn in_place(&self) -> Option<&ByteRange> {
        if let Elements::InPlace(bytes) = &self.0 { Some(bytes) } else { None }
    }
}

impl Unit for TensorUnit {
    type Output = Hashed;

    const KIND: &str = "tensor-digest";
    const STAGE: &str = "hashing";
    const NOUN: &str = "tensor";

    fn files(&self) -> Vec<&Location> {
        match &self.0 {
            Elements::InPlace(bytes) => vec![&bytes.at],
            Elements::Gathered { view, .. } => view.files(),
        }
    }

    fn bytes(&self) -> u64 {
        match &self.0 {
            Elements::InPlace(bytes) => bytes.bytes,
            Elements::Gathered { view, width, .. } => view.whole().elements().saturating_mul(*width),
        }
    }

    fn reads(&self) -> Vec<(&Location, Range<u64>)> {
        match &self.0 {
            Elements::InPlace(bytes) => vec![(&bytes.at, bytes.range())],
            Elements::Gathered { view, .. } => view.reads(&view.whole()),
        }
    }

    async fn run(&self, source: &dyn Source, advance: Advance<'_>) -> Result<Hashed, SourceError> {
        let mut hasher = Sha256::new();
        match &self.0 {
            Elements::InPlace(bytes) => {
                let Range { start, end } = bytes.range();
                for start in (start..end).step_by(PIECE_BYTES as usize) {
                    let piece = source.read(&bytes.at, start..end.min(start + PIECE_BYTES)).await?;
                    hasher.update(&piece);
                    go_on(advance, piece.len())?;
                }
            }
            Elements::Gathered { view, width, is_big_endian } => {
                let fetcher = &mut Fetcher::new(source);
                for window in view.in_reading_order(PIECE_BYTES, *width) {
                    let mut piece = view.stored_bytes(fetcher, &window, *width).await?;
                    if *is_big_endian {
                        piece.chunks_mut(*width as usize).for_each(<[u8]>::reverse);
                    }
                    hasher.update(&piece);
                    go_on(advance, piece.len())?;
                }
            }
        }
        Ok(Hashed::new(self.bytes(), [(Algorithm::Sha256, hex::encode(hasher.finalize()))].into()))
    }
}

/// A file to hash whole, and in the same pass the tensors that lie in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileUnit {
    pub(in crate::check) at: Location,
    /// Zero if unknown.
    pub(in crate::check) size: u64,
    /// By their starts. They overlap where tensors share a storage.
    pub(in crate::check) tensors: Vec<Range<u64>>,
}

impl Unit for FileUnit {
    type Output = PassResults;

    const KIND: &str = "file-digests";
    const STAGE: &str = "hashing";
    const NOUN: &str = "file";

    fn files(&self) -> Vec<&Location> {
        vec![&self.at]
    }

    fn bytes(&self) -> u64 {
        self.size
    }

    async fn run(&self, source: &dyn Source, advance: Advance<'_>) -> Result<PassResults, SourceError> {
        PassUnit::from(self.clone()).run(source, advance).await
    }
}
