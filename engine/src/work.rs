//! Numbered pieces of work that run on threads of their own and report back as they end.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::mpsc;

use crate::error::Result;
use crate::{runtime, system};

/// A result, and the version of the files that it was computed from, if they have one.
pub struct Done<T> {
    pub output: T,
    pub version: Option<String>,
}

/// Results that may wait for their receiver before workers pause.
const MOST_WAITING: u64 = 4096;

pub type Outcome<T> = Result<Done<T>>;

#[derive(Default)]
struct Counts {
    bytes_read: AtomicU64,
    /// Results that were delivered and not yet taken.
    waiting: AtomicU64,
}

/// The workers' end of a [`channel`].
pub struct ResultSender<T> {
    results: mpsc::UnboundedSender<(usize, Outcome<T>)>,
    counts: Arc<Counts>,
}

/// The waiting end of a [`channel`]. Dropping it cancels the work that is left.
pub struct ResultReceiver<T> {
    results: mpsc::UnboundedReceiver<(usize, Outcome<T>)>,
    counts: Arc<Counts>,
}

/// Carries the outcome of each piece, and a count of the bytes read for all of them.
pub fn channel<T>() -> (Arc<ResultSender<T>>, ResultReceiver<T>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let counts = Arc::<Counts>::default();
    let sender = ResultSender { results: sender, counts: counts.clone() };
    (Arc::new(sender), ResultReceiver { results: receiver, counts })
}

impl<T: Send + 'static> ResultSender<T> {
    pub fn deliver(&self, number: usize, outcome: Outcome<T>) {
        self.counts.waiting.fetch_add(1, Relaxed);
        _ = self.results.send((number, outcome));
    }

    pub fn count_bytes(&self, bytes: u64) {
        self.counts.bytes_read.fetch_add(bytes, Relaxed);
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
                        // Small pieces end faster than they are recorded, and would pile up.
                        while sender.counts.waiting.load(Relaxed) > MOST_WAITING {
                            tokio::time::sleep(Duration::from_millis(1)).await;
                        }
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
        let next = self.results.recv().await?;
        self.counts.waiting.fetch_sub(1, Relaxed);
        Some(next)
    }

    pub fn bytes_read(&self) -> u64 {
        self.counts.bytes_read.load(Relaxed)
    }
}

/// If the thread cannot be started, the other workers take over its share.
pub fn start_worker(work: impl FnOnce() + Send + 'static) {
    if let Err(error) = system::detach(work) {
        tracing::warn!("{error}");
    }
}
