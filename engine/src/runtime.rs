//! The threads that drive the engine's network connections and timers.
//!
//! The futures of `shared` are not `Send`, since they also run in a browser. So each one stays on
//! the thread that blocks on it, and this runtime only moves bytes for them.

use std::sync::OnceLock;

use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};

/// The runtime of one process. A forked child, such as a data loader's, has none of its parent's threads, and so
/// adds a runtime of its own. A list needs no lock, which a fork could leave locked.
struct Started {
    process: u32,
    runtime: std::io::Result<Runtime>,
    in_child: OnceLock<Box<Started>>,
}

impl Started {
    fn here() -> Box<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build();
        Box::new(Self { process: std::process::id(), runtime, in_child: OnceLock::new() })
    }
}

pub fn start() -> Result<&'static Runtime> {
    static FIRST: OnceLock<Box<Started>> = OnceLock::new();
    let mut started = FIRST.get_or_init(Started::here);
    while started.process != std::process::id() {
        started = started.in_child.get_or_init(Started::here);
    }
    started.runtime.as_ref().map_err(|error| Error::Internal(format!("threads cannot be started: {error}")))
}

/// Runs `future` on this thread. The caller may itself be in a multi-threaded Tokio runtime.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let runtime = start().expect("Engine::new has started the runtime");
    tokio::task::block_in_place(|| runtime.block_on(future))
}
