//! The directory of a zip archive, zip64 included, and where each member's data lies.

use std::ops::Range;

use bytes::Bytes;
use futures::TryStreamExt;
use miniz_oxide::inflate::{TINFLStatus, decompress_to_vec_with_limit};

use super::{Ranges, Stop};
use crate::container::little_endian;
use crate::format::ZIP_MAGIC;
use crate::source::{Location, Source, SourceError, Span};
use crate::verdict::{Code, Finding};
use crate::{human, limits};

const DIRECTORY_ENTRY: &[u8] = b"PK\x01\x02";
const END: &[u8] = b"PK\x05\x06";
const END_64: &[u8] = b"PK\x06\x06";
const END_64_LOCATOR: &[u8] = b"PK\x06\x07";

pub const LOCAL_HEADER_BYTES: u64 = 30;

/// The three end records, and the longest comment that may follow them.
pub const LONGEST_END: u64 = 98 + u16::MAX as u64;

/// A field with this value is given in full in the zip64 extra field.
pub const IN_ZIP64: u64 = u32::MAX as u64;

/// No deflate stream grows by more than this factor.
const MOST_INFLATION: u64 = 1032;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Stored,
    Deflated,
    /// Another compression, or encryption.
    Other,
}

pub struct Member {
    pub name: String,
    pub method: Method,
    pub crc: u32,
    /// Bytes in the archive, and bytes of content.
    pub stored_size: u64,
    pub size: u64,
    pub header_offset: u64,
    /// A record with its sizes follows its data.
    pub has_descriptor: bool,
}

pub struct Archive<'a> {
    pub file: &'a Ranges<'a>,
    /// In the order of their data.
    pub members: Vec<Member>,
    pub directory_offset: u64,
}

pub async fn starts_archive(file: &Ranges<'_>) -> Result<bool, Stop> {
    Ok(file.start(4).await? == ZIP_MAGIC)
}

/// Looks for the end record of the archive at `at`, which a truncated one lacks.
pub async fn check_end(source: &dyn Source, at: &Location, size: Option<u64>) -> Result<Option<Finding>, SourceError> {
    let unknown = |cause: &str| Ok(Some(Finding::not_checked(format!("{cause}, so truncation cannot be judged"))));
    let Some(size) = size else { return unknown("the server gives no file size") };
    let start = size.saturating_sub(LONGEST_END);
    let reading = source.open(at, Span { start, end: Some(size) }).await?;
    if reading.start != start {
        return unknown("the server would send the whole archive to show its end");
    }
    let tail = match reading.body.map_ok(Vec::from).try_concat().await {
        Ok(tail) if tail.len() as u64 == size - start => tail.into(),
        // A plain read tries again if its connection drops.
        _ => source.read(at, start..size).await?,
    };
    let size = human::count(size, "byte");
    let message =
        format!("it is a zip archive that stops after {size} without its directory; download or copy it again");
    Ok(find_end(&tail).is_none().then(|| Finding::error(Code::Truncated, message)))
}

/// Where the end record starts in the `tail` of an archive.
fn find_end(tail: &[u8]) -> Option<usize> {
    tail.windows(22).rposition(|record| record.starts_with(END))
}

/// The number in a field of a record that is known to be long enough.
fn field(record: &[u8], offset: usize, width: usize) -> u64 {
    little_endian(&record[offset..offset + width])
}

impl<'a> Archive<'a> {
    /// Looks for the end record in the last `reach` bytes.
    pub async fn open(file: &'a Ranges<'a>, reach: u64) -> Result<Self, Stop> {
        let (directory_offset, length) = find_directory(file, reach).await?;
        if length > limits::PICKLE_BYTES {
            return Err(Stop::over_limit("its zip directory", limits::PICKLE_BYTES));
        }
        let directory = file.read(directory_offset, length).await?;
        let (mut rest, mut members) = (&directory[..], Vec::new());
        while !rest.is_empty() {
            let damaged = || Stop::damaged(format!("entry {} of its zip directory is damaged", members.len() + 1));
            let member = take_entry(&mut rest).filter(|member| member.fits_before(directory_offset));
            let member = member.ok_or_else(damaged)?;
            members.push(member);
        }
        members.sort_by_key(|member| member.header_offset);
        // Members that share their data would let a small archive stand for any amount of work.
        if let Some([first, _]) = members.windows(2).find(|pair| !pair[0].fits_before(pair[1].header_offset)) {
            return Err(Stop::damaged(format!("its member {} overlaps the next", first.label())));
        }
        Ok(Self { file, members, directory_offset })
    }

    /// Where the data of `member` lies, which only its own header tells.
    pub async fn locate(&self, member: &Member) -> Result<Range<u64>, Stop> {
        let header = self.file.read(member.header_offset, LOCAL_HEADER_BYTES).await?;
        let start = member.header_offset + LOCAL_HEADER_BYTES + field(&header, 26, 2) + field(&header, 28, 2);
        if !header.starts_with(ZIP_MAGIC) || start + member.stored_size > self.directory_offset {
            return Err(Stop::damaged(format!("the header of its member {} is damaged", member.label())));
        }
        Ok(start..start + member.stored_size)
    }

