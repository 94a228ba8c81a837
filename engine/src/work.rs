//! Numbered pieces of work that run on threads of their own and report back as they end.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tokio::sync::mpsc;

use crate::error::Result;
use crate::{runtime, system};

/// A result, and the version of the files that it was computed from, if they have one.
pub struct Done<T> {
    pub output: T,
    pub version: Option<String>,
}

pub type Outcome<T> = Result<Done<T>>;

/// The workers' end of a [`channel`].
pub struct ResultSender<T> {
    results: mpsc::UnboundedSender<(usize, Outcome<T>)>,
    bytes_read: Arc<AtomicU64>,
}

/// The waiting end of a [`channel`]. Dropping it cancels the work that is left.
pub struct ResultReceiver<T> {
    results: mpsc::UnboundedReceiver<(usize, Outcome<T>)>,
    bytes_read: Arc<AtomicU64>,
}

/// Carries the outcome of each piece, and a count of the bytes read for all of them.
pub fn channel<T>() -> (Arc<ResultSender<T>>, ResultReceiver<T>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let bytes_read = Arc::<AtomicU64>::default();
    let sender = ResultSender { results: sender, bytes_read: bytes_read.clone() };
    (Arc::new(sender), ResultReceiver { results: receiver, bytes_read })
}

impl<T: Send + 'static> ResultSender<T> {
    pub fn deliver(&self, number: usize, outcome: Outcome<T>) {
        _ = self.results.send((number, outcome));
    }

    pub fn count_bytes(&self, bytes: u64) {
        self.bytes_read.fetch_add(bytes, Relaxed);
    }

    /// Whether nobody waits for the results any more.
    pub fn is_abandoned(&self) -> bool {
        self.results.is_closed()
    }

    /// Works through `items`, from the last to the first, on up to `threads` threads. `work` delivers the results.
    pub fn work_through<I: Send + 'static>(
        self: &Arc<Self>,
        items: Vec<I>,
        threads: usize,
        work: impl AsyncFn(I, &Self) + Clone + Send + 'static,
    ) {
        let threads = threads.min(items.len());
        let queue = Arc::new(Mutex::new(items));
        for _ in 0..threads {
            let (queue, sender, work) = (queue.clone(), self.clone(), work.clone());
            start_worker(move || {
                let next_item = || queue.lock().expect("no holder panics").pop();
                let do_items = async {
                    while !sender.is_abandoned()
                        && let Some(item) = next_item()
                    {
                        work(item, &sender).await;
                    }
                };
                runtime::block_on(async {
                    tokio::select! {
                        () = do_items => {}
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
        self.bytes_read.load(Relaxed)
    }
}

/// If the thread cannot be started, the other workers take over its share.
pub fn start_worker(work: impl FnOnce() + Send + 'static) {
    if let Err(error) = system::detach(work) {
        tracing::warn!("{error}");
    }
}
