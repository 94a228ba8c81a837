//! Hashing a whole file as it streams from a source.

use serde::{Deserialize, Serialize};

use super::{Location, Reader, Source, SourceError};
use crate::digest::{Algorithm, Digests, Hasher};

/// The digests of a file that was read to its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hashed {
    pub size: u64,
    pub digests: Digests,
    /// An earlier run computed them.
    #[serde(default)]
    pub reused: bool,
}

impl Hashed {
    pub fn new(size: u64, digests: Digests) -> Self {
        Self { size, digests, reused: false }
    }

    pub fn sha256(&self) -> Result<&str, SourceError> {
        let digest = self.digests.get(&Algorithm::Sha256);
        digest.map(String::as_str).ok_or_else(|| SourceError::other("its SHA-256 was not computed"))
    }
}

/// Hashes a file as it streams, resuming after interruptions. Tells `advance` the length of each piece.
pub async fn hash_source(
    source: &dyn Source,
    at: &Location,
    algorithms: &[Algorithm],
    mut advance: impl FnMut(u64),
) -> Result<Hashed, SourceError> {
    let mut reader = Reader::new(source, at);
    let mut piece = reader.next(None).await?;
    if reader.size().is_none() && algorithms.contains(&Algorithm::GitBlob) {
        return Err(SourceError::other("the server gives no size, which a git blob id needs"));
    }
    let mut hasher = Hasher::new(algorithms, reader.size().unwrap_or(0));
    while let Some(bytes) = piece {
        hasher.update(&bytes);
        advance(bytes.len() as u64);
        piece = reader.next(None).await?;
    }
    Ok(Hashed::new(reader.position(), hasher.finish()))
}