    /// The first `length` bytes of the content of `member`, whose data is at `data`.
    pub async fn content(&self, member: &Member, data: &Range<u64>, length: u64) -> Result<Bytes, Stop> {
        let length = length.min(member.size);
        match member.method {
            Method::Stored => self.file.read(data.start, length).await,
            Method::Other => Err(member.not_read()),
            Method::Deflated => {
                // Deflate never takes twice the room, once its tables are counted.
                let stream = self.file.read(data.start, member.stored_size.min(2 * length + 1024)).await?;
                let mut content = match decompress_to_vec_with_limit(&stream, length as usize) {
                    Ok(content) => content,
                    Err(error) if error.status == TINFLStatus::HasMoreOutput => error.output,
                    Err(_) => return Err(member.not_inflated()),
                };
                content.truncate(length as usize);
                if content.len() as u64 == length { Ok(content.into()) } else { Err(member.not_inflated()) }
            }
        }
    }
}

/// The offset and the length of the directory.
async fn find_directory(file: &Ranges<'_>, reach: u64) -> Result<(u64, u64), Stop> {
    let tail_start = file.size().saturating_sub(reach);
    let tail = file.read(tail_start, file.size() - tail_start).await?;
    let Some(end) = find_end(&tail) else {
        return Err(Stop::error(Code::Truncated, "it is a zip archive that stops without its directory"));
    };
    let locator = end.checked_sub(20).map(|start| &tail[start..end]);
    let Some(locator) = locator.filter(|locator| locator.starts_with(END_64_LOCATOR)) else {
        return Ok((field(&tail, end + 16, 4), field(&tail, end + 12, 4)));
    };
    let record = file.read(field(locator, 8, 8), 56).await?;
    if !record.starts_with(END_64) {
        return Err(Stop::damaged("its zip directory is not where its end says, so bytes were added or lost"));
    }
    Ok((field(&record, 48, 8), field(&record, 40, 8)))
}

fn take_entry(directory: &mut &[u8]) -> Option<Member> {
    let entry = directory.split_off(..46).filter(|entry| entry.starts_with(DIRECTORY_ENTRY))?;
    let name = directory.split_off(..field(entry, 28, 2) as usize)?;
    let extra = directory.split_off(..field(entry, 30, 2) as usize)?;
    let _comment = directory.split_off(..field(entry, 32, 2) as usize)?;

    let mut long_values = zip64_field(extra).unwrap_or_default();
    let mut in_full = |offset: usize| match field(entry, offset, 4) {
        IN_ZIP64 => long_values.split_off(..8).map(little_endian),
        value => Some(value),
    };
    let (size, stored_size, header_offset) = (in_full(24)?, in_full(20)?, in_full(42)?);
    let flags = field(entry, 8, 2);
    let is_encrypted = flags & 1 != 0;
    let method = match field(entry, 10, 2) {
        0 if !is_encrypted => Method::Stored,
        8 if !is_encrypted => Method::Deflated,
        _ => Method::Other,
    };
    let (name, crc) = (String::from_utf8_lossy(name).into_owned(), field(entry, 16, 4) as u32);
    Some(Member { name, method, crc, stored_size, size, header_offset, has_descriptor: flags & 8 != 0 })
}

fn zip64_field(mut extra: &[u8]) -> Option<&[u8]> {
    loop {
        let header = extra.split_off(..4)?;
        let content = extra.split_off(..field(header, 2, 2) as usize)?;
        if field(header, 0, 2) == 1 {
            return Some(content);
        }
    }
}

impl Member {
    pub fn label(&self) -> String {
        human::clip(&self.name, 200).into_owned()
    }

    /// Whether its sizes are possible, for a member that must end before `limit`.
    fn fits_before(&self, limit: u64) -> bool {
        let end = self.header_offset.saturating_add(LOCAL_HEADER_BYTES).saturating_add(self.stored_size);
        end <= limit
            && match self.method {
                Method::Stored => self.size == self.stored_size,
                Method::Deflated => self.size / MOST_INFLATION <= self.stored_size,
                Method::Other => true,
            }
    }

    /// PyTorch can be told to compute no CRCs, and then writes zero.
    pub fn has_crc(&self) -> bool {
        self.crc != 0 || self.size == 0
    }

    pub fn check_crc(&self, actual: u32) -> Result<(), Stop> {
        if !self.has_crc() || actual == self.crc {
            return Ok(());
        }
        let (name, listed) = (self.label(), self.crc);
        let cause =
            format!("its member {name} has the CRC-32 {actual:08x}, not the {listed:08x} that it was saved with");
        Err(Stop::error(Code::DigestMismatch, cause))
    }

    pub fn not_read(&self) -> Stop {
        Stop::not_read(format!("its member {} is encrypted, or compressed in a way that is not read", self.label()))
    }

    pub fn not_inflated(&self) -> Stop {
        Stop::error(Code::DigestMismatch, format!("the compressed data of its member {} is damaged", self.label()))
    }
}
