//! Numbered pieces of work that run on threads of their own and report back as they end.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use shardlens_shared::source::SourceError;
use tokio::sync::mpsc;

/// A result, and the version of the files that it was computed from, if they have one.
pub struct Done<T> {
    pub output: T,
    pub version: Option<String>,
}

pub type Outcome<T> = Result<Done<T>, SourceError>;

/// The workers' end.
pub struct Outbox<T> {
    results: mpsc::UnboundedSender<(usize, Outcome<T>)>,
    bytes: Arc<AtomicU64>,
}

/// The waiting end. Dropping it cancels what is left.
pub struct Working<T> {
    results: mpsc::UnboundedReceiver<(usize, Outcome<T>)>,
    bytes: Arc<AtomicU64>,
}

pub fn channel<T>() -> (Arc<Outbox<T>>, Working<T>) {
    let ((sender, results), bytes) = (mpsc::unbounded_channel(), Arc::<AtomicU64>::default());
    (Arc::new(Outbox { results: sender, bytes: bytes.clone() }), Working { results, bytes })
}

impl<T: Send + 'static> Outbox<T> {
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
            let (queue, outbox, work) = (queue.clone(), self.clone(), work.clone());
            let runtime = tokio::runtime::Handle::current();
            detach(move || {
                let next = || queue.lock().expect("no holder panics").pop().filter(|_| !outbox.is_abandoned());
                let all = async {
                    while let Some((number, item)) = next() {
                        outbox.deliver(number, work(item, &outbox).await);
                    }
                };
                runtime.block_on(async {
                    tokio::select! {
                        () = all => {}
                        () = outbox.results.closed() => {}
                    }
                });
            });
        }
    }
}

impl<T> Working<T> {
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
