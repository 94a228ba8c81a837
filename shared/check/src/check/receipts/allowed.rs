//! `--only-changed` against a receipt. Digests show no NaN, so the weights that changed as they may are measured.

use std::ops::Range;

use foldhash::HashMap;

use crate::check::compare::{self, Row, Standing};
use crate::check::diff::allowance::{self, Allowance};
use crate::ids::Side;
use crate::model::{Checkpoint, TensorRef};
use crate::report::Change;
use crate::source::SourceError;
use crate::values::{Comparison, ScanUnit, Stats, unit_windows};
use crate::verdict::Finding;
use crate::work::Runner;

/// Gives their standing to the weights that may differ, and to those that may not even change their format.
/// `other` has the new values, unless that side is a receipt.
pub async fn judge(
    runner: &impl Runner,
    allowance: &Allowance,
    rows: &mut [Row<'_>],
    other: Option<&Checkpoint>,
) -> Result<Vec<Finding>, SourceError> {
    if allowance.is_empty() {
        return Ok(Vec::new());
    }
    let mut findings = allowance.unused_patterns(rows);
    let mut changed = Vec::new();
    for row in rows {
        if row.compared.format_change().is_some() {
            // Whatever its values are, it is not what it was.
            row.compared.change = Change::Changed;
            row.standing = Standing::Fault;
        }
        if allowance.covers_row(row) {
            allowance::judge(row);
            if matches!(row.compared.change, Change::Changed | Change::Added) {
                changed.push(row);
            }
        }
    }
    let all_stats = measure(runner, &changed, other).await?;
    for (row, stats) in changed.into_iter().zip(all_stats) {
        findings.extend(judge_values(row, stats));
    }
    Ok(findings)
}

/// The statistics of the new values of each row, or why there are none.
async fn measure(
    runner: &impl Runner,
    rows: &[&mut Row<'_>],
    other: Option<&Checkpoint>,
) -> Result<Vec<Result<Stats, String>>, SourceError> {
    let Some(other) = other else { return Ok(vec![Err("a receipt holds only its digest".to_owned()); rows.len()]) };
    let by_name: HashMap<&str, TensorRef> = other.tensors(Side::Other).map(|tensor| (tensor.name(), tensor)).collect();
    let mut units = Vec::new();
    let mut plan = |row: &Row| {
        let tensor = row.tensor_of(Side::Other).and_then(|recorded| by_name.get(recorded.name()));
        let view = tensor.ok_or("it is part of no weight")?.view()?;
        let first = units.len();
        for window in unit_windows(&[&view], &view.whole()) {
            units.push(ScanUnit::new(view.clone(), window));
        }
        Ok::<_, String>(first..units.len())
    };
    let plans: Vec<_> = rows.iter().map(|row| plan(row)).collect();
    let results = runner.complete(&units).await?;

    let total = |plan: Range<usize>| {
        let mut stats = Stats::default();
        for result in &results[plan] {
            stats.merge(&result.as_ref().map_err(String::clone)?.measurement.stats);
        }
        Ok(stats)
    };
    Ok(plans.into_iter().map(|plan| plan.and_then(total)).collect())
}

fn judge_values(row: &mut Row, stats: Result<Stats, String>) -> Option<Finding> {
    let stats = match stats {
        Ok(stats) => stats,
        Err(why) => {
            row.standing = Standing::NotChecked(format!("it may differ, but was not searched for NaN: {why}"));
            return None;
        }
    };
    // The base's values are gone, so every NaN counts as new.
    let found = Comparison { new_nan: stats.nan, new_inf: stats.inf, ..Comparison::default() };
    let fault = compare::new_non_finite(&row.compared.name, row.tensor.role.kind, &found);
    if fault.is_some() {
        row.standing = Standing::Fault;
    } else if row.compared.change == Change::Changed && stats.count() > 0 && stats.zeros == stats.count() {
        row.standing = Standing::Suspect;
        row.compared.remark = Some("it is now all zero".to_owned());
    }
    fault
}
