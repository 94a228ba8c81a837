//! Does units that read ranges of files. Neighbours in a file go to one thread together, so that
//! they share an open file, or a few large requests.

use std::sync::Arc;

use indexmap::IndexSet;
use shardlens_shared::source::{Prefetched, Source};
use shardlens_shared::work::{Advance, Unit};

use crate::error::Result;
use crate::source::{NativeSource, WorkerSource};
use crate::work::{self, Done, ResultReceiver, ResultSender};

/// A batch is read ahead whole, so this bounds the memory of each thread. Longer ranges are read tile by tile.
const BATCH_BYTES: u64 = 16 << 20;
const BATCH_UNITS: usize = 512;

/// Remote work mostly waits, so each core gets several threads, and each of those several requests.
const THREADS_FOR_EACH_CORE: usize = 4;
const MOST_WAITING_THREADS: usize = 16;
const REQUESTS_AT_ONCE: usize = 8;

/// A small remote unit counts as this many bytes, for the wait of its request.
const REQUEST_BYTES: u64 = 128 << 10;

type Batch<U> = Vec<(usize, U)>;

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
        let mut reads: Vec<_> = batch.iter().filter(|_| is_remote).flat_map(|(_, unit)| unit.reads()).collect();
        reads.retain(|(at, range)| !at.is_local() && range.end - range.start <= BATCH_BYTES);
        let fetched = Prefetched::new(&files, reads, REQUESTS_AT_ONCE).await;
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

/// The largest come last, and so start first.
fn batches<U: Unit>(units: Vec<(usize, U)>, threads: usize, is_remote: bool) -> Vec<Batch<U>> {
    let cost = |unit: &U| if is_remote { unit.bytes().max(REQUEST_BYTES) } else { unit.bytes() };
    // With little work, smaller batches give every thread some.
    let total = units.iter().map(|(_, unit)| cost(unit)).fold(0, u64::saturating_add);
    let most_bytes = (total / (2 * threads as u64)).min(BATCH_BYTES);

    // Units that read the same files form a group, in the order of their first reads.
    let mut groups = IndexSet::new();
    let mut order = Vec::with_capacity(units.len());
    for (position, (_, unit)) in units.iter().enumerate() {
        let (group, _) = groups.insert_full(unit.files());
        order.push((group, unit.reads().first().map_or(0, |(_, range)| range.start), position));
    }
    order.sort_unstable();

    let mut batches: Vec<(u64, Batch<U>)> = Vec::new();
    let mut last_group = None;
    for (group, _, position) in order {
        let (number, unit) = units[position].clone();
        let bytes = cost(&unit);
        let is_same_group = last_group.replace(group) == Some(group);
        match batches.last_mut().filter(|_| is_same_group) {
            Some((so_far, batch)) if so_far.saturating_add(bytes) <= most_bytes && batch.len() < BATCH_UNITS => {
                *so_far += bytes;
                batch.push((number, unit));
            }
            _ => batches.push((bytes, vec![(number, unit)])),
        }
    }
    // Batches of one size are taken from the front of their files, which suits a disk's read-ahead.
    batches.reverse();
    batches.sort_by_key(|(bytes, _)| bytes.checked_ilog2());
    batches.into_iter().map(|(_, batch)| batch).collect()
}
