//! `diff`: two checkpoints, weight by weight, whatever their sharding and formats.

pub(super) mod allowance;
pub(super) mod required;

use foldhash::HashMap;

use self::allowance::Allowance;
use super::compare::{self, ChangedScale, CheckpointPair, Comparer, PairPlan, Results, Row, Standing, UnitRange};
use super::receipts;
use crate::checkpoint::Input;
use crate::human;
use crate::ids::{Side, TensorId};
use crate::pairing::Pair;
use crate::report::{Change, Details, DiffDetails, Report};
use crate::request::DiffRequest;
use crate::source::SourceError;
use crate::values::{Comparison, Difference};
use crate::verdict::{self, Code, Finding, Status};
use crate::work::Runner;

pub async fn run(request: &DiffRequest, runner: &impl Runner) -> Result<Report, SourceError> {
    if let Some(report) = receipts::run(request, runner).await? {
        return Ok(report);
    }
    let other = Input::At(request.other.clone());
    let checkpoints =
        CheckpointPair::open(runner, [&request.base, &other], &request.placement, &request.pairing).await?;
    let mut check = DiffCheck::new(&checkpoints, request);
    let outcomes = check.comparer.complete(runner).await?;
    Ok(check.report(&outcomes, runner.now()))
}

struct DiffCheck<'a> {
    comparer: Comparer<'a>,
    /// For each pair.
    plans: Vec<PairPlan>,
    /// The search for NaN in each weight that may be new, and so has no base to be compared with.
    inspections: HashMap<TensorId, UnitRange>,
    allowance: Allowance,
    must_change: &'a [String],
}

impl<'a> DiffCheck<'a> {
    /// With patterns in `only_changed`, weights that match one may differ, and all others must keep
    /// even their format.
    fn new(checkpoints: &'a CheckpointPair, request: &'a DiffRequest) -> Self {
        let allowance = Allowance::new(request);
        let mut comparer = Comparer::for_diff(checkpoints, request.depth, !allowance.is_empty());
        let Comparer { pairing, planner, .. } = &mut comparer;

        let plans = pairing.pairs.iter().map(|pair| PairPlan::new(pair, planner)).collect();
        let mut inspections = HashMap::default();
        for pair in &pairing.pairs {
            let new = match pair {
                Pair::Lone(tensor) | Pair::Tied { copy: tensor, .. } if tensor.id.side == Side::Other => *tensor,
                Pair::Matched(both) if both.base.shape() != both.other.shape() => both.other.tensor,
                _ => continue,
            };
            if pair.tensors().iter().any(|tensor| allowance.covers(tensor.name())) {
                inspections.insert(new.id, new.view().map(|view| planner.inspect(&view)));
            }
        }
        Self { comparer, plans, inspections, allowance, must_change: &request.must_change }
    }

    /// `results` has the outcome of each unit.
    fn report(mut self, results: &'a [Result<Comparison, String>], checked_at: String) -> Report {
        let results = self.comparer.planner.results(results);
        let mut rows: Vec<Row> = Vec::with_capacity(self.plans.len());
        for (pair, plan) in self.comparer.pairing.pairs.iter().zip(std::mem::take(&mut self.plans)) {
            rows.extend(plan.rows(pair, results));
        }

        let mut spoiled = Vec::new();
        for row in &mut rows {
            if self.allowance.covers_row(row) {
                spoiled.extend(self.judge_allowed(row, results));
            } else if !self.allowance.is_empty() && row.compared.format_change().is_some() {
                row.standing = Standing::Fault;
            } else if let Some(found) = row.found().filter(|_| self.allowance.is_empty() && row.partner.is_some()) {
                spoiled.extend(compare::new_non_finite(&row.compared.name, row.tensor.role.kind, found));
            }
        }
        // A weight that is spoiled has a finding of its own, which names the cause.
        let mut findings =
            compare::by_family(&rows, |row| row.standing != Standing::Fault || !self.allowance.covers_row(row));
        findings.extend(verdict::fold_tensors(spoiled));
        let may_change =
            |row: &Row, scale: ChangedScale| self.allowance.covers_row(row) || self.allowance.covers(scale.name);
        findings.extend(self.comparer.activation_scales.judge(&mut rows, results, may_change));
        findings.extend(self.allowance.unused_patterns(&rows));
        findings.extend(required::judge(self.must_change, &mut rows));

        let lacks_change = findings.iter().any(|finding| finding.code == Code::TensorUnchanged);
        let has_non_finite = findings.iter().any(|finding| finding.code == Code::NonFinite);
        let (total, converted) = (rows.len(), rows.iter().filter(|row| row.compared.format_change().is_some()).count());
        let distance = overall_distance(&rows).filter(|_| self.allowance.is_empty() && !has_non_finite);
        let how_far =
            distance.map(|it| format!(", by {} in the changed weights", human::percent(it))).unwrap_or_default();
        let (verdict, details) =
            self.comparer.finish(self.comparer.inventory(), rows, findings, results, |status, counts, depth| {
                let conclusion = self.conclusion(status, has_non_finite, lacks_change) + &how_far;
                let converted = match converted {
                    0 => String::new(),
                    count => format!("; {} in another format", human::number(count as u64)),
                };
                match total {
                    0 => format!("{conclusion} ({depth})."),
                    _ => format!("{conclusion}. Of {}: {counts}{converted} ({depth}).", human::count(total, "tensor")),
                }
            });
        let details =
            if self.allowance.is_empty() { DiffDetails { distance, ..details.into_plain() } } else { details };
        Report::new(verdict, Details::Comparison(details), checked_at)
    }

    /// Judges a weight that may differ. Even so, it may not gain a NaN or an infinity.
    fn judge_allowed(&self, row: &mut Row, results: Results) -> Option<Finding> {
        let inspection = row.tensor_of(Side::Other).and_then(|tensor| self.inspections.get(&tensor.id));
        let found = match (inspection, row.compared.change) {
            (Some(units), Change::Added | Change::Changed) => results.total(units),
            (_, Change::Changed) if row.is_of_bytes => Err("its values cannot be decoded".to_owned()),
            _ => Ok(row.found().cloned().unwrap_or_default()),
        };
        let found = match found {
            Ok(found) => found,
            Err(why) => {
                row.standing = Standing::NotChecked(format!("it may differ, but was not searched for NaN: {why}"));
                return None;
            }
        };
        if let Some(fault) = compare::new_non_finite(&row.compared.name, row.tensor.role.kind, &found) {
            row.standing = Standing::Fault;
            return Some(fault);
        }
        allowance::judge(row);
        None
    }

    fn conclusion(&self, status: Status, has_non_finite: bool, lacks_change: bool) -> String {
        let has_only_files = self.allowance.is_empty() && self.comparer.pairing.pairs.is_empty();
        match status {
            Status::Passed if has_only_files => "The files are identical".to_owned(),
            Status::Failed if has_non_finite => "The change brought in NaN or infinities".to_owned(),
            _ => self.allowance.conclusion(status, lacks_change),
        }
    }
}

/// The relative L2 distance of the weights that changed, taken as one vector.
fn overall_distance(rows: &[Row]) -> Option<f64> {
    let mut total = Difference::default();
    let changed = rows.iter().filter(|row| row.compared.change == Change::Changed && !row.is_of_bytes);
    changed.filter_map(Row::found).for_each(|found| total.merge(&found.difference));
    total.relative_error().filter(|_| total.changed > 0)
}
