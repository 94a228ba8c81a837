//! The GGUF header, versions 2 and 3: typed metadata, then a table of tensors.

pub mod arrays;

use super::header::layout::{self, Faults};
use super::header::{Header, Parsed, Stop, Tensor, little_endian, over_limit, slice};
use crate::{human, limits};

/// Headers hold the tokenizer, so they are rarely smaller.
pub(super) const FIRST_READ: u64 = 1_000_000;

/// The type id of a metadata array.
pub(super) const ARRAY: u64 = 9;

/// Metadata arrays up to this length, such as a setting for each layer, are kept whole.
const LONGEST_WHOLE: u64 = 256;

/// Items that are kept of a longer array; a vocabulary has hundreds of thousands.
const ITEMS_SHOWN: u64 = 8;

/// A tensor type's id and name, and the values and bytes in one of its blocks.
#[rustfmt::skip]
const TYPES: [(u64, &str, u64, u64); 36] = [
    (0, "F32", 1, 4), (1, "F16", 1, 2), (2, "Q4_0", 32, 18), (3, "Q4_1", 32, 20), (6, "Q5_0", 32, 22),
    (7, "Q5_1", 32, 24), (8, "Q8_0", 32, 34), (9, "Q8_1", 32, 36), (10, "Q2_K", 256, 84),
    (11, "Q3_K", 256, 110), (12, "Q4_K", 256, 144), (13, "Q5_K", 256, 176), (14, "Q6_K", 256, 210),
    (15, "Q8_K", 256, 292), (16, "IQ2_XXS", 256, 66), (17, "IQ2_XS", 256, 74), (18, "IQ3_XXS", 256, 98),
    (19, "IQ1_S", 256, 50), (20, "IQ4_NL", 32, 18), (21, "IQ3_S", 256, 110), (22, "IQ2_S", 256, 82),
    (23, "IQ4_XS", 256, 136), (24, "I8", 1, 1), (25, "I16", 1, 2), (26, "I32", 1, 4), (27, "I64", 1, 8),
    (28, "F64", 1, 8), (29, "IQ1_M", 256, 56), (30, "BF16", 1, 2), (34, "TQ1_0", 256, 54),
    (35, "TQ2_0", 256, 66), (39, "MXFP4", 32, 17), (40, "NVFP4", 64, 36), (41, "Q1_0", 128, 18),
    (42, "Q2_0", 64, 18), (43, "F8_E4M3", 1, 1),
];

/// The values and bytes in a block of the type called `name`.
pub fn block(name: &str) -> Option<(u64, u64)> {
    TYPES.iter().find(|(_, known, ..)| *known == name).map(|&(.., values, bytes)| (values, bytes))
}

pub(super) struct Cursor<'a> {
    bytes: &'a [u8],
    position: u64,
    big_endian: bool,
}

impl<'a> Cursor<'a> {
    /// A cursor at the first key, with the number of tensors and the number of keys.
    pub fn at_metadata(bytes: &'a [u8]) -> Result<(Self, u64, u64), Stop> {
        let mut cursor = Cursor { bytes, position: 4, big_endian: false };
        match cursor.take(4)? {
            [2 | 3, 0, 0, 0] => {}
            [0, 0, 0, 3] => cursor.big_endian = true,
            other => return Err(Stop::Invalid(format!("GGUF version {} is not 2 or 3", little_endian(other)))),
        }
        let (tensor_count, key_count) = (cursor.integer(8)?, cursor.integer(8)?);
        cursor.expect(tensor_count, 24)?;
        cursor.expect(key_count, 13)?;
        Ok((cursor, tensor_count, key_count))
    }

    /// Refuses at once if `count` items of at least `each` bytes cannot fit in any header.
    fn expect(&self, count: u64, each: u64) -> Result<u64, Stop> {
        match self.position.saturating_add(count.saturating_mul(each)) {
            end if end > limits::HEADER_BYTES => Err(over_limit(end, limits::HEADER_BYTES)),
            end => Ok(end),
        }
    }

