//! Digests as manifests write them, and as Shardlens computes them.

mod hasher;

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use hasher::Hasher;

/// An algorithm that Shardlens can compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    Sha256,
    Sha512,
    Sha1,
    Md5,
    Blake3,
    /// SHA-1 of `blob <size>\0` and the content.
    GitBlob,
}

/// Lower-case hex digests of one file.
pub type Digests = BTreeMap<Algorithm, String>;

impl Algorithm {
    /// Reads a name such as `SHA-256`, `md5sum` or `b3`.
    pub fn named(name: &str) -> Option<Self> {
        let name: String = name.chars().filter(char::is_ascii_alphanumeric).collect();
        let name = name.to_ascii_lowercase();
        Some(match name.strip_suffix("sum").unwrap_or(&name) {
            "sha256" | "sha2256" => Self::Sha256,
            "sha512" => Self::Sha512,
            "sha1" => Self::Sha1,
            "md5" => Self::Md5,
            "blake3" | "b3" => Self::Blake3,
            "gitblob" | "gitblobid" | "gitblobsha1" | "gitblobsha" | "blobid" | "gitsha1" | "gitoid" => Self::GitBlob,
            _ => return None,
        })
    }

    /// Bytes in a digest.
    pub fn width(self) -> usize {
        match self {
            Self::Sha512 => 64,
            Self::Sha256 | Self::Blake3 => 32,
            Self::Sha1 | Self::GitBlob => 20,
            Self::Md5 => 16,
        }
    }

    /// The usual algorithm behind a digest of `width` bytes.
    fn guess(width: usize) -> Option<Self> {
        [Self::Sha256, Self::Sha512, Self::Sha1, Self::Md5].into_iter().find(|usual| usual.width() == width)
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Sha256 => "SHA-256",
            Self::Sha512 => "SHA-512",
            Self::Sha1 => "SHA-1",
            Self::Md5 => "MD5",
            Self::Blake3 => "BLAKE3",
            Self::GitBlob => "git blob id",
        })
    }
}

/// A digest of a whole file, as some document claims it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Digest {
    pub algorithm: Algorithm,
    /// Lower-case hex. It may be only the start of the digest.
    pub value: String,
    /// The document names no algorithm, so this one comes from the digest's length.
    pub guessed: bool,
}

/// Why a text is not a digest that can be checked.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DigestError {
    #[error("its digest uses {0:?}, which Shardlens cannot compute")]
    Unsupported(String),
    #[error("{text:?} is not a {algorithm} digest, which has {} hex digits", algorithm.width() * 2)]
    Malformed { text: String, algorithm: Algorithm },
    #[error("{0:?} is not a digest of any known length")]
    Unrecognised(String),
}

impl Digest {
    /// Reads hex in either case or base64, with or without a prefix such as `sha256:`.
    /// A prefix overrides `stated`, the algorithm that the surrounding document names.
    pub fn parse(text: &str, stated: Option<&str>) -> Result<Self, DigestError> {
        let text = text.trim().trim_matches('"');
        let (stated, body) = match split_prefix(text) {
            Some((prefix, body)) => (Some(prefix), body),
            None => (stated, text),
        };
        let clipped = || crate::human::clip(text, 140).into_owned();
        let named = |name| Algorithm::named(name).ok_or_else(|| DigestError::Unsupported(name.to_owned()));
        let stated = stated.map(named).transpose()?;
        let bytes = decode(body).unwrap_or_default();
        let algorithm = stated.or(Algorithm::guess(bytes.len())).ok_or_else(|| DigestError::Unrecognised(clipped()))?;
        // Scripts write `hexdigest()[:16]`, so accept a prefix of 4 to 12 bytes; 16 could be an MD5.
        let is_start = stated.is_some() && (4..=12).contains(&bytes.len()) && body.len() == 2 * bytes.len();
        if bytes.len() != algorithm.width() && !is_start {
            return Err(DigestError::Malformed { text: clipped(), algorithm });
        }
        Ok(Self { algorithm, value: hex::encode(bytes), guessed: stated.is_none() })
    }

    /// A name or ETag of the Hub's: 64 hex digits are a SHA-256, and 40 a git blob id.
    pub fn of_hub_blob(id: &str) -> Option<Self> {
        let id = id.trim().trim_matches('"');
        let algorithm = [Algorithm::Sha256, Algorithm::GitBlob].into_iter().find(|a| a.width() * 2 == id.len())?;
        Some(Self { algorithm, value: hex::encode(hex::decode(id).ok()?), guessed: false })
    }

