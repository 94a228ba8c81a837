//! Zeros where training leaves none: whole matrices, runs of rows, experts, and an adapter's second factors.

use std::ops::Range;

use super::{Measured, Sample, roles};
use crate::human;
use crate::name::Kind;
use crate::quant::Weight;
use crate::values::Stats;
use crate::verdict::{Code, Finding, Severity};

/// A run of zero rows is reported from this share of its matrix, which is that of one rank among 16.
const SHORTEST_RUN: f64 = 1.0 / 16.0;

/// Padding to a kernel's tile size, or to a round vocabulary, ends a matrix with up to this share of zero rows.
const MOST_PADDING: f64 = 0.1;
const MOST_VOCABULARY_PADDING: f64 = 0.45;

/// Fewer rows than this may be single neurons that died in training.
const FEWEST_ROWS: u64 = 4;

fn is_zero(stats: &Stats) -> bool {
    stats.count() > 1 && stats.zeros == stats.count()
}

/// The finding about one weight, which does not name it yet.
pub(super) fn fault(weight: &Weight, measured: &Measured) -> Option<Finding> {
    if is_zero(&measured.values) && weight.role.kind != Kind::OptimizerState {
        return all_zero(weight, measured);
    }
    if !roles::is_learned_matrix(weight) {
        return None;
    }
    dead_experts(measured).or_else(|| zero_rows(weight, measured))
}

fn all_zero(weight: &Weight, measured: &Measured) -> Option<Finding> {
    let cause = if measured.bad_scales().zeros > 0 { ", as its scales are" } else { "" };
    if roles::is_learned_matrix(weight) {
        let message = format!(
            "all its {} are zero{cause}, which training never leaves; it was not loaded or not gathered before the \
             save, so save it again",
            human::count(measured.values.count(), "value")
        );
        return Some(Finding::error(Code::AllZero, message));
    }
    Some(match roles::is_data(weight) && weight.shape.len() > 1 {
        true => {
            Finding::new(Code::AllZero, Severity::Warning, "all its values are zero; it may never have been written")
        }
        false => Finding::note(Code::AllZero, "all its values are zero, as those of a bias or an unused buffer may be"),
    })
}

fn dead_experts(measured: &Measured) -> Option<Finding> {
    let experts = measured.matrices.iter().enumerate();
    let dead: Vec<String> = experts.filter(|(_, expert)| is_zero(&expert.stats)).map(|(n, _)| n.to_string()).collect();
    let message = format!(
        "{} of its {} are all zero ({}); the ranks that held them were not gathered, so save it again",
        dead.len(),
        human::count(measured.matrices.len(), "expert"),
        human::short_list(&dead),
    );
    (!dead.is_empty()).then(|| Finding::error(Code::AllZero, message))
}

fn zero_rows(weight: &Weight, measured: &Measured) -> Option<Finding> {
    let most_padding = if weight.role.module.is_table() { MOST_VOCABULARY_PADDING } else { MOST_PADDING };
    let (expert, run, height) = measured.matrices.iter().enumerate().find_map(|(expert, matrix)| {
        let rows = matrix.bands.rows();
        let is_suspect = |run: &Range<u64>| {
            let share = (run.end - run.start) as f64 / (rows.end - rows.start) as f64;
            let is_padding = run.end == rows.end && share < most_padding;
            share >= SHORTEST_RUN && run.end - run.start >= FEWEST_ROWS && !is_padding
        };
        let run = matrix.bands.zero_runs().into_iter().filter(is_suspect).max_by_key(|run| run.end - run.start)?;
        Some((expert, run.start - rows.start..run.end - rows.start, rows.end - rows.start))
    })?;
    let place = if measured.matrices.len() > 1 { format!("in expert {expert}, ") } else { String::new() };
    let message = format!(
        "{place}rows {} to {} of {} are all zero; unless it was pruned, the rank that held them was not gathered, so \
         save it again",
        human::number(run.start),
        human::number(run.end - 1),
        human::number(height),
    );
    Some(Finding::warning(Code::AllZero, message))
}

/// LoRA starts each B as zeros. One may stay so where training never reached it, but not all.
pub(super) fn untrained_adapter(model: &[Sample]) -> Option<(usize, Finding)> {
    let factors: Vec<&Sample> = model.iter().filter(|sample| sample.tensor.role.kind == Kind::LoraB).collect();
    let first = factors.first()?;
    let message = format!(
        "this and all other B factors, {} in all, are zero, so the adapter changes nothing; it was saved before \
         training, or without gathering its weights, so save the trained one",
        human::number(factors.len() as u64)
    );
    let are_zero = factors.iter().all(|factor| factor.measured.values.zeros == factor.measured.values.count());
    are_zero.then(|| (first.tensor.id.index, Finding::error(Code::AllZero, message)))
}
