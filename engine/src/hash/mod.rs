//! Hashes many files at once: local ones in the lanes of each core, remote ones as they stream.

mod kernel;
mod local;
mod read_ahead;
mod schedule;
mod stream;

use std::path::PathBuf;
use std::sync::Arc;

use shardlens_shared::digest::{Algorithm, Hashed, hash_source};
use shardlens_shared::source::Location;

pub use kernel::Kernel;
pub use schedule::balance;

use crate::source::NativeSource;
use crate::work::{self, Done, Options, ResultReceiver};

/// Unlike a [`Location`], this holds any file name.
pub enum Target {
    Local(PathBuf),
    Remote(Location),
}

impl Target {
    /// Zero if unknown.
    pub fn size(&self) -> u64 {
        match self {
            Self::Local(path) => path.metadata().map_or(0, |file| file.len()),
            Self::Remote(_) => 0,
        }
    }
}

impl From<Location> for Target {
    fn from(at: Location) -> Self {
        match at {
            Location::Path(path) => Self::Local(path.into()),
            remote => Self::Remote(remote),
        }
    }
}

/// A file to hash. Its result comes back under `number`.
pub struct Job<At = Target> {
    pub number: usize,
    pub at: At,
    /// Serves for scheduling only.
    pub size: u64,
    pub algorithms: Vec<Algorithm>,
}

/// Starts hashing `jobs`.
pub fn start(machine: &Arc<NativeSource>, jobs: Vec<Job>, options: Options) -> ResultReceiver<Hashed> {
    let (sender, working) = work::channel();
    let (mut locals, mut remotes) = (Vec::new(), Vec::new());
    for Job { number, at, size, algorithms } in jobs {
        match at {
            Target::Local(at) => locals.push(Job { number, at, size, algorithms }),
            Target::Remote(at) => remotes.push((number, Job { number, at, size, algorithms })),
        }
    }
    local::start(machine.access().clone(), locals, options, sender.clone());
    remotes.sort_by_key(|(_, job)| job.size);
    let machine = machine.clone();
    sender.spread(remotes, options.threads(), async move |job, sender| {
        // Taken first, so that a file replaced meanwhile is never mistaken for the one that was read.
        let version = machine.version(&job.at).await.ok().flatten();
        let output = hash_source(&*machine, &job.at, &job.algorithms, |bytes| sender.advance(bytes)).await?;
        Ok(Done { output, version })
    });
    working
}
