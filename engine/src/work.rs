//! Numbered pieces of work that run on threads of their own and report back as they end.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use clap::builder::{EnumValueParser, TypedValueParser};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::env;
use crate::error::Result;
use crate::hash::Kernel;
use crate::values::DeviceChoice;

/// Login nodes are shared, so outside an allocation only this many threads work.
const POLITE_THREADS: usize = 8;

/// What to work with.
#[derive(Clone, Copy, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(skip)]
pub struct Options {
    /// Threads to work on [default: the cores granted; at most 8 outside a Slurm allocation]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Force one SHA-256 kernel [default: the fastest for the files at hand]
    #[arg(long, env = "SHARDLENS_KERNEL", hide_short_help = true)]
    #[arg(value_parser = EnumValueParser::<Kernel>::new().try_map(if_supported))]
    pub kernel: Option<Kernel>,
    #[arg(skip)]
    pub device: DeviceChoice,
}

fn if_supported(kernel: Kernel) -> Result<Kernel, &'static str> {
    if kernel.is_supported() { Ok(kernel) } else { Err("this processor lacks the instructions for it") }
}

impl Options {
    /// A compute node may lack a kernel that the login node has.
    pub fn on_this_processor(self) -> Self {
        Self { kernel: self.kernel.filter(|kernel| kernel.is_supported()), ..self }
    }

    pub fn threads(self) -> usize {
        let granted =
            ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"].iter().find_map(|name| env::text(name)?.parse().ok());
        self.jobs.map_or_else(|| usual_threads(cores(), granted), usize::from)
    }
}

/// `granted` is what a Slurm allocation gives.
fn usual_threads(cores: usize, granted: Option<usize>) -> usize {
    cores.min(granted.unwrap_or(POLITE_THREADS)).max(1)
}

/// The cores that the CPU affinity and the cgroup allow.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// A result, and the version of the files that it was computed from, if they have one.
pub struct Done<T> {
    pub output: T,
    pub version: Option<String>,
}

pub type Outcome<T> = Result<Done<T>>;

/// The workers' end.
pub struct ResultSender<T> {
    results: mpsc::UnboundedSender<(usize, Outcome<T>)>,
    bytes: Arc<AtomicU64>,
}

/// The waiting end. Dropping it cancels what is left.
pub struct ResultReceiver<T> {
    results: mpsc::UnboundedReceiver<(usize, Outcome<T>)>,
    bytes: Arc<AtomicU64>,
}

pub fn channel<T>() -> (Arc<ResultSender<T>>, ResultReceiver<T>) {
    let ((sender, results), bytes) = (mpsc::unbounded_channel(), Arc::<AtomicU64>::default());
    (Arc::new(ResultSender { results: sender, bytes: bytes.clone() }), ResultReceiver { results, bytes })
}

impl<T: Send + 'static> ResultSender<T> {
    pub fn deliver(&self, number: usize, outcome: Outcome<T>) {
        _ = self.results.send((number, outcome));
    }

    pub fn advance(&self, bytes: u64) {
        self.bytes.fetch_add(bytes, Relaxed);
    }

    pub fn is_abandoned(&self) -> bool {
        self.results.is_closed()
    }

    /// Works through `items`, from the last, on up to `threads` threads.
    pub fn spread<I: Send + 'static>(
        self: &Arc<Self>,
        items: Vec<(usize, I)>,
        threads: usize,
        work: impl AsyncFn(I, &Self) -> Outcome<T> + Clone + Send + 'static,
    ) {
        let threads = threads.min(items.len());
        let queue = Arc::new(Mutex::new(items));
        for _ in 0..threads {
            let (queue, sender, work) = (queue.clone(), self.clone(), work.clone());
            let runtime = tokio::runtime::Handle::current();
            detach(move || {
                let next = || queue.lock().expect("no holder panics").pop().filter(|_| !sender.is_abandoned());
                let all = async {
                    while let Some((number, item)) = next() {
                        sender.deliver(number, work(item, &sender).await);
                    }
                };
                runtime.block_on(async {
                    tokio::select! {
                        () = all => {}
                        () = sender.results.closed() => {}
                    }
                });
            });
        }
    }
}

impl<T> ResultReceiver<T> {
    /// The next piece to end, or `None` after the last.
    pub async fn next(&mut self) -> Option<(usize, Outcome<T>)> {
        self.results.recv().await
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes.load(Relaxed)
    }
}

/// Nobody joins these threads, so that a read that hangs cannot hold up a cancel.
pub fn detach(work: impl FnOnce() + Send + 'static) {
    if let Err(error) = std::thread::Builder::new().name("work".to_owned()).spawn(work) {
        crate::say(format!("a thread cannot be started: {error}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_node_is_spared_and_an_allocation_is_used() {
        assert_eq!([None, Some(32), Some(500)].map(|granted| usual_threads(128, granted)), [8, 32, 128]);
    }
}
