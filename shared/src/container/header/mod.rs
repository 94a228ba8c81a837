//! What a weights file says about itself, and what is wrong with it, from its first bytes alone.

pub(super) mod layout;
pub(crate) mod zip;

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use super::gguf::arrays::{cut_array_length, read_cut_arrays};
pub(crate) use super::gguf::block as gguf_block;
pub use super::npy::write as npy_header;
pub use super::safetensors::dtype_bits;
use super::{gguf, npy, safetensors};
pub use crate::format::Format;
pub(crate) use crate::format::is_first_piece;
use crate::human;
use crate::source::{Cost, Location, Reader, Source, SourceError};
use crate::verdict::{Code, Finding};

/// How many values of `dtype` take how many bytes, if that is known.
pub(crate) fn block_of(dtype: &str) -> Option<(u64, u64)> {
    dtype_bits(dtype).map(|bits| (8, bits)).or_else(|| gguf_block(dtype))
}

/// A stored tensor. Offsets are `u64` because `usize` stops at 4 GiB in the browser.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tensor {
    pub name: String,
    /// As the format spells it.
    pub dtype: Cow<'static, str>,
    /// Slowest dimension first.
    pub shape: Vec<u64>,
    /// Where the data begins and ends, counted from [`Header::data_start`].
    pub start: u64,
    pub end: u64,
}

impl Tensor {
    /// `None` if the product overflows.
    pub fn elements(&self) -> Option<u64> {
        self.shape.iter().try_fold(1u64, |product, &dimension| product.checked_mul(dimension))
    }

    pub fn bytes(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }
}

/// The table of contents of a weights file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Header {
    /// In the order of their data.
    pub tensors: Vec<Tensor>,
    pub metadata: Vec<(String, String)>,
    /// The file offset at which the header ends and tensor data begins. Zero in an archive.
    pub data_start: u64,
    pub is_big_endian: bool,
    /// Fortran order: the first dimension is the fastest.
    pub is_column_major: bool,
}

impl Header {
    /// Bytes of tensor data.
    pub fn payload(&self) -> u64 {
        if self.data_start > 0 {
            return self.tensors.iter().map(|tensor| tensor.end).max().unwrap_or(0);
        }
        // In an archive, other records lie between the tensors, and tensors may share their bytes.
        let (mut total, mut reached) = (0, 0);
        for tensor in &self.tensors {
            total += tensor.end.saturating_sub(tensor.start.max(reached));
            reached = tensor.end.max(reached);
        }
        total
    }
}

/// A header, with the faults that show without knowing the size of the file.
#[derive(Debug)]
pub(super) struct Parsed {
    pub header: Header,
    pub findings: Vec<Finding>,
    /// Bytes that may follow the last tensor; `None` if it is unknown where that tensor ends.
    pub padding: Option<u64>,
}

/// Why a parser gave no header.
#[derive(Debug, PartialEq)]
pub(super) enum Stop {
    /// The header runs at least to this offset.
    Needs(u64),
    /// It claims this many bytes, which is over the limit of the format's own loader.
    TooLong(u64),
    Invalid(String),
}

/// Everything that the start of a file tells.
#[derive(Clone, Debug, PartialEq)]
pub struct Inspection {
    pub format: Format,
    /// `None` if the server does not tell.
    pub size: Option<u64>,
    /// Changes when the file does.
    pub version: Option<String>,
    pub header: Option<Arc<Header>>,
    /// They do not name the file yet.
    pub findings: Vec<Finding>,
    pub cost: Cost,
}

/// Enough to recognise any format, and to hold a whole LFS pointer or a usual npy header.
pub(crate) const SNIFF_BYTES: u64 = 1024;

/// Reads the header of the file at `at`, which is called `name`. `hint` is its likely length:
/// a good one saves a request. PyTorch and npz files have none; [`crate::model::Checkpoint`] lists those.
pub async fn inspect(
    source: &dyn Source,
    at: &Location,
    name: &str,
    hint: Option<u64>,
) -> Result<Inspection, SourceError> {
    let named = Format::of_name(name);
    let first_read = match named {
        Some(Format::Safetensors) => hint.unwrap_or(64_000).clamp(SNIFF_BYTES, crate::limits::HEADER_BYTES),
        Some(Format::Gguf) => gguf::FIRST_READ,
        _ => SNIFF_BYTES,
    };
    let mut reader = Reader::new(source, at);
    let mut bytes = Vec::new();
    reader.fill(&mut bytes, first_read).await?;

    let format = Format::of_content(&bytes, named);
    let mut findings = Vec::from_iter(crate::format::diagnose(&bytes, format, named));
    if bytes.starts_with(zip::MAGIC) && !is_first_piece(name) {
        findings.extend(zip::check_end(source, at, reader.size()).await?);
    }
    let mut header = None;
    if let Some(parse) = parser(format) {
        let parsed = loop {
            match parse(&bytes, name) {
                Ok(parsed) => break Ok(parsed),
                Err(Stop::Invalid(cause)) => break Err(Finding::error(Code::InvalidHeader, cause)),
                Err(Stop::TooLong(length)) => break Err(too_long(length, &bytes, reader.size())),
                Err(Stop::Needs(end)) => match reader.size().filter(|&size| size < end) {
                    Some(size) => break Err(cut_in_header(size, end)),
                    // GGUF does not state its header's length, so read ahead in growing steps.
                    None if format == Format::Gguf => reader.fill(&mut bytes, end.max(reader.position() * 3)).await?,
                    None => reader.fill(&mut bytes, end).await?,
                },
            }
        };
        match parsed {
            Ok(mut parsed) => {
                findings.append(&mut parsed.findings);
                findings.extend(layout::against_size(&parsed, reader.size()));
                layout::extend_open_end(&mut parsed, reader.size());
                header = Some(parsed.header.into());
            }
            Err(finding) => findings.push(finding),
        }
    }
    Ok(Inspection {
        format,
        size: reader.size(),
        version: reader.version().map(str::to_owned),
        header,
        findings,
        cost: reader.cost(),
    })
}

/// The header of an npy file that starts with `bytes`, or why there is none.
pub(crate) fn parse_npy(bytes: &[u8]) -> Result<Header, String> {
    if Format::of_content(bytes, None) != Format::Npy {
        return Err("the start is not that of an npy file".to_owned());
    }
    match npy::parse(bytes, "") {
        Ok(parsed) => Ok(parsed.header),
        Err(Stop::Invalid(cause)) => Err(cause),
        Err(Stop::Needs(_) | Stop::TooLong(_)) => Err("the npy header is cut short".to_owned()),
    }
}

type Parser = fn(bytes: &[u8], name: &str) -> Result<Parsed, Stop>;

fn parser(format: Format) -> Option<Parser> {
    match format {
        Format::Safetensors => Some(|bytes, _| safetensors::parse(bytes)),
        Format::Gguf => Some(|bytes, _| gguf::parse(bytes)),
        Format::Npy => Some(npy::parse),
        _ => None,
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
pub(super) fn slice(bytes: &[u8], range: std::ops::Range<u64>) -> Result<&[u8], Stop> {
    if range.end > bytes.len() as u64 {
        return Err(Stop::Needs(range.end));
    }
    Ok(&bytes[range.start as usize..range.end as usize])
}

/// The little-endian integer in `bytes`, of which there are at most eight.
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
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

pub(super) fn over_limit(length: u64, limit: u64) -> Stop {
    let (length, limit) = (human::number(length), human::number(limit));
    Stop::Invalid(format!("the header claims {length} bytes, over the limit of {limit}; the file's start is damaged"))
}
