//! Rows of a cache that repeat earlier ones, as when ranks share their data or a resumed job starts again.

use std::collections::hash_map::Entry;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::{Shard, length, span};
use crate::check::scan::roles;
use crate::human;
use crate::verdict::{Code, Finding, Severity};

/// Datasets have duplicates here and there, but not so many in a row.
const SHORTEST_RUN: u64 = 4;

/// A shard is repeated if this share of its rows is.
const REPEATED_SHARE: f64 = 0.5;

/// Rows repeat by nature, as positions or classes do, unless some shard has this share of distinct ones.
const DISTINCT_SHARE: f64 = 0.4;

/// Rows with the values of earlier ones.
struct Repeat {
    rows: Range<u64>,
    /// The position of the earlier rows' shard, and those rows. They are one row if it is repeated again and again.
    shard: usize,
    originals: Range<u64>,
}

impl Repeat {
    /// Takes in the `next` repeat if it goes on where this ends. The hashes of rows between them may have been dropped.
    fn extend(&mut self, next: &Self, longest_gap: u64) -> bool {
        let gap = next.rows.start - self.rows.end;
        let is_in_step =
            self.originals.end + gap == next.originals.start && length(&self.rows) == length(&self.originals);
        let is_stuck = gap == 0 && self.originals == next.originals;
        let goes_on = self.shard == next.shard && gap <= longest_gap && (is_in_step || is_stuck);
        if goes_on {
            (self.rows.end, self.originals.end) = (next.rows.end, next.originals.end);
        }
        goes_on
    }
}

/// One hash in two to the power of `thinning` was kept.
pub(super) fn faults(shards: &[Shard], gravest: Severity, thinning: u32) -> Vec<(usize, Finding)> {
    // Sparse rows, such as one-hot labels, are equal by chance.
    let is_dense = |shard: &Shard| shard.stats.zeros < shard.stats.count() / 10 * 9;
    let dense = || shards.iter().filter(|shard| is_dense(shard));
    let runs = || shards.iter().flat_map(|shard| &shard.runs);
    let gravest = if dense().any(|shard| has_distinct_rows(shard, thinning)) {
        gravest
    } else if dense().all(|shard| roles::is_integer(&shard.tensor)) {
        return Vec::new();
    } else if runs().all(|run| Some(run.hash) == runs().next().map(|first| first.hash)) {
        gravest
    } else {
        // A few distinct rows may be those of classes, or of a job that went round in a loop.
        Severity::Warning
    };
    let mut first_with_hash = HashMap::default();
    let mut findings = Vec::new();
    for (position, shard) in shards.iter().enumerate() {
        let (repeats, share) = find_repeats(shard, position, &mut first_with_hash, thinning);
        findings
            .extend(describe(shard, repeats, share, shards, gravest, thinning).map(|it| (shard.tensor.id.index, it)));
    }
    findings
}

fn has_distinct_rows(shard: &Shard, thinning: u32) -> bool {
    let distinct: HashSet<u64> = shard.runs.iter().map(|run| run.hash).collect();
    ((distinct.len() as u64) << thinning) as f64 >= DISTINCT_SHARE * shard.rows() as f64
}

/// The repeats in `shard`, and the share of its rows that they are.
fn find_repeats(
    shard: &Shard,
    position: usize,
    first_with_hash: &mut HashMap<u64, (usize, u64)>,
    thinning: u32,
) -> (Vec<Repeat>, f64) {
    let longest_gap = ((1 << thinning) - 1) * 32;
    let (mut repeats, mut repeated): (Vec<Repeat>, u64) = (Vec::new(), 0);
    for run in shard.runs.iter().filter(|run| run.hash != 0) {
        let Range { start, end } = run.samples;
        let (rows, (earlier_shard, original)) = match first_with_hash.entry(run.hash) {
            Entry::Occupied(first) => (start..end, *first.get()),
            Entry::Vacant(first) => (start + 1..end, *first.insert((position, start))),
        };
        if rows.is_empty() {
            continue;
        }
        // A run is always kept, while a single row stands for those whose hashes were dropped.
        repeated += if end - start == 1 { 1 << thinning } else { length(&rows) };
        let repeat = Repeat { rows, shard: earlier_shard, originals: original..original + 1 };
        if !repeats.last_mut().is_some_and(|last| last.extend(&repeat, longest_gap)) {
            repeats.push(repeat);
        }
    }
    (repeats, (repeated as f64 / shard.rows().max(1) as f64).min(1.0))
}

fn describe(
    shard: &Shard,
    mut repeats: Vec<Repeat>,
    share: f64,
    shards: &[Shard],
    gravest: Severity,
    thinning: u32,
) -> Option<Finding> {
    repeats.sort_by_key(|repeat| std::cmp::Reverse(length(&repeat.rows)));
    let longest = length(&repeats.first()?.rows);
    let (severity, advice) = if share >= REPEATED_SHARE && shard.rows() > 1 {
        (gravest, "its job was given the data of another, or started again, so write it again")
    } else if longest >= SHORTEST_RUN {
        (Severity::Warning, "unless a sampler padded its last batch so, a job started again or was stuck")
    } else {
        (Severity::Note, "the dataset may have duplicates")
    };
    let tell = |repeat: &Repeat| {
        let earlier = shards[repeat.shard].tensor;
        let place = if earlier.id == shard.tensor.id { String::new() } else { format!(" of {}", earlier.file) };
        format!("{} as {}{place}", span(&repeat.rows), span(&repeat.originals))
    };
    let told: Vec<String> = repeats.iter().map(tell).collect();
    let (about, count) = (if thinning > 0 { "about " } else { "" }, (share * shard.rows() as f64).round() as u64);
    let (rows, count) = (human::count(shard.rows(), "row"), human::number(count));
    let message = format!("of its {rows}, {about}{count} repeat earlier ones: {}; {advice}", human::short_list(&told));
    Some(Finding::new(Code::DuplicateTensor, severity, message))
}