    /// Whether both can be of the same content. `None` if their algorithms differ, or may.
    pub fn agrees_with(&self, other: &Self) -> Option<bool> {
        let is_same = self.value.starts_with(&other.value) || other.value.starts_with(&self.value);
        let is_comparable =
            self.algorithm == other.algorithm && self.needs() == [self.algorithm] && other.needs() == [self.algorithm];
        (is_same || is_comparable).then_some(is_same)
    }

    /// What must be computed to check this digest. Forty bare hex digits are as often a git
    /// blob id as a SHA-1, and the blob id of an LFS file follows from its SHA-256.
    pub fn needs(&self) -> Vec<Algorithm> {
        match (self.algorithm, self.guessed) {
            (Algorithm::Sha1, true) => vec![Algorithm::Sha1, Algorithm::GitBlob, Algorithm::Sha256],
            (Algorithm::GitBlob, _) => vec![Algorithm::GitBlob, Algorithm::Sha256],
            (algorithm, _) => vec![algorithm],
        }
    }

    /// Whether a file of `size` bytes with the `actual` digests is the one claimed.
    pub fn matches(&self, actual: &Digests, size: u64) -> bool {
        let needs = self.needs();
        let as_lfs_pointer = || {
            let pointer = crate::lfs::pointer_text(actual.get(&Algorithm::Sha256)?, size);
            let mut hasher = Hasher::new(&[Algorithm::GitBlob], pointer.len() as u64);
            hasher.update(pointer.as_bytes());
            hasher.finish().remove(&Algorithm::GitBlob)
        };
        needs.iter().any(|algorithm| actual.get(algorithm).is_some_and(|whole| whole.starts_with(&self.value)))
            || needs.contains(&Algorithm::GitBlob)
                && as_lfs_pointer().is_some_and(|whole| whole.starts_with(&self.value))
    }

    pub fn is_whole(&self) -> bool {
        self.value.len() == 2 * self.algorithm.width()
    }

    /// The algorithm's name, marked if it is a guess or the digest is cut short.
    pub fn label(&self) -> String {
        match self {
            Self { algorithm, guessed: true, .. } => format!("{algorithm} (guessed)"),
            Self { algorithm, value, .. } if !self.is_whole() => format!("{algorithm} (first {} digits)", value.len()),
            Self { algorithm, .. } => algorithm.to_string(),
        }
    }

    /// Enough of the value to tell digests apart by eye.
    pub fn short(&self) -> &str {
        self.value.get(..12).unwrap_or(&self.value)
    }
}

/// `sha256:…` may name any algorithm. `-` and `=` also occur in base64, so they separate a
/// prefix only after a name that we know.
fn split_prefix(text: &str) -> Option<(&str, &str)> {
    text.split_once(':').or_else(|| {
        let mut splits = text.match_indices(['-', '=']).map(|(at, _)| (&text[..at], &text[at + 1..]));
        splits.by_ref().take(2).find(|(prefix, _)| Algorithm::named(prefix).is_some())
    })
}

fn decode(text: &str) -> Option<Vec<u8>> {
    let digits = text.strip_prefix("0x").unwrap_or(text);
    if digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return hex::decode(digits).ok();
    }
    let unpadded = text.trim_end_matches('=');
    STANDARD_NO_PAD.decode(unpadded).or_else(|_| URL_SAFE_NO_PAD.decode(unpadded)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const EMPTY: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

    #[test]
    fn every_spelling_gives_the_same_value() {
        let base64 = "47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=";
        let url_safe = "47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU";
        for text in [&EMPTY.to_uppercase(), &format!("SHA-256:{EMPTY}"), base64, url_safe, &format!("sha256-{base64}")]
        {
            let digest = Digest::parse(text, Some("sha256")).unwrap();
            assert_eq!((digest.value.as_str(), digest.guessed), (EMPTY, false), "{text}");
        }
    }

    #[test]
    fn an_unnamed_algorithm_is_marked_as_a_guess() {
        assert_eq!(Digest::parse(EMPTY, None).unwrap().label(), "SHA-256 (guessed)");
        assert_eq!(Digest::parse(EMPTY, Some("blake3")).unwrap().label(), "BLAKE3");
    }

    #[test]
    fn bad_digests_name_their_cause() {
        assert!(matches!(Digest::parse(&EMPTY[1..], Some("sha256")), Err(DigestError::Malformed { .. })));
        assert_eq!(Digest::parse(EMPTY, Some("sha3-256")), Err(DigestError::Unsupported("sha3-256".into())));
    }
}
