//! Does units that read ranges of files. Neighbours in a file go to one thread together, so that
//! they share an open file, or a few large requests.

use std::sync::Arc;

use shardlens_shared::source::Source;
use shardlens_shared::work::{Advance, Batch, Unit, batches, read_ahead};

use crate::error::Result;
use crate::source::{NativeSource, WorkerSource};
use crate::work::{self, Done, ResultReceiver, ResultSender};

/// Remote work mostly waits, so each core gets several threads, and each of those several requests.
const THREADS_FOR_EACH_CORE: usize = 4;
const MOST_WAITING_THREADS: usize = 16;

/// Starts `units`, whose results come back under their positions.
pub fn start_reading<U: Unit>(
    source: &Arc<NativeSource>,
    units: Vec<U>,
    cores: usize,
    work: impl AsyncFn(&U, &dyn Source, Advance) -> Result<U::Output> + Clone + Send + 'static,
) -> ResultReceiver<U::Output> {
    let (sender, receiver) = work::channel();
    read_in_batches(&sender, source, units.into_iter().enumerate().collect(), cores, work);
    receiver
}

/// Starts `units`, and delivers the result of each under its number.
pub fn read_in_batches<U: Unit>(
    sender: &Arc<ResultSender<U::Output>>,
    source: &Arc<NativeSource>,
    units: Vec<(usize, U)>,
    cores: usize,
    work: impl AsyncFn(&U, &dyn Source, Advance) -> Result<U::Output> + Clone + Send + 'static,
) {
    let is_remote = units.iter().flat_map(|(_, unit)| unit.files()).any(|at| !at.is_local());
    let threads = if is_remote { (cores * THREADS_FOR_EACH_CORE).min(MOST_WAITING_THREADS).max(cores) } else { cores };
    let source = source.clone();
    sender.work_through(batches(units, threads, is_remote), threads, async move |batch: Batch<U>, sender| {
        let files = WorkerSource::new(&source);
        let fetched = read_ahead(&files, batch.iter().filter(|_| is_remote).map(|(_, unit)| unit)).await;
        let on_progress = |bytes| {
            sender.count_bytes(bytes);
            !sender.is_abandoned()
        };
        for (number, unit) in batch.iter().take_while(|_| !sender.is_abandoned()) {
            let outcome = work(unit, &fetched, &on_progress).await;
            let outcome =
                outcome.and_then(|output| Ok(Done { output, version: files.confirmed_version(&unit.files())? }));
            sender.deliver(*number, outcome);
        }
    });
}
