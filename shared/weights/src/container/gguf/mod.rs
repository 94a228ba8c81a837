//! The GGUF header, versions 2 and 3: typed metadata, then a table of tensors.

pub mod arrays;

use super::header::layout::{self, Faults};
use super::header::{HeaderParser, Parsed, Stop, little_endian, over_limit, slice};
use super::{Container, Holds, Lister, Listing, MetaValue, Metadata, Placement, StoredTensor};
use crate::format::Format;
use crate::{human, limits};

pub const CONTAINER: Container = Container {
    takes: |_, format| format == Format::Gguf,
    holds: Holds::SelfDescribedModel,
    // Headers hold the tokenizer, so they are rarely smaller.
    lister: Lister::Header(HeaderParser { first_read: 1_000_000, states_its_length: false, parse }),
};

/// Type ids of metadata.
const TEXT: u64 = 8;
pub(super) const ARRAY: u64 = 9;

/// Metadata arrays up to this length, such as a setting for each layer, are kept whole.
const LONGEST_WHOLE: u64 = 256;

/// Items that are kept of a longer array; a vocabulary has hundreds of thousands.
const ITEMS_SHOWN: u64 = 8;

/// Each tensor type's id and name.
#[rustfmt::skip]
const TYPES: [(u64, &str); 36] = [
    (0, "F32"), (1, "F16"), (2, "Q4_0"), (3, "Q4_1"), (6, "Q5_0"), (7, "Q5_1"), (8, "Q8_0"), (9, "Q8_1"),
    (10, "Q2_K"), (11, "Q3_K"), (12, "Q4_K"), (13, "Q5_K"), (14, "Q6_K"), (15, "Q8_K"), (16, "IQ2_XXS"),
    (17, "IQ2_XS"), (18, "IQ3_XXS"), (19, "IQ1_S"), (20, "IQ4_NL"), (21, "IQ3_S"), (22, "IQ2_S"), (23, "IQ4_XS"),
    (24, "I8"), (25, "I16"), (26, "I32"), (27, "I64"), (28, "F64"), (29, "IQ1_M"), (30, "BF16"), (34, "TQ1_0"),
    (35, "TQ2_0"), (39, "MXFP4"), (40, "NVFP4"), (41, "Q1_0"), (42, "Q2_0"), (43, "F8_E4M3"),
];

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

    /// A metadata value of type `kind`.
    pub fn value(&mut self, kind: u64, depth: usize) -> Result<MetaValue, Stop> {
        Ok(match kind {
            0 => MetaValue::Integer(self.integer(1)?.into()),
            1 => MetaValue::Integer((self.integer(1)? as i8).into()),
            2 => MetaValue::Integer(self.integer(2)?.into()),
            3 => MetaValue::Integer((self.integer(2)? as i16).into()),
            4 => MetaValue::Integer(self.integer(4)?.into()),
            5 => MetaValue::Integer((self.integer(4)? as i32).into()),
            6 => MetaValue::Single(f32::from_bits(self.integer(4)? as u32)),
            7 => MetaValue::Bool(self.integer(1)? != 0),
            TEXT => MetaValue::Text(self.text()?.into_owned()),
            ARRAY if depth < limits::NESTING => self.array(depth + 1)?,
            ARRAY => return Err(Stop::Invalid(format!("metadata is nested deeper than {} levels", limits::NESTING))),
            10 => MetaValue::Integer(self.integer(8)?.into()),
            11 => MetaValue::Integer((self.integer(8)? as i64).into()),
            12 => MetaValue::Double(f64::from_bits(self.integer(8)?)),
            _ => {
                let at = human::number(self.position);
                return Err(Stop::Invalid(format!("unknown metadata type {kind} at byte {at}; the header is damaged")));
            }
        })
    }

    fn array(&mut self, depth: usize) -> Result<MetaValue, Stop> {
        let (kind, length) = (self.integer(4)?, self.integer(8)?);
        self.expect(length, 1)?;
        let kept = if length <= LONGEST_WHOLE { length } else { ITEMS_SHOWN };
        let first = (0..kept).map(|_| self.value(kind, depth)).collect::<Result<_, _>>()?;
        for _ in kept..length {
            self.skip(kind, depth)?;
        }
        Ok(MetaValue::Array { length, first })
    }

    /// A tokenizer has hundreds of thousands of texts, which are not worth decoding to pass them.
    fn skip(&mut self, kind: u64, depth: usize) -> Result<(), Stop> {
        match kind {
            TEXT => _ = self.integer(8).and_then(|length| self.take(length))?,
            _ => _ = self.value(kind, depth)?,
        }
        Ok(())
    }
}

