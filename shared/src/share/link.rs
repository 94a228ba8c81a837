//! Self-contained links: a source's results, packed to fit in a URL fragment.
//!
//! A link is its format version, a dot and then, in URL-safe base64 without padding: the length of
//! the compressed text as four little-endian bytes, that text, the digests lifted out of it, and a
//! checksum. The text is the JSON of a [`super::Bundle`]. Each run of 32 lower-case hex digits that
//! does not repeat an earlier one is replaced by the byte 1 and stored as 16 bytes: deflate cannot
//! shrink hex that far, and digests are most of a manifest.
//!
//! | version | compression | checksum |
//! | --- | --- | --- |
//! | 1 | zlib | the first two bytes of the digests' SHA-256 |
//! | 2 | raw deflate, with [`DICTIONARY_2`] preset | the same of the compressed text and the digests |
//! | 3 | raw deflate, with [`DICTIONARY`] preset | as in version 2 |
//!
//! Version 3 holds a manifest as [`crate::manifest::Understood`], which earlier releases cannot read.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use miniz_oxide::deflate::core::{CompressorOxide, TDEFLFlush, compress_to_output, create_comp_flags_from_zip_params};
use miniz_oxide::inflate::{self, DecompressError, TINFLStatus};

use crate::{human, limits};

const VERSION: u32 = 3;

/// Words that most results have, which a link need therefore not spell out. Links depend on each of
/// their bytes, so they must never change.
const DICTIONARY_2: &str = include_str!("dictionary.txt");
const DICTIONARY: &str = concat!(include_str!("dictionary.txt"), include_str!("dictionary-3.txt"));

const LEVEL: u8 = 9;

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

pub(super) fn pack(json: &[u8]) -> Result<String, LinkError> {
    if json.len() > limits::LINK_CONTENT_BYTES {
        return Err(LinkError::TooLarge);
    }
    let (text, digests) = lift_digests(json);
    let compressed = deflate_after_dictionary(&text);
    let length = (compressed.len() as u32).to_le_bytes();
    let check = checksum(VERSION, &compressed, &digests);
    let packed = URL_SAFE_NO_PAD.encode([&length, &compressed[..], &digests, &check].concat());
    if packed.len() > limits::LINK_CHARS { Err(LinkError::TooLarge) } else { Ok(format!("{VERSION}.{packed}")) }
}

/// The JSON in `packed`.
pub(super) fn unpack(packed: &str) -> Result<Vec<u8>, LinkError> {
    let (version, data) = packed.split_once('.').ok_or(LinkError::Damaged)?;
    let version = match version.parse() {
        Ok(known @ 1..=VERSION) => known,
        Ok(0) | Err(_) => return Err(LinkError::Damaged),
        Ok(newer) => return Err(LinkError::Newer(newer)),
    };
    // Mail wraps and quotes a long link, and a sentence puts its punctuation after one.
    let data = data.replace(|c: char| c.is_whitespace() || c == '>', "");
    let data = data.trim_end_matches(|c: char| !(c.is_ascii_alphanumeric() || "-_".contains(c)));
    let bytes = URL_SAFE_NO_PAD.decode(data).map_err(|_| LinkError::Damaged)?;
    let (compressed, digests) = split(version, &bytes).ok_or(LinkError::Damaged)?;
    let inflated = match version {
        1 => inflate::decompress_to_vec_zlib_with_limit(compressed, limits::LINK_CONTENT_BYTES),
        2 => inflate_after(DICTIONARY_2.as_bytes(), compressed),
        _ => inflate_after(DICTIONARY.as_bytes(), compressed),
    };
    match inflated {
        Ok(text) => restore_digests(&text, digests).ok_or(LinkError::Damaged),
        Err(error) if error.status == TINFLStatus::HasMoreOutput => Err(LinkError::Oversized),
        Err(_) => Err(LinkError::Damaged),
    }
}

/// The library has no call to preset a dictionary. So this compresses the dictionary first, ends
/// that block on a whole byte, and keeps only what follows.
fn deflate_after_dictionary(text: &[u8]) -> Vec<u8> {
    let mut compressor = Box::new(CompressorOxide::new(create_comp_flags_from_zip_params(LEVEL.into(), 0, 0)));
    let mut compress = |input, flush| {
        let mut output = Vec::new();
        compress_to_output(&mut compressor, input, flush, |piece| {
            output.extend_from_slice(piece);
            true
        });
        output
    };
    compress(DICTIONARY.as_bytes(), TDEFLFlush::Sync);
    compress(text, TDEFLFlush::Finish)
}

/// Puts the dictionary before `compressed` as a stored block, so that it can be referred back to.
fn inflate_after(dictionary: &[u8], compressed: &[u8]) -> Result<Vec<u8>, DecompressError> {
    const STORED_AND_NOT_LAST: u8 = 0;
    let length = dictionary.len() as u16;
    let stream = [&[STORED_AND_NOT_LAST][..], &length.to_le_bytes(), &(!length).to_le_bytes(), dictionary, compressed];
    let limit = dictionary.len() + limits::LINK_CONTENT_BYTES;
    Ok(inflate::decompress_to_vec_with_limit(&stream.concat(), limit)?.split_off(dictionary.len()))
}

fn checksum(version: u32, compressed: &[u8], digests: &[u8]) -> [u8; 2] {
    // A zlib stream ends in a checksum of its own.
    let compressed = if version == 1 { &[] } else { compressed };
    let hash = <sha2::Sha256 as sha2::Digest>::digest([compressed, digests].concat());
    [hash[0], hash[1]]
}

fn split(version: u32, bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (compressed, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let (digests, check) = rest.split_last_chunk()?;
    (checksum(version, compressed, digests) == *check).then_some((compressed, digests))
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
    fn the_dictionary_shortens_a_link_and_any_damage_shows() {
        let json = &DICTIONARY.as_bytes()[..1000];
        let new = pack(json).unwrap();
        assert!(new.len() * 10 < json.len());
        assert_eq!(unpack(&new), Ok(json.to_vec()));
        for place in 2..new.len() - 1 {
            let mut damaged = new.clone();
            damaged.replace_range(place..=place, if &new[place..=place] == "A" { "B" } else { "A" });
            assert_eq!(unpack(&damaged), Err(LinkError::Damaged));
        }
    }

    #[test]
    fn a_link_opens_as_mail_and_sentences_leave_it() {
        let link = pack(b"{}").unwrap();
        let (start, end) = link.split_at(6);
        for as_sent in [format!("{link}."), format!("{link})."), format!("{start}\r\n> {end}>")] {
            assert_eq!(unpack(&as_sent), Ok(b"{}".to_vec()), "{as_sent}");
        }
    }

    #[test]
    fn a_link_that_unpacks_without_end_is_refused() {
        let compressed = miniz_oxide::deflate::compress_to_vec_zlib(&vec![b' '; limits::LINK_CONTENT_BYTES + 1], 1);
        let bytes = [&(compressed.len() as u32).to_le_bytes(), &compressed[..], &checksum(1, &[], &[])].concat();
        assert_eq!(unpack(&format!("1.{}", URL_SAFE_NO_PAD.encode(bytes))), Err(LinkError::Oversized));
    }
}
