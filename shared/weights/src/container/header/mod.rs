//! What is common to the containers that start with a table of their tensors.

pub mod layout;

use super::Listing;
use crate::human;
use crate::source::{Reader, Source, SourceError};
use crate::verdict::{Code, Finding};

/// Reads one container's header.
#[derive(Clone, Copy)]
pub struct HeaderParser {
    /// The bytes that are asked for first, unless more is known of the header's length.
    pub first_read: u64,
    /// If not, the file is read ahead in growing steps.
    pub states_its_length: bool,
    /// Is given the start of a file, and its name.
    pub parse: fn(&[u8], &str) -> Result<Parsed, Stop>,
}

/// A header, with the faults that show without knowing the size of the file.
#[derive(Debug)]
pub struct Parsed {
    pub listing: Listing,
    pub findings: Vec<Finding>,
    /// Bytes that may follow the last tensor; `None` if it is unknown where that tensor ends.
    pub padding: Option<u64>,
}

/// Why a parser gave no header.
#[derive(Debug, PartialEq)]
pub enum Stop {
    /// The header runs at least to this offset.
    Needs(u64),
    /// It claims this many bytes, which is over the limit of the format's own loader.
    TooLong(u64),
    Invalid(String),
}

impl HeaderParser {
    /// Goes on from the `bytes` that `reader` has given so far. If there is no listing, `findings` is told why.
    pub(super) async fn read<S: Source + ?Sized>(
        &self,
        reader: &mut Reader<'_, S>,
        mut bytes: Vec<u8>,
        name: &str,
        findings: &mut Vec<Finding>,
    ) -> Result<Option<Listing>, SourceError> {
        let fault = loop {
            match (self.parse)(&bytes, name) {
                Ok(mut parsed) => {
                    findings.append(&mut parsed.findings);
                    findings.extend(layout::against_size(&parsed, reader.size()));
                    layout::extend_open_end(&mut parsed, reader.size());
                    return Ok(Some(parsed.listing));
                }
                Err(Stop::Invalid(cause)) => break Finding::error(Code::InvalidHeader, cause),
                Err(Stop::TooLong(length)) => break too_long(length, &bytes, reader.size()),
                Err(Stop::Needs(end)) => match reader.size().filter(|&size| size < end) {
                    Some(size) => break cut_in_header(size, end),
                    None if self.states_its_length => reader.fill(&mut bytes, end).await?,
                    None => reader.fill(&mut bytes, end.max(reader.position() * 3)).await?,
                },
            }
        };
        findings.push(fault);
        Ok(None)
    }
}

fn cut_in_header(size: u64, needed: u64) -> Finding {
    let message = format!(
        "the file ends after {}, inside a header of at least {}; download or copy it again",
        human::count(size, "byte"),
        human::count(needed, "byte"),
    );
    Finding::error(Code::Truncated, message)
}

/// The bytes in `range`, or a request for more.
pub fn slice(bytes: &[u8], range: std::ops::Range<u64>) -> Result<&[u8], Stop> {
    if range.end > bytes.len() as u64 {
        return Err(Stop::Needs(range.end));
    }
    Ok(&bytes[range.start as usize..range.end as usize])
}

/// The little-endian integer in `bytes`, of which there are at most eight.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// For a safetensors file that starts with `bytes`. If it can hold such a header, it is no damage.
fn too_long(length: u64, bytes: &[u8], size: Option<u64>) -> Finding {
    let (claimed, limit) = (human::number(length), human::number(crate::limits::HEADER_BYTES));
    let is_whole = size.is_some_and(|size| size.saturating_sub(8) >= length) && bytes.get(8) == Some(&b'{');
    let message = match is_whole {
        true => format!(
            "the header takes {claimed} bytes, past the limit of {limit} in the reference loader, which refuses the \
             file; save the tensors in more shards, or with less metadata"
        ),
        false => format!("the header claims {claimed} bytes, over the limit of {limit}; the file's start is damaged"),
    };
    Finding::error(Code::InvalidHeader, message)
}

pub fn over_limit(length: u64, limit: u64) -> Stop {
    let (length, limit) = (human::number(length), human::number(limit));
    Stop::Invalid(format!("the header claims {length} bytes, over the limit of {limit}; the file's start is damaged"))
}
