//! A file that the user asked for. It appears whole or not at all.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shardlens_engine::system::io_error;
use tempfile::NamedTempFile;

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
    pub fn new(path: &Path) -> Result<Self> {
        let real = path.canonicalize().unwrap_or(path.to_owned());
        let sink = if real.metadata().is_ok_and(|existing| !existing.is_file()) {
            File::create(&real).map(Sink::Direct)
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
