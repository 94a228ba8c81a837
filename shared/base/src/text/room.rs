//! Refuses a document whose values would not fit in memory, before any of them is built.
//!
//! A value takes the same room however short its text is, so `[0,0,0]` grows 36 times and a manifest's
//! list of files about five. One quick pass over the separators tells which kind a document is.

use super::TextError;
use crate::{human, limits};

/// What each part of a tree takes, with the allocator's share. The figures are fixed, so that every
/// platform has one limit.
const VALUE_BYTES: u64 = 72;
const KEY_BYTES: u64 = 48;
const TEXT_BYTES: u64 = 24;
const OBJECT_BYTES: u64 = 200;

/// Fails if the JSON `text` would not be parsed.
pub fn ensure_json_fits(text: &str) -> Result<(), TextError> {
    let (mut needed, mut bytes) = (0, text.bytes());
    while let Some(byte) = bytes.next() {
        needed += match byte {
            b',' => VALUE_BYTES,
            b'[' => 2 * VALUE_BYTES,
            b':' => KEY_BYTES,
            b'{' => VALUE_BYTES + OBJECT_BYTES,
            b'"' => TEXT_BYTES + skip_string(&mut bytes),
            _ => 0,
        };
    }
    ensure_fits(text, needed)
}

/// Goes past the closing quote, and tells the length.
fn skip_string(bytes: &mut impl Iterator<Item = u8>) -> u64 {
    let mut length = 0;
    while let Some(byte) = bytes.next().filter(|&byte| byte != b'"') {
        if byte == b'\\' {
            bytes.next();
        }
        length += 1;
    }
    length
}

/// For YAML and tables, in which any line or cell may be an entry of an object.
pub(super) fn ensure_cells_fit(text: &str) -> Result<(), TextError> {
    let cells = text.bytes().filter(|byte| b"\n,;|\t[{".contains(byte)).count() as u64;
    ensure_fits(text, text.len() as u64 + cells * (VALUE_BYTES + KEY_BYTES + 2 * TEXT_BYTES))
}

fn ensure_fits(text: &str, needed: u64) -> Result<(), TextError> {
    let allowed = limits::TREE_BYTES.max(text.len() as u64 * limits::TREE_GROWTH);
    if needed <= allowed {
        return Ok(());
    }
    let (needed, allowed) = (human::bytes(needed), human::bytes(allowed));
    Err(TextError::whole(format!(
        "it has so many small values that they would take {needed} of memory, over the limit of {allowed} for its \
         size; leave its long lists of numbers out, or split it"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_small_values_are_refused() {
        let list = |item: &str, count: usize| format!("[{}]", vec![item; count].join(","));
        assert!(ensure_json_fits(&list("0", 2_000_000)).unwrap_err().to_string().contains("144 MB of memory"));
        assert_eq!(ensure_json_fits(&list("0", 1_000_000)), Ok(()));
        assert_eq!(ensure_json_fits(&list(&format!(r#""\"{}""#, ",".repeat(98)), 30_000)), Ok(()));
        let file = format!(r#"{{"path":"data/shard-000001.bin","size":1048576,"sha256":"{}"}}"#, "0".repeat(64));
        assert_eq!(ensure_json_fits(&list(&file, 200_000)), Ok(()));
    }
}
