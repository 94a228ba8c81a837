//! The work of a fingerprint: single tensors, which hash independently, or whole files with the tensors in them.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::digest::{Algorithm, Hashed};
use crate::model::Elements;
use crate::quant::{ByteRange, Fetcher};
use crate::source::{Location, Reader, Source, SourceError};

/// Of a tensor, this much is in memory at a time.
const PIECE_BYTES: u64 = 8 << 20;

/// Is told the bytes read, and stops the work by returning `false`.
type Advance<'a> = &'a dyn Fn(u64) -> bool;

fn go_on(advance: Advance, bytes: usize) -> Result<(), SourceError> {
    if advance(bytes as u64) { Ok(()) } else { Err(SourceError::other("it was cancelled")) }
}

/// A tensor to hash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorTask(pub(super) Elements);

impl TensorTask {
    /// If its digest is simply that of these bytes, any hasher can compute it.
    pub fn in_place(&self) -> Option<&ByteRange> {
        if let Elements::InPlace(bytes) = &self.0 { Some(bytes) } else { None }
    }

    pub fn files(&self) -> Vec<&Location> {
        match &self.0 {
            Elements::InPlace(bytes) => vec![&bytes.at],
            Elements::Gathered { view, .. } => view.files(),
        }
    }

    pub fn bytes(&self) -> u64 {
        match &self.0 {
            Elements::InPlace(bytes) => bytes.bytes,
            Elements::Gathered { view, width, .. } => view.whole().elements().saturating_mul(*width),
        }
    }

    /// The ranges that it will read, as far as they are known beforehand.
    pub fn reads(&self) -> Vec<(&Location, Range<u64>)> {
        match &self.0 {
            Elements::InPlace(bytes) => vec![(&bytes.at, bytes.range())],
            Elements::Gathered { view, .. } => view.reads(&view.whole()),
        }
    }

    pub async fn run(&self, source: &dyn Source, advance: Advance<'_>) -> Result<Hashed, SourceError> {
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
                for window in view.whole().in_reading_order(PIECE_BYTES / width) {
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
pub struct FileTask {
    pub(super) at: Location,
    /// Zero if unknown. It serves for scheduling and progress only.
    pub(super) size: u64,
    /// By their starts. They overlap where tensors share a storage.
    pub(super) tensors: Vec<Range<u64>>,
}

/// The result of a [`FileTask`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileDigests {
    pub(super) size: u64,
    pub(super) whole: String,
    pub(super) tensors: Vec<String>,
}

impl FileTask {
    pub fn at(&self) -> &Location {
        &self.at
    }

    pub fn bytes(&self) -> u64 {
        self.size
    }

    pub async fn run(&self, source: &dyn Source, advance: Advance<'_>) -> Result<FileDigests, SourceError> {
        let (mut reader, mut whole) = (Reader::new(source, &self.at), Sha256::new());
        let mut digests = vec![String::new(); self.tensors.len()];
        let mut waiting = self.tensors.iter().enumerate().peekable();
        let mut begun: Vec<(usize, &Range<u64>, Sha256)> = Vec::new();
        while let Some(piece) = reader.next(None).await? {
            whole.update(&piece);
            let (start, end) = (reader.position() - piece.len() as u64, reader.position());
            while let Some((position, range)) = waiting.next_if(|(_, range)| range.start < end) {
                begun.push((position, range, Sha256::new()));
            }
            for (_, range, hasher) in &mut begun {
                let [from, to] = [range.start, range.end].map(|offset| (offset.clamp(start, end) - start) as usize);
                hasher.update(&piece[from..to]);
            }
            for (position, _, hasher) in begun.extract_if(.., |(_, range, _)| range.end <= end) {
                digests[position] = hex::encode(hasher.finalize());
            }
            go_on(advance, piece.len())?;
        }
        if !begun.is_empty() || waiting.peek().is_some() {
            return Err(SourceError::ends_early());
        }
        Ok(FileDigests { size: reader.position(), whole: hex::encode(whole.finalize()), tensors: digests })
    }
}
