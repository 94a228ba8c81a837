//! One local file on its way to its digests.

use std::fs::{File, Metadata};
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use shardlens_shared::digest::{Algorithm, Hasher};
use shardlens_shared::source::{Hashed, SourceError};

use super::kernel::{self, Lane, State};
use super::local::LocalFile;
use super::read_ahead::{FileReader, Piece};
use crate::source::{Access, FileIdentity, open_regular};
use crate::system::io_error;
use crate::work::{Done, Outcome};

pub struct Stream {
    file: Arc<File>,
    before: Metadata,
    /// How many bytes are to be hashed, and whether those are only a part of the file.
    length: u64,
    is_part: bool,
    reader: FileReader,
    piece: Piece,
    /// Bytes of the piece that are hashed.
    used: usize,
    read: u64,
    /// SHA-256 goes through the kernels, if it is wanted.
    sha256: Option<State>,
    others: Hasher,
}

impl Stream {
    pub fn open(access: &Access, wanted: &LocalFile, largest_piece: usize) -> Result<Self, SourceError> {
        let LocalFile { path, part, algorithms, .. } = wanted;
        let (mut file, before) = open_regular(access, path)?;
        if let Some(part) = part {
            file.seek(SeekFrom::Start(part.start)).map_err(io_error)?;
        }
        let (file, length) = (Arc::new(file), part.as_ref().map_or(before.len(), |part| part.end - part.start));
        let others: Vec<Algorithm> = algorithms.iter().copied().filter(|&other| other != Algorithm::Sha256).collect();
        Ok(Self {
            reader: FileReader::new(file.clone(), length, part.is_some(), largest_piece),
            piece: Piece::default(),
            used: 0,
            read: 0,
            sha256: (others.len() < algorithms.len()).then_some(kernel::INITIAL),
            others: Hasher::new(&others, length),
            file,
            before,
            length,
            is_part: part.is_some(),
        })
    }

    pub fn bytes_left(&self) -> u64 {
        self.length.saturating_sub(self.read) + (self.piece.bytes().len() - self.used) as u64
    }

    /// Whole blocks that are read and not yet hashed.
    pub fn blocks_ready(&self) -> usize {
        (self.piece.bytes().len() - self.used) / 64
    }

    pub fn is_at_end(&self) -> bool {
        self.piece.is_last
    }

    /// Reads on, and returns how many bytes came. No blocks may be ready.
    pub fn refill(&mut self, has_idle_core: bool) -> Result<u64, SourceError> {
        self.reader.next(&mut self.piece, has_idle_core).map_err(io_error)?;
        let bytes = self.piece.bytes();
        self.others.update(bytes);
        self.used = if self.sha256.is_some() { 0 } else { bytes.len() };
        self.read += bytes.len() as u64;
        // A file that keeps growing would never end.
        if self.read > self.length {
            self.check_unchanged()?;
        }
        Ok(bytes.len() as u64)
    }

    /// Hands `blocks` of the ready blocks to a kernel.
    pub fn lane(&mut self, blocks: usize) -> Option<Lane<'_>> {
        let ready = &self.piece.bytes()[self.used..];
        self.used += blocks * 64;
        Some((self.sha256.as_mut()?, &ready.as_chunks().0[..blocks]))
    }

    pub fn finish(self) -> Outcome<Hashed> {
        self.check_unchanged()?;
        if self.is_part && self.read < self.length {
            return Err(SourceError::ends_early().into());
        }
        // Files in /proc and /sys have no blocks, and sizes that mean nothing.
        if self.read != self.length && self.before.blocks() > 0 {
            return Err(SourceError::changed().into());
        }
        let mut digests = self.others.finish();
        let tail = &self.piece.bytes()[self.used..];
        digests.extend(self.sha256.map(|state| (Algorithm::Sha256, kernel::finish(state, tail, self.read))));
        let version = Some(FileIdentity::of(&self.before).to_string());
        Ok(Done { output: Hashed::new(self.read, digests), version })
    }

    fn check_unchanged(&self) -> Result<(), SourceError> {
        let now = self.file.metadata().map_err(io_error)?;
        if FileIdentity::of(&now) == FileIdentity::of(&self.before) { Ok(()) } else { Err(SourceError::changed()) }
    }
}
