//! The safetensors header: an 8-byte length, then JSON.
//!
//! The `safetensors` crate wants the whole file, keeps offsets in `usize` and stops at the first
//! fault, so it serves only as the oracle in tests.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer as _, MapAccess, Visitor};

use super::header::layout::{self, Faults};
use super::header::{HeaderParser, Parsed, Stop, little_endian, slice};
use super::{Container, Holds, Lister, Listing, Metadata, StoredTensor};
use crate::format::Format;
use crate::pool::Pool;
use crate::{human, limits};

pub const CONTAINER: Container = Container {
    takes: |_, format| format == Format::Safetensors,
    holds: Holds::Model,
    lister: Lister::Header(HeaderParser { first_read: 64_000, states_its_length: true, parse }),
};

/// Borrowed from the header, unless it has escapes.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    dtype: Cow<'a, str>,
    shape: Vec<u64>,
    data_offsets: (u64, u64),
}

/// Reads entries in order, keeping repeated names so that they can be reported.
struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = Listing;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Listing, A::Error> {
        let mut header = Listing::default();
        let mut shapes = Pool::default();
        while let Some(Name(name)) = entries.next_key()? {
            let within = |error| de::Error::custom(format_args!("{}: {error}", human::clip(&name, 200)));
            if name == "__metadata__" {
                let metadata: Option<BTreeMap<String, String>> = entries.next_value().map_err(within)?;
                header.metadata.0.extend(Metadata::from_texts(metadata.into_iter().flatten()).0);
            } else {
                let Entry { dtype, shape, data_offsets: (start, end) } = entries.next_value().map_err(within)?;
                header.tensors.push(StoredTensor::new(&name, &dtype, shapes.share(&shape[..]), start..end));
            }
        }
        header.tensors.shrink_to_fit();
        Ok(header)
    }
}

fn parse(bytes: &[u8], _: &str) -> Result<Parsed, Stop> {
    let length = little_endian(slice(bytes, 0..8)?);
    if length > limits::HEADER_BYTES {
        return Err(Stop::TooLong(length));
    }
    let invalid =
        |cause: String| Stop::Invalid(format!("{cause}; the header is damaged, so fetch or write the file again"));
    let text = str::from_utf8(slice(bytes, 8..8 + length)?)
        .map_err(|error| invalid(format!("byte {} is not UTF-8", human::number(error.valid_up_to() as u64 + 8))))?;
    let mut json = serde_json::Deserializer::from_str(text);
    let header = json.deserialize_map(Entries).and_then(|header| json.end().map(|()| header));
    let mut header = header.map_err(|error| invalid(human::clip(&error.to_string(), 400).into_owned()))?;
    header.data_start = 8 + length;

    let mut findings = layout::arrange(&mut header.tensors, Some(0));
    let mut unknown = Faults::default();
    let mut misfits = Faults::default();
    for tensor in &header.tensors {
        match tensor.dtype.bits() {
            _ if tensor.end < tensor.start => misfits.add(tensor, || "ends before it begins".to_owned()),
            None => unknown.add(tensor, || format!("has the unknown dtype {:?}", human::clip(&tensor.dtype_name, 40))),
            Some(bits) => {
                let needed = tensor.elements().and_then(|elements| elements.checked_mul(bits));
                if needed != tensor.bytes().checked_mul(8) || needed.is_none() {
                    misfits.add(tensor, || misfit(tensor, needed));
                }
            }
        }
    }
    findings.extend(misfits.invalid().into_iter().chain(unknown.unknown_dtype()));
    Ok(Parsed { listing: header, findings, padding: Some(0) })
}

fn misfit(tensor: &StoredTensor, needed_bits: Option<u64>) -> String {
    let needs = match needed_bits {
        None => "more bytes than can be counted".to_owned(),
        Some(bits) if bits.is_multiple_of(8) => human::count(bits / 8, "byte"),
        Some(bits) => format!("{}, which is no whole number of bytes", human::count(bits, "bit")),
    };
    let shape = human::shape(&tensor.shape);
    format!(
        "spans {}, but {} {} needs {needs}",
        human::count(tensor.bytes(), "byte"),
        tensor.dtype_name,
        human::clip(&shape, 80)
    )
}
