//! The threads that drive the engine's network connections and timers.
//!
//! The futures of `shared` are not `Send`, since they also run in a browser. So each one stays on
//! the thread that blocks on it, and this runtime only moves bytes for them.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};

static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build());

pub fn start() -> Result<&'static Runtime> {
    RUNTIME.as_ref().map_err(|error| Error::Internal(format!("threads cannot be started: {error}")))
}

/// Runs `future` on this thread. The caller may itself be in a multi-threaded Tokio runtime.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let runtime = start().expect("Engine::new has started the runtime");
    tokio::task::block_in_place(|| runtime.block_on(future))
}
