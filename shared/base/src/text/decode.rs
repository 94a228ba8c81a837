//! Character encodings: UTF-8 and UTF-16, with or without a byte order mark.
//!
//! The standard library decodes both. `encoding_rs` would add its tables of all other encodings to
//! the viewer, which come to 99 kB after compression.

use super::TextError;

/// The text in `bytes`, without its byte order mark.
pub fn decode(bytes: &[u8]) -> Result<String, TextError> {
    let mut text = match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => {
            return Err(TextError::whole("it is UTF-32 text; save it as UTF-8"));
        }
        [0xFF, 0xFE, ..] | [1..=127, 0, 1..=127, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=127, 0, 1..=127, ..] => utf16(bytes, u16::from_be_bytes)?,
        [0x1F, 0x8B, ..] => return Err(TextError::whole("it is compressed with gzip; unpack it first")),
        _ => utf8(bytes)?,
    };
    if text.contains('\0') {
        return Err(TextError::whole("it holds zero bytes, so it is binary or damaged, not text"));
    }
    let marks = text.len() - text.trim_start_matches('\u{feff}').len();
    text.drain(..marks);
    Ok(text)
}

fn utf8(bytes: &[u8]) -> Result<String, TextError> {
    let error = match str::from_utf8(bytes) {
        Ok(text) => return Ok(text.to_owned()),
        Err(error) => error,
    };
    let lines = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n');
    let (line, column) = lines.fold((0, 0), |(line, _), text| (line + 1, text.len() + 1));
    Err(TextError::At { line, column, cause: "this is neither UTF-8 nor UTF-16 text".into() })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, TextError> {
    let (pairs, odd) = bytes.as_chunks();
    let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
    let text = String::from_utf16(&units).ok().filter(|_| odd.is_empty());
    text.ok_or_else(|| TextError::whole("it is damaged or cut-off UTF-16 text"))
}