fn parse(bytes: &[u8], _: &str) -> Result<Parsed, Stop> {
    let (mut cursor, tensor_count, key_count) = Cursor::at_metadata(bytes)?;
    let mut header = Listing::default();
    for _ in 0..key_count {
        let (key, kind) = (cursor.text()?, cursor.integer(4)?);
        header.metadata.0.push((key.into_owned(), cursor.value(kind, 0)?));
    }
    let alignment = alignment(&header.metadata)?;

    let mut unknown = Faults::default();
    let mut misfits = Faults::default();
    let mut of_unknown_length = Vec::new();
    for position in 0..tensor_count {
        let mut tensor = read_tensor(&mut cursor)?;
        match end_of(&tensor) {
            Some(end) => tensor.end = end,
            None => {
                let (dtype, shape) = (&tensor.dtype_name, human::shape(&tensor.shape));
                if tensor.dtype.has_known_size() {
                    misfits.add(&tensor, || format!("has the shape {shape}, which {dtype} cannot hold"));
                } else {
                    unknown.add(&tensor, || format!("has the unknown GGUF {dtype}"));
                }
                of_unknown_length.push(position as usize);
            }
        }
        header.tensors.push(tensor);
    }
    header.data_start = cursor.position.next_multiple_of(alignment);
    let has_known_end = end_at_next_tensor(&mut header.tensors, &of_unknown_length);
    let padding = alignment - 1;
    let mut findings = layout::arrange(&mut header.tensors, Some(padding));
    findings.extend(misfits.invalid().into_iter().chain(unknown.unknown_dtype()));
    Ok(Parsed { listing: header, findings, padding: has_known_end.then_some(padding) })
}

/// What the offset of each tensor is a multiple of.
fn alignment(metadata: &Metadata) -> Result<u64, Stop> {
    const KEY: &str = "general.alignment";
    let Some(stated) = metadata.get(KEY) else { return Ok(32) };
    let invalid = || Stop::Invalid(format!("{KEY} is {:?}, not a power of two", human::clip(&stated.to_string(), 40)));
    metadata
        .number(KEY)
        .filter(|alignment| alignment.is_power_of_two() && *alignment <= u32::MAX.into())
        .ok_or_else(invalid)
}

/// `None` unless each of its rows is made of whole blocks of a known type.
fn end_of(tensor: &StoredTensor) -> Option<u64> {
    tensor.dtype.bytes_for(*tensor.shape.last().unwrap_or(&1))?;
    tensor.start.checked_add(tensor.dtype.bytes_for(tensor.elements()?)?)
}

/// Lets each of the tensors at `positions` end where the next begins. False if one of them is last.
fn end_at_next_tensor(tensors: &mut [StoredTensor], positions: &[usize]) -> bool {
    let mut starts: Vec<u64> = tensors.iter().map(|tensor| tensor.start).collect();
    starts.sort_unstable();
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

/// An entry of the tensor table, which does not say where the tensor ends.
fn read_tensor(cursor: &mut Cursor) -> Result<StoredTensor, Stop> {
    let name = cursor.text()?;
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
    let type_id = cursor.integer(4)?;
    let start = cursor.integer(8)?;
    let known = TYPES.iter().find(|(id, _)| *id == type_id);
    let dtype = known.map_or_else(|| format!("type {type_id}"), |(_, name)| name.to_string());
    let mut tensor = StoredTensor::new(&name, &dtype, shape.into(), start..start);
    tensor.set_placement(Placement { is_big_endian: cursor.big_endian, ..Placement::default() });
    Ok(tensor)
}
