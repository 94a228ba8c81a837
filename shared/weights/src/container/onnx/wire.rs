//! The wire format of Protocol Buffers, read field by field so that long values can be skipped.

use std::ops::Range;

use bytes::Bytes;

use crate::container::{Ranges, Stop};
use crate::verdict::Code;
use crate::{human, limits};

/// A read after a skip is short, as only the start of a tensor is needed. Reads that follow one another grow.
const SHORTEST_READ: u64 = 4096;
const LONGEST_READ: u64 = 1 << 20;

const LONGEST_VARINT: u64 = 10;

pub enum Value {
    Varint(u64),
    /// Where the content of a text, a message, a packed list or a number of fixed width is.
    Bytes(Range<u64>),
}

pub struct Reader<'a> {
    file: &'a Ranges<'a>,
    buffer: Bytes,
    buffer_start: u64,
    /// About the memory that all texts and numbers so far take.
    spent: u64,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a Ranges<'a>) -> Self {
        Self { file, buffer: Bytes::new(), buffer_start: 0, spent: 0 }
    }

    /// The number and the value of the first field of `message`, which then starts after that.
    pub async fn next(&mut self, message: &mut Range<u64>) -> Result<Option<(u64, Value)>, Stop> {
        if message.is_empty() {
            return Ok(None);
        }
        let start = message.start;
        let key = self.varint(message).await?;
        let length = match key & 7 {
            _ if key < 8 => return Err(damaged(start)),
            0 => return Ok(Some((key >> 3, Value::Varint(self.varint(message).await?)))),
            1 => 8,
            2 => self.varint(message).await?,
            5 => 4,
            _ => return Err(damaged(start)),
        };
        let content = message.start..message.start.saturating_add(length);
        if content.end > message.end {
            return Err(self.past_end(message, content.end));
        }
        message.start = content.end;
        Ok(Some((key >> 3, Value::Bytes(content))))
    }

    async fn varint(&mut self, message: &mut Range<u64>) -> Result<u64, Stop> {
        let bytes = self.bytes(message.start..message.end.min(message.start + LONGEST_VARINT)).await?;
        match bytes.iter().position(|byte| byte & 0x80 == 0) {
            Some(last) => {
                message.start += last as u64 + 1;
                Ok(bytes[..=last].iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
            }
            None if (bytes.len() as u64) < LONGEST_VARINT => Err(self.past_end(message, message.end + 1)),
            None => Err(damaged(message.start)),
        }
    }

    /// Adds the numbers of a repeated field to `numbers`, whether they are packed or not.
    pub async fn varints(&mut self, value: Value, numbers: &mut Vec<u64>) -> Result<(), Stop> {
        match value {
            Value::Varint(number) => {
                self.spend(8)?;
                numbers.push(number);
            }
            Value::Bytes(mut packed) => {
                self.spend(8 * (packed.end - packed.start))?;
                while !packed.is_empty() {
                    numbers.push(self.varint(&mut packed).await?);
                }
            }
        }
        Ok(())
    }

    /// A longer text than any name is cut.
    pub async fn text(&mut self, content: Range<u64>) -> Result<String, Stop> {
        let end = content.end.min(content.start + limits::NAME_BYTES as u64);
        self.spend(end - content.start + size_of::<String>() as u64)?;
        Ok(String::from_utf8_lossy(&self.bytes(content.start..end).await?).into_owned())
    }

    /// The two texts of a `StringStringEntryProto`.
    pub async fn entry(&mut self, mut message: Range<u64>) -> Result<(String, String), Stop> {
        let (mut key, mut value) = Default::default();
        while let Some(field) = self.next(&mut message).await? {
            match field {
                (1, Value::Bytes(text)) => key = self.text(text).await?,
                (2, Value::Bytes(text)) => value = self.text(text).await?,
                _ => {}
            }
        }
        Ok((key, value))
    }

    pub async fn bytes(&mut self, range: Range<u64>) -> Result<Bytes, Stop> {
        let buffer_end = self.buffer_start + self.buffer.len() as u64;
        if range.start < self.buffer_start || range.end > buffer_end {
            let follows_on = (self.buffer_start..=buffer_end).contains(&range.start);
            let usual = if follows_on { 2 * self.buffer.len() as u64 } else { 0 }.clamp(SHORTEST_READ, LONGEST_READ);
            let length = usual.max(range.end - range.start).min(self.file.size() - range.start);
            (self.buffer, self.buffer_start) = (self.file.read(range.start, length).await?, range.start);
        }
        Ok(self.buffer.slice((range.start - self.buffer_start) as usize..(range.end - self.buffer_start) as usize))
    }

    pub fn spend(&mut self, bytes: u64) -> Result<(), Stop> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent > limits::GRAPH_BYTES { Err(Stop::over_limit("its graph", limits::GRAPH_BYTES)) } else { Ok(()) }
    }

    /// A field of `message` claims to run to `end`.
    fn past_end(&self, message: &Range<u64>, end: u64) -> Stop {
        if message.end < self.file.size() {
            return damaged(message.start);
        }
        let (size, needed) = (human::count(self.file.size(), "byte"), human::number(end));
        Stop::error(Code::Truncated, format!("the file ends after {size}, where its graph needs at least {needed}"))
    }
}

fn damaged(offset: u64) -> Stop {
    Stop::damaged(format!("its protobuf is damaged at byte {}", human::number(offset)))
}
