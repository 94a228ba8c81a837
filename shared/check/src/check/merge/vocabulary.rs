//! The size of a merge's vocabulary against the tokens that its adapter trains.

use super::targets::{Target, Targets};
use super::tokens::TrainedRows;
use crate::human;
use crate::name::Module;
use crate::pairing::{Match, Pair};
use crate::verdict::{Code, Finding};

/// Fails a weight that has no row for a trained token, and lets one grow where the tokens show that it had to.
pub fn fit(targets: &mut Targets, pairs: &[Pair]) {
    let trained = targets.by_name.values().filter_map(|target| target.tokens.as_ref()?.as_ref().ok());
    let Some(needed) = trained.map(TrainedRows::end).max() else { return };
    for pair in pairs {
        if let Pair::Matched(both) = pair {
            fit_weight(targets, both, needed);
            fit_bias(targets, both, needed);
        }
    }
}

/// `needed` is the size of the vocabulary that holds all trained tokens.
fn fit_weight(targets: &mut Targets, both: &Match, needed: u64) {
    let (base, name) = (both.base.tensor, both.base.tensor.name());
    let target = targets.by_name.get(name);
    let own = target.and_then(|target| target.tokens.as_ref()?.as_ref().ok());
    if own.is_none() && !base.role.is_head() && !base.role.is_embedding() {
        return;
    }
    let (&[before, width], &[after, merged_width]) = (&both.base.shape()[..], &both.other.shape()[..]) else { return };
    if let Some(end) = own.map(TrainedRows::end).filter(|&end| end > after) {
        let message = format!(
            "the adapter trains token {}, but the merge has only {}; resize the embeddings before loading the adapter",
            human::number(end - 1),
            human::count(after, "row")
        );
        return targets.findings.push(Finding::error(Code::MergeTargetUnchanged, message).about_tensor(name));
    }
    let has_copy = target.is_some_and(|target| target.saved.is_some());
    let had_to_grow = before < needed && needed <= after && width == merged_width;
    if has_copy || !had_to_grow {
        return;
    }
    let target = targets.by_name.entry(name.to_owned()).or_default();
    let Ok(rows) = target.tokens.get_or_insert_with(|| Ok(TrainedRows::default())) else { return };
    rows.has_grown = true;
    let unknown = rows.untrained_among(before..after);
    if unknown > 0 {
        let why = format!("neither the base nor the adapter has {} of it", human::count(unknown, "new row"));
        targets.leave(&[base.id], &why);
    }
}

/// The bias of a head grows with it.
fn fit_bias(targets: &mut Targets, both: &Match, needed: u64) {
    let base = both.base.tensor;
    let (&[before], &[after]) = (&base.shape[..], &both.other.tensor.shape[..]) else { return };
    if base.role.module == Module::Head && before < needed && needed <= after {
        let why = "it grew with the vocabulary, and the adapter has no copy of it".to_owned();
        let unknown = Target { tokens: Some(Err(why)), ..Target::default() };
        targets.by_name.entry(base.name().to_owned()).or_insert(unknown);
    }
}
