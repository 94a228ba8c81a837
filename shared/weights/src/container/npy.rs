//! The npy header, versions 1 to 3: a length, then a Python dictionary literal.

use super::header::layout::Faults;
use super::header::{HeaderParser, Parsed, Stop, little_endian, over_limit, slice};
use super::{Container, Holds, Lister, Listing, Metadata, Placement, SNIFF_BYTES, StoredTensor, column_major_strides};
use crate::format::Format;
use crate::{human, limits};

pub const CONTAINER: Container = Container {
    takes: |_, format| format == Format::Npy,
    holds: Holds::Data,
    lister: Lister::Header(HeaderParser { first_read: SNIFF_BYTES, states_its_length: true, parse }),
};

/// The listing of an npy file within an archive, or why there is none. `bytes` are its start.
pub fn parse_member(bytes: &[u8]) -> Result<Listing, String> {
    if Format::of_content(bytes, None) != Format::Npy {
        return Err("the start is not that of an npy file".to_owned());
    }
    match parse(bytes, "") {
        Ok(parsed) => Ok(parsed.listing),
        Err(Stop::Invalid(cause)) => Err(cause),
        Err(Stop::Needs(_) | Stop::TooLong(_)) => Err("the npy header is cut short".to_owned()),
    }
}

fn parse(bytes: &[u8], file_name: &str) -> Result<Parsed, Stop> {
    let text_start = match slice(bytes, 6..8)? {
        [1, _] => 10,
        [2 | 3, _] => 12,
        version => return Err(Stop::Invalid(format!("npy version {} is not one of 1 to 3", version[0]))),
    };
    let length = little_endian(slice(bytes, 8..text_start)?);
    if length > limits::NPY_HEADER_BYTES {
        return Err(over_limit(length, limits::NPY_HEADER_BYTES));
    }
    let data_start = text_start + length;
    let text = String::from_utf8_lossy(slice(bytes, text_start..data_start)?);
    let invalid = |what: &str| Stop::Invalid(format!("the npy header has no valid {what}; write the file again"));
    let fields = items(text.trim(), '{', '}').ok_or_else(|| invalid("dictionary"))?;
    let field = |name: &str| {
        let mut pairs = fields.iter().filter_map(|field| field.split_once(':'));
        pairs.find(|(key, _)| unquote(key) == Some(name)).map(|(_, value)| value.trim()).ok_or_else(|| invalid(name))
    };
    let descr = field("descr")?;
    let order = field("fortran_order")?;
    let shape = dimensions(field("shape")?).ok_or_else(|| invalid("shape"))?;

    let base_name = crate::source::split_name(file_name).1;
    let name = base_name.strip_suffix(".npy").unwrap_or(base_name);
    let is_column_major = order == "True" && shape.len() > 1 && !shape.contains(&0);
    let strides = is_column_major.then(|| column_major_strides(&shape));
    let is_big_endian = unquote(descr).is_some_and(|descr| descr.starts_with('>'));
    let mut tensor = StoredTensor::new(name, &dtype_name(descr), shape.into(), 0..0);
    tensor.set_placement(Placement { strides, is_big_endian, ..Placement::default() });

    let mut unknown = Faults::default();
    let width = item_bytes(descr, 0);
    match width {
        Some(width) => {
            tensor.end = tensor.elements().and_then(|n| n.checked_mul(width)).ok_or_else(|| invalid("shape"))?;
        }
        None => unknown.add(&tensor, || format!("has the dtype {:?}, of unknown width", human::clip(descr, 80))),
    }
    let metadata = [("descr", unquote(descr).unwrap_or(descr)), ("fortran_order", order)];
    let metadata = Metadata::from_texts(metadata.map(|(key, value)| (key.to_owned(), value.to_owned())));
    Ok(Parsed {
        listing: Listing { tensors: vec![tensor], metadata, data_start, ..Listing::default() },
        findings: unknown.unknown_dtype().into_iter().collect(),
        padding: width.map(|_| 0),
    })
}

/// The comma-separated items between `open` and `close`, with nested literals left whole.
fn items(text: &str, open: char, close: char) -> Option<Vec<&str>> {
    let inner = text.trim().strip_prefix(open)?.strip_suffix(close)?;
    let (mut depth, mut quote) = (0i64, None);
    let separates = |c: char| {
        match (quote, c) {
            (Some(opened), _) if c == opened => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            (None, _) => return c == ',' && depth == 0,
        }
        false
    };
    Some(inner.split(separates).map(str::trim).filter(|item| !item.is_empty()).collect())
}

fn unquote(text: &str) -> Option<&str> {
    text.trim().strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])
}

fn dimensions(tuple: &str) -> Option<Vec<u64>> {
    // Python 2 wrote long integers as `3L`.
    items(tuple, '(', ')')?.iter().map(|item| item.trim_end_matches('L').parse().ok()).collect()
}

/// The kind letter and count of a simple type such as `'<f4'` or `'<M8[ns]'`.
fn simple(descr: &str) -> Option<(char, u64)> {
    let mut letters = unquote(descr)?.trim_start_matches(['<', '>', '|', '=']).chars();
    Some((letters.next()?, letters.as_str().split('[').next()?.parse().ok()?))
}

/// Bytes in one element; `None` for pickled objects and anything unknown.
fn item_bytes(descr: &str, depth: usize) -> Option<u64> {
    match simple(descr) {
        Some(('U', characters)) => characters.checked_mul(4),
        Some(('b' | 'i' | 'u' | 'f' | 'c' | 'm' | 'M' | 'S' | 'V', bytes)) => Some(bytes),
        None if depth < limits::NESTING => items(descr, '[', ']')?.iter().try_fold(0u64, |total, field| {
            let parts = items(field, '(', ')')?;
            let repeats = parts.get(2).map_or(Some(Vec::new()), |shape| dimensions(shape))?;
            let width = item_bytes(parts.get(1)?, depth + 1)?;
            total.checked_add(repeats.iter().try_fold(width, |bytes, &times| bytes.checked_mul(times))?)
        }),
        _ => None,
    }
}

/// The safetensors name of the same type where there is one, so that all tables read alike.
fn dtype_name(descr: &str) -> String {
    match simple(descr) {
        Some(('b', 1)) => "BOOL".to_owned(),
        Some((kind @ ('i' | 'u' | 'f' | 'c'), bytes @ 1..=32)) => format!("{}{}", kind.to_ascii_uppercase(), bytes * 8),
        _ => unquote(descr).unwrap_or("structured").to_owned(),
    }
}

/// The header of a row-major array whose type NumPy spells `descr`.
pub fn write(descr: &str, shape: &[u64]) -> Vec<u8> {
    let shape: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let fields = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The data starts at a multiple of 64, after ten fixed bytes, the padded text and a newline.
    let length = (fields.len() + 11).next_multiple_of(64) - 10;
    [b"\x93NUMPY\x01\x00", &(length as u16).to_le_bytes()[..], format!("{fields:0$}\n", length - 1).as_bytes()].concat()
}
