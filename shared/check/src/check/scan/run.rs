//! The verdict on each checkpoint of a training run.

use super::trends::main_model;
use crate::model::Checkpoint;
use crate::model::training::SavedStep;
use crate::name::Kind;
use crate::report::{Outcome, Run, RunCheckpoint, Scanned};
use crate::verdict::{Status, Verdict};

/// A checkpoint names up to this many of its weights that failed.
const MOST_NAMED: usize = 20;

/// `rows` has one for each weight. `None` unless there are `steps`.
pub(super) fn judge(checkpoint: &Checkpoint, steps: &[SavedStep], rows: &[Scanned], verdict: &Verdict) -> Option<Run> {
    steps.first()?;
    let models = checkpoint.models();
    let state_of = |saved: &SavedStep| checkpoint.trainer_states.iter().find(|state| state.folder == saved.start);
    let describe = |saved: &SavedStep| {
        let own = models.iter().filter(|model| model.files[0].entry.name.starts_with(&saved.start));
        let positions: Vec<usize> = own.flat_map(|model| model.weights.clone()).collect();
        let with_status = |status| positions.iter().map(|&at| &rows[at]).filter(move |row| row.status == status);
        let status = match (with_status(Outcome::Failed).next(), with_status(Outcome::NotChecked).next()) {
            (Some(_), _) => Status::Failed,
            (None, Some(_)) => Status::Incomplete,
            (None, None) => Status::Passed,
        };
        RunCheckpoint {
            name: saved.start.trim_end_matches('/').to_owned(),
            step: saved.step,
            status,
            has_optimizer: positions.iter().any(|&at| checkpoint.weights.all[at].role.kind == Kind::OptimizerState),
            loss: state_of(saved).and_then(|state| state.losses.last()?.1),
            prefix: main_model(&models, saved).map(|model| model.prefix.to_owned()),
            fault: with_status(Outcome::Failed).find_map(|row| row.remark.clone()),
            failed_weights: with_status(Outcome::Failed).count() as u64,
            first_failed: with_status(Outcome::Failed).take(MOST_NAMED).map(|row| row.name.to_string()).collect(),
        }
    };
    let latest = steps.iter().rev().filter_map(state_of).find(|state| !state.losses.is_empty());
    let losses = latest.map(|state| state.losses.clone()).unwrap_or_default();
    let mut run =
        Run { checkpoints: steps.iter().map(describe).collect(), last_good: None, first_failed: None, losses };
    run.apply(verdict);
    Some(run)
}
