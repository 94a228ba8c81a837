//! Units that are neighbours in a file go to one worker together, so that they share an open file, or a few large
//! requests.

use indexmap::IndexSet;

use super::Unit;
use crate::source::{Prefetched, Source};

/// A batch is read ahead whole, so this bounds the memory of each worker. Longer ranges are read tile by tile.
const BATCH_BYTES: u64 = 16 << 20;
const BATCH_UNITS: usize = 512;

/// A small remote unit counts as this many bytes, for the wait of its request.
const REQUEST_BYTES: u64 = 128 << 10;
const REQUESTS_AT_ONCE: usize = 8;

/// Units, each with its position among all.
pub type Batch<U> = Vec<(usize, U)>;

/// `source`, with the remote ranges that the `units` of a batch will read fetched already.
pub async fn read_ahead<'a, U: Unit>(source: &'a dyn Source, units: impl Iterator<Item = &'a U>) -> Prefetched<'a> {
    let mut reads: Vec<_> = units.flat_map(Unit::reads).collect();
    reads.retain(|(at, range)| !at.is_local() && range.end - range.start <= BATCH_BYTES);
    Prefetched::new(source, reads, REQUESTS_AT_ONCE).await
}

/// The largest come last, and so start first.
pub fn batches<U: Unit>(units: Vec<(usize, U)>, workers: usize, is_remote: bool) -> Vec<Batch<U>> {
    let cost = |unit: &U| if is_remote { unit.bytes().max(REQUEST_BYTES) } else { unit.bytes() };
    // With little work, smaller batches give every worker some.
    let total = units.iter().map(|(_, unit)| cost(unit)).fold(0, u64::saturating_add);
    let most_bytes = (total / (2 * workers as u64)).min(BATCH_BYTES);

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
