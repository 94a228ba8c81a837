//! Rows of a cache that are all zero, as a job leaves them that dies after it has made room for its output.

use std::ops::Range;

use super::{Shard, length, span};
use crate::human;
use crate::model::Numbering;
use crate::verdict::{Code, Finding, Severity};

/// Fewer rows in a run may be samples that were empty, or could not be decoded.
const SHORTEST_RUN: u64 = 4;

/// Sparse data has zero rows by nature. A run counts if chance would give one so long less often than this.
const MOST_CHANCE: f64 = 1e-3;

/// The last shard may be filled up to the size of the others, by up to this share of it.
const MOST_PADDING: f64 = 0.1;

pub(super) fn faults(shards: &[Shard], gravest: Severity, numbering: Numbering) -> Vec<(usize, Finding)> {
    let filled: Vec<(&Shard, Vec<Range<u64>>)> =
        shards.iter().filter(|shard| !shard.is_zero()).map(|shard| (shard, zero_runs(shard))).collect();
    let all_rows: u64 = filled.iter().map(|(shard, _)| shard.rows()).sum();
    // Counting runs, and not their rows, keeps a long one from passing for the nature of the data.
    let all_runs: usize = filled.iter().map(|(_, runs)| runs.len()).sum();
    let other_rows = all_rows - filled.iter().flat_map(|(_, runs)| runs).map(length).sum::<u64>();
    let chance_of_zero = (all_runs.saturating_sub(1) as f64 / other_rows.max(1) as f64).min(0.99);
    let is_no_accident = |run: &&Range<u64>| {
        length(run) >= SHORTEST_RUN && all_rows as f64 * chance_of_zero.powf(length(run) as f64) < MOST_CHANCE
    };

    // A file for each sample has a row for each token, and most are padded.
    let with_tail =
        filled.iter().filter(|(shard, runs)| runs.last().is_some_and(|run| run.end == shard.rows())).count();
    let are_padded = numbering < Numbering::Shards && with_tail > 1 && with_tail * 2 > filled.len();

    let mut findings = Vec::new();
    for (shard, runs) in filled.iter().filter(|(_, runs)| !runs.is_empty()) {
        let long: Vec<&Range<u64>> = runs.iter().filter(is_no_accident).collect();
        let is_last = shards.last().is_some_and(|last| last.tensor.id == shard.tensor.id);
        let is_padding = |run: &Range<u64>| {
            is_last && run.end == shard.rows() && (length(run) as f64) < MOST_PADDING * shard.rows() as f64
        };
        let (severity, advice) = match long[..] {
            [] => (Severity::Note, "those may be empty samples"),
            [run] if are_padded && run.end == shard.rows() => continue,
            [run] if is_padding(run) => (Severity::Warning, "unless that is padding, they were never written"),
            _ => (gravest, "they were never written, so write it again"),
        };
        let told: Vec<String> =
            if long.is_empty() { runs.iter().map(span).collect() } else { long.into_iter().map(span).collect() };
        let (zero, rows) = (human::number(runs.iter().map(length).sum::<u64>()), human::count(shard.rows(), "row"));
        let message = format!("of its {rows}, zeros fill {zero}: {}; {advice}", human::short_list(&told));
        findings.push((shard.tensor.id.index, Finding::new(Code::AllZero, severity, message)));
    }
    findings
}

/// A run that crosses from one unit of work into the next comes in two parts.
fn zero_runs(shard: &Shard) -> Vec<Range<u64>> {
    let mut runs: Vec<Range<u64>> = Vec::new();
    for part in shard.runs.iter().filter(|run| run.hash == 0) {
        match runs.last_mut() {
            Some(run) if run.end == part.samples.start => run.end = part.samples.end,
            _ => runs.push(part.samples.clone()),
        }
    }
    runs
}
