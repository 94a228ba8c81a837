//! The files that the user asks for. Each appears whole or not at all, and only where the [`Guard`] allows.

mod earlier;
mod guard;
mod inputs;

use std::fs::{File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shardlens_engine::system::{io_error, reserve};
use tempfile::NamedTempFile;

pub use self::guard::{Guard, OutputFile, write_set};

/// What a regular file is, whichever name or link leads to it.
#[derive(Clone, Copy, PartialEq)]
struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    fn at(path: impl AsRef<Path>) -> Option<Self> {
        let file = path.as_ref().metadata().ok().filter(Metadata::is_file)?;
        Some(Self { device: file.dev(), inode: file.ino() })
    }

    /// Of the file that standard output is redirected to.
    fn stdout() -> Option<Self> {
        Self::at("/dev/stdout")
    }
}

/// Where a write to `path` lands, whether or not a file is there yet.
fn real_path(path: &Path) -> PathBuf {
    soft_canonicalize::soft_canonicalize(path).unwrap_or(path.to_owned())
}

enum Sink {
    /// Made at the first write, so that a command that is stopped earlier leaves nothing behind.
    Draft(Option<NamedTempFile>),
    /// A pipe or device, which must not be replaced.
    Direct(File),
}

pub struct Destination {
    path: PathBuf,
    sink: Sink,
}

impl Destination {
    /// Fails now if `path` cannot be written.
    fn new(path: &Path) -> Result<Self> {
        let real = real_path(path);
        let sink = if FileId::at(path).is_some_and(|file| Some(file) == FileId::stdout()) {
            // Replacing the file would lose what the shell and this command have put there.
            io::stdout().as_fd().try_clone_to_owned().map(File::from).map(Sink::Direct)
        } else if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            File::create(path).map(Sink::Direct)
        } else {
            draft_for(&real).map(|_| Sink::Draft(None))
        };
        Ok(Self { sink: sink.map_err(io_error).with_context(|| cannot_write(path))?, path: real })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let written = match &mut self.sink {
            Sink::Direct(file) => file.write_all(bytes),
            Sink::Draft(Some(draft)) => draft.as_file_mut().write_all(bytes),
            Sink::Draft(none) => {
                draft_for(&self.path).and_then(|draft| none.insert(draft).as_file_mut().write_all(bytes))
            }
        };
        written.map_err(io_error).with_context(|| cannot_write(&self.path))
    }

    /// Appends the first `bytes`, after which exactly `more` must follow.
    pub fn begin(&mut self, bytes: &[u8], more: u64) -> Result<()> {
        self.append(bytes)?;
        if let Sink::Draft(Some(draft)) = &self.sink {
            reserve(draft.as_file(), more.saturating_add(bytes.len() as u64));
        }
        Ok(())
    }

    /// Appends the last `bytes`, and puts the file in place.
    pub fn write(mut self, bytes: &[u8]) -> Result<()> {
        self.append(bytes)?;
        if let Sink::Draft(Some(draft)) = self.sink {
            draft
                .persist(&self.path)
                .map_err(|failure| io_error(failure.error))
                .with_context(|| cannot_write(&self.path))?;
        }
        Ok(())
    }
}

fn draft_for(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)
}

fn cannot_write(path: &Path) -> String {
    format!("{} cannot be written", path.display())
}
