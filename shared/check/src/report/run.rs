//! What a scan found of a training run, checkpoint by checkpoint.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Map, Outcome, Scanned, Spot};
use crate::human;
use crate::name::family::{family, layer};
use crate::name::{Kind, Role};
use crate::table::{Cell, Table};
use crate::verdict::{Finding, Status, Verdict};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    /// In the order of their steps.
    pub checkpoints: Vec<RunCheckpoint>,
    /// The name of the last checkpoint that passed, and of the first that failed.
    pub last_good: Option<String>,
    pub first_failed: Option<String>,
    /// Steps and their logged losses. A loss that is not finite is null.
    pub losses: Vec<(u64, Option<f64>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunCheckpoint {
    pub name: String,
    pub step: u64,
    pub status: Status,
    pub has_optimizer: bool,
    /// The last that was logged before it.
    pub loss: Option<f64>,
    /// What the names of its model's weights start with, if any were read.
    pub prefix: Option<String>,
    /// The code of its gravest finding.
    pub fault: Option<String>,
    pub failed_weights: u64,
    /// The names of the first of those.
    pub first_failed: Vec<String>,
}

/// What a map of a run shows of each weight.
#[derive(Clone, Copy, PartialEq)]
pub enum RunMeasure {
    Size,
    Movement,
}

/// What has a line of its own on that map.
#[derive(Clone, Copy, PartialEq)]
pub enum RunLines {
    Families,
    Layers,
}

impl Run {
    /// Gives each checkpoint the findings of `verdict` that are about it. That can only make its status worse.
    pub(crate) fn apply(&mut self, verdict: &Verdict) {
        for checkpoint in &mut self.checkpoints {
            for finding in verdict.findings() {
                if finding.status() > checkpoint.status && checkpoint.is_subject_of(finding) {
                    (checkpoint.status, checkpoint.fault) = (finding.status(), Some(finding.code.to_string()));
                }
            }
        }
        let names_with =
            |status| self.checkpoints.iter().filter(move |it| it.status == status).map(|it| it.name.clone());
        (self.last_good, self.first_failed) =
            (names_with(Status::Passed).next_back(), names_with(Status::Failed).next());
    }

    pub fn summary(&self) -> String {
        let all = human::count(self.checkpoints.len(), "checkpoint");
        let called = |name: &Option<String>| self.checkpoints.iter().find(|it| Some(&it.name) == name.as_ref());
        let last_good = match called(&self.last_good) {
            Some(good) if good.has_optimizer => format!("The last good one of {all} is {}.", good.name),
            Some(good) => format!("The last good one of {all} is {}, which has no optimizer state.", good.name),
            None => format!("None of {all} passed."),
        };
        let Some(failed) = called(&self.first_failed) else { return last_good };
        let place = match (failed.first_failed.first(), failed.failed_weights) {
            (Some(first), 1) => format!(", in {}", failed.own_name(first)),
            (Some(first), count) => format!(", in {} and {} more", failed.own_name(first), human::number(count - 1)),
            (None, _) => String::new(),
        };
        format!("{last_good} Trouble begins at step {}{place}.", human::number(failed.step))
    }

    pub fn table(&self) -> Table {
        let row = |checkpoint: &RunCheckpoint| {
            let outcome = Outcome::from(checkpoint.status);
            [
                Cell::of_name(&checkpoint.name),
                Cell::Number(checkpoint.step),
                Cell::Verdict(outcome.tone(), outcome.to_string()),
                checkpoint.fault.as_ref().map(Cell::of_text).into(),
                Cell::Number(checkpoint.failed_weights),
                checkpoint.loss.map(Cell::Real).into(),
                Cell::of_text(if checkpoint.has_optimizer { "saved" } else { "none" }),
            ]
        };
        let titles = ["checkpoint", "step", "status", "cause", "failed weights", "loss", "optimizer"];
        Table::new(titles, self.checkpoints.iter().map(row))
    }

    /// Steps across, and families or layers down, for the `tensors` of its scan.
    pub fn map(&self, tensors: &[Scanned], measure: RunMeasure, lines: RunLines) -> Map {
        let mut map = Map::default();
        let mut places: Vec<Option<(u64, &str)>> = vec![None; tensors.len()];
        for checkpoint in &self.checkpoints {
            for (place, tensor) in places.iter_mut().zip(tensors) {
                *place = place.or(checkpoint.name_in_model(&tensor.name).map(|name| (checkpoint.step, name)));
            }
        }
        for (row, (tensor, place)) in tensors.iter().zip(places).enumerate() {
            let Some((step, name)) = place else { continue };
            let line = match (lines, layer(name)) {
                (RunLines::Families, _) => family(name),
                (RunLines::Layers, Some(layer)) => format!("layer {layer}"),
                (RunLines::Layers, None) => "outside the layers".to_owned(),
            };
            let amount = if measure == RunMeasure::Size { tensor.std } else { tensor.moved };
            map.add(line, Some(step), Spot { row, tone: tensor.verdict().tone(), amount: amount.unwrap_or(0.0) });
        }
        map
    }
}

impl RunCheckpoint {
    fn is_subject_of(&self, finding: &Finding) -> bool {
        let is_own =
            |text: &String| text.strip_prefix(&self.name).is_some_and(|it| it.is_empty() || it.starts_with('/'));
        // A finding about a config has no file, and starts with that config's name.
        finding.file.iter().chain(&finding.files).any(is_own) || finding.file.is_none() && is_own(&finding.message)
    }

    /// The name of one of its weights, without the checkpoint's own.
    fn own_name<'a>(&self, weight: &'a str) -> &'a str {
        weight.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix(['/', ':'])).unwrap_or(weight)
    }

    /// `None` unless `weight` is of its model, and no part of an optimizer's state.
    fn name_in_model<'a>(&self, weight: &'a str) -> Option<&'a str> {
        let name = weight.strip_prefix(self.prefix.as_ref()?)?;
        (!name.contains([':', '/']) && Role::from_name(name).kind != Kind::OptimizerState).then_some(name)
    }
}