    fn take(&mut self, length: u64) -> Result<&'a [u8], Stop> {
        let end = self.expect(length, 1)?;
        let taken = slice(self.bytes, self.position..end)?;
        self.position = end;
        Ok(taken)
    }

    pub fn integer(&mut self, width: u64) -> Result<u64, Stop> {
        let value = little_endian(self.take(width)?);
        Ok(if self.big_endian { value.swap_bytes() >> (64 - 8 * width) } else { value })
    }

    pub fn text(&mut self) -> Result<std::borrow::Cow<'a, str>, Stop> {
        let length = self.integer(8)?;
        Ok(String::from_utf8_lossy(self.take(length)?))
    }

    /// A metadata value of type `kind`, as text.
    pub fn value(&mut self, kind: u64, depth: usize) -> Result<String, Stop> {
        Ok(match kind {
            0 => self.integer(1)?.to_string(),
            1 => (self.integer(1)? as i8).to_string(),
            2 => self.integer(2)?.to_string(),
            3 => (self.integer(2)? as i16).to_string(),
            4 => self.integer(4)?.to_string(),
            5 => (self.integer(4)? as i32).to_string(),
            6 => f32::from_bits(self.integer(4)? as u32).to_string(),
            7 => (self.integer(1)? != 0).to_string(),
            8 => self.text()?.into_owned(),
            ARRAY if depth < limits::NESTING => self.array(depth + 1)?,
            ARRAY => return Err(Stop::Invalid(format!("metadata is nested deeper than {} levels", limits::NESTING))),
            10 => self.integer(8)?.to_string(),
            11 => (self.integer(8)? as i64).to_string(),
            12 => f64::from_bits(self.integer(8)?).to_string(),
            _ => {
                let at = human::number(self.position);
                return Err(Stop::Invalid(format!("unknown metadata type {kind} at byte {at}; the header is damaged")));
            }
        })
    }

    fn array(&mut self, depth: usize) -> Result<String, Stop> {
        let (kind, length) = (self.integer(4)?, self.integer(8)?);
        self.expect(length, 1)?;
        let mut shown = Vec::new();
        for position in 0..length {
            let item = self.value(kind, depth)?;
            if length <= LONGEST_WHOLE {
                shown.push(item);
            } else if position < ITEMS_SHOWN {
                shown.push(human::clip(&item, 80).into_owned());
            }
        }
        if length > LONGEST_WHOLE {
            shown.push(format!("… {} in all", human::number(length)));
        }
        Ok(format!("[{}]", shown.join(", ")))
    }
}

pub(super) fn parse(bytes: &[u8]) -> Result<Parsed, Stop> {
    let (mut cursor, tensor_count, key_count) = Cursor::at_metadata(bytes)?;
    let mut header = Header { is_big_endian: cursor.big_endian, ..Header::default() };
    for _ in 0..key_count {
        let (key, kind) = (cursor.text()?, cursor.integer(4)?);
        header.metadata.push((key.into_owned(), cursor.value(kind, 0)?));
    }
    let alignment = match header.metadata.iter().find(|(key, _)| key == "general.alignment") {
        None => 32,
        Some((_, text)) => {
            (text.parse::<u32>().ok().filter(|alignment| alignment.is_power_of_two())).ok_or_else(|| {
                Stop::Invalid(format!("general.alignment is {}, not a power of two", human::clip(text, 40)))
            })?
        }
    };

    let (mut unknown, mut misfits) = (Faults::default(), Faults::default());
    let mut of_unknown_length = Vec::new();
    for _ in 0..tensor_count {
        let (mut tensor, type_id) = tensor(&mut cursor)?;
        if let Some(&(_, name, values, bytes)) = TYPES.iter().find(|(id, ..)| *id == type_id) {
            tensor.dtype = name.into();
            let whole_rows = tensor.shape.last().unwrap_or(&1).is_multiple_of(values);
            let length = tensor.elements().filter(|_| whole_rows).and_then(|n| (n / values).checked_mul(bytes));
            match length.and_then(|length| tensor.start.checked_add(length)) {
                Some(end) => tensor.end = end,
                None => {
                    misfits.add(&tensor, || {
                        format!("has the shape {}, which {name} cannot hold", human::shape(&tensor.shape))
                    });
                    of_unknown_length.push(header.tensors.len());
                }
            }
        } else {
            tensor.dtype = format!("type {type_id}").into();
            unknown.add(&tensor, || format!("has the unknown GGUF type {type_id}"));
            of_unknown_length.push(header.tensors.len());
        }
        header.tensors.push(tensor);
    }
    header.data_start = cursor.position.next_multiple_of(alignment.into());
    let has_known_end = end_at_next_tensor(&mut header.tensors, &of_unknown_length);
    let padding = u64::from(alignment) - 1;
    let mut findings = layout::arrange(&mut header.tensors, Some(padding));
    findings.extend(misfits.invalid().into_iter().chain(unknown.unknown_dtype()));
    Ok(Parsed { header, findings, padding: has_known_end.then_some(padding) })
}

/// Lets each of the tensors at `positions` end where the next begins. False if one of them is last.
fn end_at_next_tensor(tensors: &mut [Tensor], positions: &[usize]) -> bool {
    let mut starts: Vec<u64> = tensors.iter().map(|tensor| tensor.start).collect();
    starts.sort_by(Ord::cmp);
    let mut has_known_end = true;
    for &position in positions {
        let tensor = &mut tensors[position];
        match starts.get(starts.partition_point(|&start| start <= tensor.start)) {
            _ if tensor.elements() == Some(0) => {}
            Some(&next_start) => tensor.end = next_start,
            None => has_known_end = false,
        }
    }
    has_known_end
}

/// An entry of the tensor table, still without dtype or end, and its type's id.
fn tensor(cursor: &mut Cursor) -> Result<(Tensor, u64), Stop> {
    let name = cursor.text()?.into_owned();
    let rank = cursor.integer(4)?;
    if rank > 16 {
        return Err(Stop::Invalid(format!(
            "{} claims {rank} dimensions; the header is damaged",
            human::clip(&name, 200)
        )));
    }
    let mut shape = (0..rank).map(|_| cursor.integer(8)).collect::<Result<Vec<_>, _>>()?;
    // GGUF lists the fastest dimension first.
    shape.reverse();
    let (type_id, start) = (cursor.integer(4)?, cursor.integer(8)?);
    Ok((Tensor { name, dtype: "".into(), shape, start, end: start }, type_id))
}
