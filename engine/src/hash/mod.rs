//! Hashes many files at once: local ones in the lanes of each core, remote ones as they stream.

mod file;
mod kernel;
mod local;
pub mod pass;
mod read_ahead;
mod schedule;
mod stream;

use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use shardlens_shared::digest::Algorithm;
use shardlens_shared::source::{Hashed, Location, SourceError, hash_source};

pub use file::LocalFile;
pub use kernel::Kernel;
pub use local::start as start_local;
pub use schedule::balance;

use crate::error::Result;
use crate::runtime;
use crate::source::{AT_ONCE, FileIdentity, NativeSource, open_regular};
use crate::work::{self, Done, ResultReceiver};

/// A file to hash, by default with SHA-256.
pub struct HashInput {
    place: Place,
    /// Serves for scheduling and progress only.
    size: u64,
    algorithms: Vec<Algorithm>,
}

#[derive(Clone)]
enum Place {
    Local(PathBuf),
    Remote(Location),
}

impl Place {
    async fn version(&self, source: &NativeSource) -> Result<Option<String>, SourceError> {
        match self {
            Self::Local(path) => {
                let (_, metadata) = open_regular(source.access(), path)?;
                Ok(Some(FileIdentity::of(&metadata).to_string()))
            }
            Self::Remote(at) => source.version(at).await,
        }
    }

    /// Names the file in `error`.
    fn blame(&self, error: SourceError) -> SourceError {
        match self {
            Self::Local(path) => error.about(path.display()),
            Self::Remote(at) => error.about(at),
        }
    }
}

impl HashInput {
    /// A local file of about this size. Unlike a [`Location`], a path need not be UTF-8.
    pub fn local(path: PathBuf, size: u64) -> Self {
        Self { place: Place::Local(path), size, algorithms: vec![Algorithm::Sha256] }
    }

    /// A file anywhere, with its size if that is known.
    pub fn at(at: Location, size: Option<u64>) -> Self {
        match at {
            Location::Path(path) => {
                let size = size.or_else(|| Some(std::fs::metadata(&path).ok()?.len()));
                Self::local(path.into(), size.unwrap_or(0))
            }
            remote => {
                Self { place: Place::Remote(remote), size: size.unwrap_or(0), algorithms: vec![Algorithm::Sha256] }
            }
        }
    }

    pub(crate) fn with_algorithms(self, algorithms: Vec<Algorithm>) -> Self {
        Self { algorithms, ..self }
    }
}

/// Files that are being hashed. Dropping it stops the work.
pub struct Hashing {
    results: ResultReceiver<Hashed>,
    bytes: u64,
    source: Arc<NativeSource>,
    /// Each file, with the version that its digests are of once it has them.
    files: Vec<(Place, Option<String>)>,
}

impl Hashing {
    pub(crate) fn start(
        source: &Arc<NativeSource>,
        files: Vec<HashInput>,
        threads: usize,
        kernel: Option<Kernel>,
    ) -> Self {
        let bytes = files.iter().map(|file| file.size).fold(0, u64::saturating_add);
        let places = files.iter().map(|file| (file.place.clone(), None)).collect();
        Self { results: start(source, files, threads, kernel), bytes, source: source.clone(), files: places }
    }

    /// Waits for the next file to end, and gives its position among the inputs with its digests.
    /// `None` after the last.
    pub async fn next(&mut self) -> Option<(usize, Result<Hashed>)> {
        let (position, outcome) = self.results.next().await?;
        let digests = outcome.map(|Done { output, version }| {
            self.files[position].1 = version;
            output
        });
        Some((position, digests))
    }

    /// Looks again at the files that have been hashed, and fails for the first that has changed since.
    pub fn ensure_unchanged(&self) -> Result<()> {
        let hashed = self.files.iter().filter(|(_, version)| version.is_some());
        let look_again = async |(place, hashed_version): &(Place, Option<String>)| {
            let version = place.version(&self.source).await.map_err(|error| place.blame(error))?;
            let has_changed = version != *hashed_version;
            if has_changed { Err(place.blame(SourceError::other("it changed after it was hashed"))) } else { Ok(()) }
        };
        let looks = futures::stream::iter(hashed).map(look_again).buffered(AT_ONCE);
        Ok(runtime::block_on(looks.try_collect())?)
    }

    /// The bytes read so far.
    pub fn bytes_read(&self) -> u64 {
        self.results.bytes_read()
    }

    /// The bytes of all the files, as far as they are known.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

/// Starts hashing `files`, whose results come back under their positions.
pub fn start(
    source: &Arc<NativeSource>,
    files: Vec<HashInput>,
    threads: usize,
    kernel: Option<Kernel>,
) -> ResultReceiver<Hashed> {
    let (sender, receiver) = work::channel();
    let (mut local_files, mut remote_files) = (Vec::new(), Vec::new());
    for (number, HashInput { place, size, algorithms }) in files.into_iter().enumerate() {
        match place {
            Place::Local(path) => local_files.push((number, LocalFile { path, part: None, size, algorithms })),
            Place::Remote(at) => remote_files.push((number, RemoteFile { at, size, algorithms })),
        }
    }
    local::start(source.clone(), local_files, threads, kernel, sender.clone());

    // The largest are at the end, and so start first.
    remote_files.sort_by_key(|(_, file)| file.size);
    let source = source.clone();
    sender.work_through(remote_files, threads, async move |(number, file): (usize, RemoteFile), sender| {
        // Taken first, so that a file replaced meanwhile is never mistaken for the one that was read.
        let version = source.version(&file.at).await.ok().flatten();
        let output = hash_source(&*source, &file.at, &file.algorithms, |bytes| sender.count_bytes(bytes)).await;
        sender.deliver(number, output.map(|output| Done { output, version }).map_err(Into::into));
    });
    receiver
}

struct RemoteFile {
    at: Location,
    size: u64,
    algorithms: Vec<Algorithm>,
}
