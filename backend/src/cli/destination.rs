//! A file that the user asked for. It appears whole or not at all.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

enum Sink {
    Draft(NamedTempFile),
    /// A pipe or device, which must not be replaced.
    Direct(File),
}

pub struct Destination {
    path: PathBuf,
    sink: Sink,
}

impl Destination {
    pub fn new(path: &Path) -> Result<Self> {
        let real = path.canonicalize().unwrap_or(path.to_owned());
        let sink = if real.metadata().is_ok_and(|existing| !existing.is_file()) {
            File::create(&real).map(Sink::Direct)
        } else {
            let folder = real.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
            tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder).map(Sink::Draft)
        };
        let sink = sink.map_err(|error| crate::source::io_error(error.kind().into()));
        Ok(Self { sink: sink.with_context(|| cannot_write(path))?, path: real })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let file = match &mut self.sink {
            Sink::Draft(draft) => draft.as_file_mut(),
            Sink::Direct(file) => file,
        };
        file.write_all(bytes).with_context(|| cannot_write(&self.path))
    }

    /// Appends the last `bytes`, and puts the file in place.
    pub fn write(mut self, bytes: &[u8]) -> Result<()> {
        self.append(bytes)?;
        if let Sink::Draft(draft) = self.sink {
            draft.persist(&self.path).map_err(|failure| failure.error).with_context(|| cannot_write(&self.path))?;
        }
        Ok(())
    }
}

fn cannot_write(path: &Path) -> String {
    format!("{} cannot be written", path.display())
}
