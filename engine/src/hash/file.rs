//! A local file, or a part of one, that is read only for its digests.

use std::fs::{File, Metadata};
use std::io::{Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use shardlens_shared::digest::{Algorithm, Digests};
use shardlens_shared::source::{Hashed, SourceError};

use super::read_ahead::{FileReader, Piece};
use super::stream::{Feed, Input, Stream};
use crate::source::{FileIdentity, NativeSource, open_regular};
use crate::system::io_error;
use crate::work::{Done, Outcome};

pub struct LocalFile {
    pub path: PathBuf,
    /// The bytes to hash, if not all.
    pub part: Option<Range<u64>>,
    /// Serves for scheduling only.
    pub size: u64,
    pub algorithms: Vec<Algorithm>,
}

impl Input for LocalFile {
    type Feed = FileFeed;

    fn size(&self) -> u64 {
        self.size
    }

    fn open(self, source: &Arc<NativeSource>, largest_piece: usize) -> Result<Stream<FileFeed>, SourceError> {
        let Self { path, part, algorithms, .. } = self;
        let (mut file, before) = open_regular(source.access(), &path)?;
        if let Some(part) = &part {
            file.seek(SeekFrom::Start(part.start)).map_err(io_error)?;
        }
        let (file, is_part) = (Arc::new(file), part.is_some());
        let length = part.map_or(before.len(), |part| part.end - part.start);
        let reader = FileReader::new(file.clone(), length, is_part, largest_piece);
        let feed = FileFeed { file, before, length, is_part, reader, piece: Piece::default(), read: 0 };
        Ok(Stream::new(feed, length, &algorithms))
    }
}

pub struct FileFeed {
    file: Arc<File>,
    before: Metadata,
    /// How many bytes are to be hashed, and whether those are only a part of the file.
    length: u64,
    is_part: bool,
    reader: FileReader,
    piece: Piece,
    read: u64,
}

impl FileFeed {
    fn check_unchanged(&self) -> Result<(), SourceError> {
        let now = self.file.metadata().map_err(io_error)?;
        if FileIdentity::of(&now) == FileIdentity::of(&self.before) { Ok(()) } else { Err(SourceError::changed()) }
    }
}

impl Feed for FileFeed {
    type Output = Hashed;

    fn piece(&self) -> &[u8] {
        self.piece.bytes()
    }

    fn is_at_end(&self) -> bool {
        self.piece.is_last
    }

    fn read_on(&mut self, has_idle_core: bool) -> Result<(), SourceError> {
        self.reader.next(&mut self.piece, has_idle_core).map_err(io_error)?;
        self.read += self.piece.bytes().len() as u64;
        // A file that keeps growing would never end.
        if self.read > self.length { self.check_unchanged() } else { Ok(()) }
    }

    fn finish(self, digests: Digests) -> Outcome<Hashed> {
        self.check_unchanged()?;
        if self.is_part && self.read < self.length {
            return Err(SourceError::ends_early().into());
        }
        // Files in /proc and /sys have no blocks, and sizes that mean nothing.
        if self.read != self.length && self.before.blocks() > 0 {
            return Err(SourceError::changed().into());
        }
        let version = Some(FileIdentity::of(&self.before).to_string());
        Ok(Done { output: Hashed::new(self.read, digests), version })
    }
}
