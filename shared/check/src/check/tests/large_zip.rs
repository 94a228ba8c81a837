//! A PyTorch file of over 4 GiB, in which sizes and offsets need zip64. Its first storage is a hole.

use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::executor::block_on;

use super::pytorch_files::{pickled_tensor, pickled_text};
use super::support::Expect;
use crate::check::PeekCheck;
use crate::checkpoint::{Input, PathMapping, Scope};
use crate::model::Checkpoint;
use crate::quant::Fetcher;
use crate::source::{Located, Location, Reading, Source, SourceError, Span};
use crate::verdict::Status::Passed;

const LONGEST_SHORT: u64 = u32::MAX as u64;

/// One file, which is zeros but for these bytes at these offsets.
#[derive(Default)]
struct SparseFile {
    written: Vec<(u64, Vec<u8>)>,
    size: u64,
}

#[async_trait(?Send)]
impl Source for SparseFile {
    async fn locate(&self, at: &Location) -> Result<Located, SourceError> {
        Ok(Located::file(at))
    }

    async fn open(&self, at: &Location, span: Span) -> Result<Reading, SourceError> {
        if at.file_name() != "large.pt" {
            return Err(SourceError::missing());
        }
        let byte = |at: u64| {
            let within = |(start, bytes): &(u64, Vec<u8>)| bytes.get(at.checked_sub(*start)? as usize).copied();
            self.written.iter().find_map(within).unwrap_or(0)
        };
        let end = span.end.unwrap_or(span.start + (1 << 16)).min(self.size);
        let body = futures::stream::iter([Ok((span.start..end).map(byte).collect())]).boxed_local();
        Ok(Reading { start: span.start, size: Some(self.size), version: None, requests: 1, body })
    }

    async fn pause(&self, _: Duration) {}
}

/// Little-endian fields, each of a value and its bytes.
fn record(signature: &[u8], fields: &[(u64, usize)]) -> Vec<u8> {
    let fields = fields.iter().flat_map(|&(value, bytes)| value.to_le_bytes().into_iter().take(bytes));
    signature.iter().copied().chain(fields).collect()
}

impl SparseFile {
    fn write(&mut self, bytes: Vec<u8>) {
        self.size += bytes.len() as u64;
        self.written.push((self.size - bytes.len() as u64, bytes));
    }

    /// Writes a member of `size` bytes that starts with `content`, and returns its directory entry.
    /// PyTorch aligns the data and follows it with a descriptor; zip tools do neither.
    fn add_member(&mut self, name: &str, content: &[u8], size: u64, is_by_pytorch: bool) -> Vec<u8> {
        let (offset, name_bytes) = (self.size, name.len() as u64);
        let unpadded = offset + 30 + name_bytes + 4;
        let padding = if is_by_pytorch { unpadded.next_multiple_of(64) - unpadded + 4 } else { 0 };
        let start = [(45, 2), (if is_by_pytorch { 8 } else { 0 }, 2), (0, 6), (0, 4)];
        self.write(record(b"PK\x03\x04", &[&start[..], &[(0, 8), (name_bytes, 2), (padding, 2)]].concat()));
        self.write([name.as_bytes(), &vec![0; padding as usize], content].concat());
        self.size += size - content.len() as u64;
        if is_by_pytorch {
            let width = if size.max(offset) >= LONGEST_SHORT { 8 } else { 4 };
            self.write(record(b"PK\x07\x08", &[(0, 4), (size, width), (size, width)]));
        }

        let long = [size, size, offset].into_iter().filter(|&value| value >= LONGEST_SHORT).map(|value| (value, 8));
        let long = record(b"", &long.collect::<Vec<_>>());
        let extra = [record(b"", &[(1, 2), (long.len() as u64, 2)]), long].concat();
        let [size, offset] = [size, offset].map(|value| (value.min(LONGEST_SHORT), 4));
        let rest = [size, size, (name_bytes, 2), (extra.len() as u64, 2), (0, 6), (0, 4), offset];
        [record(b"PK\x01\x02\x2d\0", &[&start[..], &rest].concat()), name.into(), extra].concat()
    }

    fn add_directory(&mut self, entries: &[Vec<u8>]) {
        let (offset, directory, count) = (self.size, entries.concat(), entries.len() as u64);
        let (length, end) = (directory.len() as u64, offset + directory.len() as u64);
        self.write(directory);
        self.write(record(b"PK\x06\x06", &[(44, 8), (0, 4), (0, 8), (count, 8), (count, 8), (length, 8), (offset, 8)]));
        self.write(record(b"PK\x06\x07", &[(0, 4), (end, 8), (1, 4)]));
        self.write(record(b"PK\x05\x06", &[(0, 4), (count, 2), (count, 2), (length, 4), (LONGEST_SHORT, 4), (0, 2)]));
    }
}

#[test]
fn tensors_of_over_4_gib_and_after_them_are_found() {
    let (rows, columns, values) = (20_000, 1 << 16, [1.5f32, -2.0, 3.0]);
    let tensors = [
        [pickled_text("large"), pickled_tensor("FloatStorage", 0, &[rows, columns], &[columns, 1])].concat(),
        [pickled_text("small"), pickled_tensor("FloatStorage", 1, &[3], &[1])].concat(),
    ];
    let pickle = [&b"\x80\x02}("[..], &tensors.concat(), b"u."].concat();
    for is_by_pytorch in [true, false] {
        let mut file = SparseFile::default();
        let entries = [
            file.add_member("archive/data.pkl", &pickle, pickle.len() as u64, is_by_pytorch),
            file.add_member("archive/data/0", &[], (rows * columns * 4) as u64, is_by_pytorch),
            file.add_member("archive/data/1", values.map(f32::to_le_bytes).as_flattened(), 12, is_by_pytorch),
        ];
        file.add_directory(&entries);

        let input = Input::At(Location::Dropped("large.pt".to_owned()));
        let checkpoint =
            block_on(Checkpoint::open(&file, &input, &PathMapping::default(), Scope::Training, |_, _, _| ())).unwrap();
        let peek = PeekCheck::new(&checkpoint);
        peek.verdict.is(Passed);
        assert_eq!(peek.parameters, Some((rows * columns + 3) as u64));
        let small = checkpoint.find("small").unwrap().values().unwrap().clone();
        assert_eq!(block_on(small.read(&mut Fetcher::new(&file), &small.whole())).unwrap(), values);
    }
}
