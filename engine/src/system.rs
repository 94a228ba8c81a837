//! Small services of the operating system. The `shardlens` binary shares them.

use std::fs::DirBuilder;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use shardlens_shared::source::{Fault, Location, SourceError};

use crate::error::{Error, Result};

/// The value of an environment variable. An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The name of this machine.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The cores that the CPU affinity and the cgroup allow.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub(crate) const CACHE_LINE: usize = 64;

/// The bytes to leave free at the start of `buffer`, so that what is read from `offset` of a file has the same
/// place in a cache line as it has in the page cache. AMD's Zen 3 copies five times as slowly to a place in a page
/// that is just a few bytes further on, which is where an allocator likes to start a buffer.
pub(crate) fn lead_for_read(buffer: &[u8], offset: u64) -> usize {
    (offset as usize).wrapping_sub(buffer.as_ptr().addr()) % CACHE_LINE
}

/// RFC 3339, in UTC.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

/// Unguessable hex digits, two for each of `N` bytes.
pub fn random_hex<const N: usize>() -> String {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has randomness");
    hex::encode(bytes)
}

/// Starts a thread that nobody joins, so that a read that hangs in it cannot hold up a cancel.
pub fn detach(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = std::thread::Builder::new().name("work".to_owned()).spawn(work);
    thread.map(drop).map_err(|error| Error::Internal(format!("a thread cannot be started: {error}")))
}

/// The system's own words for `error`, without its number.
pub fn io_error(error: io::Error) -> SourceError {
    let fault = match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Fault::Missing,
        _ => Fault::Other,
    };
    let message = error.to_string();
    SourceError::new(fault, message.split(" (os error").next().unwrap_or(&message))
}

/// Makes a path mean the same from any working folder.
pub fn make_absolute(at: &mut Location) {
    if let Location::Path(path) = at
        && let Ok(absolute) = std::path::absolute(&path)
    {
        *path = absolute.components().as_path().to_string_lossy().into_owned();
    }
}

/// Puts a whole file in place that only the user can read, or leaves what was there.
pub fn write_private_file(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.map_err(|cause| Error::state(folder, "created", cause))?;
    let write = || {
        let mut draft = BufWriter::new(tempfile::NamedTempFile::new_in(folder)?);
        fill(&mut draft)?;
        draft.into_inner()?.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|cause| Error::state(path, "written", cause))
}

/// Makes `file` as long as it will be, which spares the file system that work at each write. Not all can.
pub fn reserve(file: &std::fs::File, bytes: u64) {
    _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes);
}
