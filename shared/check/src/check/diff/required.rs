//! `--must-change`: the weights that may not stay as they were, as when training should have reached them.

use super::allowance::names;
use crate::check::causes::Tolerance;
use crate::check::compare::{Row, Standing};
use crate::ids::Side;
use crate::name::family;
use crate::report::Change;
use crate::values::ErrorBound;
use crate::verdict::{self, Code, Finding};

/// Fails the weights that match one of `patterns`, and are as they were or are gone.
pub fn judge(patterns: &[String], rows: &mut [Row]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for pattern in patterns.iter().filter(|pattern| !rows.iter().any(|row| is_named(pattern, row))) {
        findings.push(Finding::not_checked(format!("no weight matches {pattern:?}, so none is shown to have changed")));
    }
    let required = rows.iter_mut().filter(|row| patterns.iter().any(|pattern| is_named(pattern, row)));
    let mut faults = Vec::new();
    for (family, members) in family::by_family(required, |row| &row.compared.name) {
        let total = members.len();
        let (mut unchanged, mut removed) = (Vec::new(), Vec::new());
        for row in members {
            match row.compared.change {
                Change::Identical => unchanged.push(row),
                Change::Removed => removed.push(row),
                Change::Changed if row.standing != Standing::Fault && may_be_only_converted(row) => {
                    row.leave_unchecked("it must have changed, but its new format may explain all that differs".into());
                }
                Change::Changed | Change::Added | Change::NotChecked => {}
            }
        }
        for (mut those, what) in [(unchanged, "kept all their values"), (removed, "are gone")] {
            those.iter_mut().for_each(|row| row.standing = Standing::Fault);
            let Some(first) = those.first() else { continue };
            let message = format!("{family}: {} of {total} {what}, though they must have changed", those.len());
            faults.push(Finding::error(Code::TensorUnchanged, message).on_tensor(&first.compared.name));
        }
    }
    findings.extend(verdict::fold_tensors(faults));
    findings
}

/// A tied copy that one side leaves out was only compared with its twin, which has a row of its own.
fn is_named(pattern: &str, row: &Row) -> bool {
    let is_tied_copy = row.partner.is_none() && row.compared.change == Change::Identical;
    !is_tied_copy && names(row).any(|name| family::matches_start(pattern, name))
}

/// A cast or a quantization changes values too, and is not the change that was asked for.
fn may_be_only_converted(row: &Row) -> bool {
    if row.compared.format_change().is_none() {
        return false;
    }
    let bounds = Side::BOTH.into_iter().filter_map(|side| ErrorBound::of(row.tensor_of(side)?.weight()));
    let explained = Tolerance::LARGEST_CAST_ERROR + bounds.map(|ErrorBound(bound)| bound).sum::<f64>();
    row.compared.metrics.and_then(|metrics| metrics.relative_l2).is_none_or(|error| error <= explained)
}
