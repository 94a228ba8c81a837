//! Self-contained links: a source's results, packed to fit in a URL fragment.
//!
//! A link is its format version, a dot and then, in URL-safe base64 without padding: the length of
//! the compressed text as four little-endian bytes, that text, the digests lifted out of it, and
//! the first two bytes of their SHA-256. The text is the JSON of a [`super::Bundle`], compressed
//! with zlib. Each run of 32 lower-case hex digits that does not repeat an earlier one is replaced
//! by the byte 1 and stored as 16 bytes: deflate cannot shrink hex that far, and digests are most
//! of a manifest.
//!
//! Versions 1 and 2 are packed alike. Version 2 has more fields, and its verdict may rest on them,
//! so a release that knows only version 1 must refuse it.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use miniz_oxide::inflate::TINFLStatus;

use crate::{human, limits};

pub(crate) const VERSION: u32 = 2;

/// JSON escapes this byte, so it cannot occur in the text.
const LIFTED: u8 = 1;
const RUN: usize = 32;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LinkError {
    #[error("this is too large for a link, which holds up to {} characters", human::number(limits::LINK_CHARS as u64))]
    TooLarge,
    #[error("this link has format version {0}, which needs a newer Shardlens")]
    Newer(u32),
    #[error("this link is damaged, or was cut short when it was copied; ask for it again")]
    Damaged,
    #[error("this link unpacks to more than the limit of {}", human::bytes(limits::LINK_CONTENT_BYTES as u64))]
    Oversized,
}

pub(crate) fn pack(version: u32, json: &[u8]) -> Result<String, LinkError> {
    if json.len() > limits::LINK_CONTENT_BYTES {
        return Err(LinkError::TooLarge);
    }
    let (text, digests) = lift_digests(json);
    // The checksum at the end of the zlib stream does not cover the digests, so one follows them.
    let compressed = miniz_oxide::deflate::compress_to_vec_zlib(&text, 9);
    let length = (compressed.len() as u32).to_le_bytes();
    let packed = URL_SAFE_NO_PAD.encode([&length, &compressed[..], &digests, &checksum(&digests)].concat());
    if packed.len() > limits::LINK_CHARS { Err(LinkError::TooLarge) } else { Ok(format!("{version}.{packed}")) }
}

/// The JSON in `packed`.
pub(super) fn unpack(packed: &str) -> Result<Vec<u8>, LinkError> {
    let (version, data) = packed.split_once('.').ok_or(LinkError::Damaged)?;
    match version.parse() {
        Ok(1..=VERSION) => {}
        Ok(0) | Err(_) => return Err(LinkError::Damaged),
        Ok(newer) => return Err(LinkError::Newer(newer)),
    }
    let bytes = URL_SAFE_NO_PAD.decode(data).map_err(|_| LinkError::Damaged)?;
    let (compressed, digests) = split(&bytes).ok_or(LinkError::Damaged)?;
    let text = match miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(compressed, limits::LINK_CONTENT_BYTES) {
        Ok(text) => text,
        Err(error) if error.status == TINFLStatus::HasMoreOutput => return Err(LinkError::Oversized),
        Err(_) => return Err(LinkError::Damaged),
    };
    restore_digests(&text, digests).ok_or(LinkError::Damaged)
}

fn checksum(digests: &[u8]) -> [u8; 2] {
    let hash = <sha2::Sha256 as sha2::Digest>::digest(digests);
    [hash[0], hash[1]]
}

fn split(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (compressed, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let (digests, check) = rest.split_last_chunk()?;
    (checksum(digests) == *check).then_some((compressed, digests))
}

fn lift_digests(mut json: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let (mut text, mut digests, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    while let Some(&first) = json.first() {
        let run = json.get(..RUN).filter(|run| run.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')));
        match run {
            Some(run) if seen.insert(run) => {
                text.push(LIFTED);
                digests.extend(hex::decode(run).expect("the run is hex"));
            }
            Some(run) => text.extend(run),
            None => text.push(first),
        }
        json = &json[run.map_or(1, <[u8]>::len)..];
    }
    (text, digests)
}

fn restore_digests(text: &[u8], digests: &[u8]) -> Option<Vec<u8>> {
    let mut digests = digests.chunks_exact(RUN / 2);
    let mut pieces = text.split(|&byte| byte == LIFTED);
    let mut json = pieces.next()?.to_vec();
    for piece in pieces {
        json.extend(hex::encode(digests.next()?).bytes());
        json.extend(piece);
    }
    Some(json)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_that_unpacks_without_end_is_refused() {
        let compressed = miniz_oxide::deflate::compress_to_vec_zlib(&vec![b' '; limits::LINK_CONTENT_BYTES + 1], 1);
        let bytes = [&(compressed.len() as u32).to_le_bytes(), &compressed[..], &checksum(&[])].concat();
        assert_eq!(unpack(&format!("1.{}", URL_SAFE_NO_PAD.encode(bytes))), Err(LinkError::Oversized));
    }
}
