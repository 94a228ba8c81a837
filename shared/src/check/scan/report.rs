//! The report of `scan`, and its tables.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::check::Outcome;
use crate::family::{self, Map};
use crate::finding::{Finding, Severity, Status};
use crate::human;
use crate::quant::Weight;
use crate::table::{Cell, Table, Tone};
use crate::values::Stats;

/// The extremes and moments are those of the finite values, and null if there are none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scanned {
    pub name: String,
    pub format: String,
    pub shape: Vec<u64>,
    pub status: Outcome,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub mean: Option<f64>,
    pub std: Option<f64>,
    pub zeros: Option<u64>,
    pub nan: Option<u64>,
    pub inf: Option<u64>,
    /// The gravest thing found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScanReport {
    pub status: Status,
    pub findings: Vec<Finding>,
    pub source: String,
    pub checked_at: String,
    pub version: String,
    pub device: String,
    /// Values that were read.
    pub values: u64,
    pub tensors: Vec<Scanned>,
}

impl Scanned {
    pub(super) fn new(weight: &Weight, stats: Option<&Stats>, faults: &[Finding]) -> Self {
        let [min, max, mean, std] = stats.and_then(Stats::summary).map_or([None; 4], |summary| summary.map(Some));
        let gravest = faults.iter().filter(|fault| fault.severity != Severity::Note).min_by_key(|fault| fault.severity);
        Self {
            name: weight.name.clone(),
            format: weight.format.to_string(),
            shape: weight.shape.clone(),
            status: Status::of(faults).into(),
            min,
            max,
            mean,
            std,
            zeros: stats.map(|stats| stats.zeros),
            nan: stats.map(|stats| stats.nan),
            inf: stats.map(|stats| stats.inf),
            remark: gravest.map(|fault| fault.code.to_string()),
        }
    }

    pub fn verdict(&self) -> Cell {
        let tone =
            if self.status == Outcome::Passed && self.remark.is_some() { Tone::Doubtful } else { self.status.tone() };
        Cell::Verdict(tone, self.remark.clone().unwrap_or(self.status.to_string()))
    }
}

impl ScanReport {
    pub fn table(&self) -> Table {
        let rows = self.tensors.iter().map(|tensor| {
            let [min, max, mean, std] =
                [tensor.min, tensor.max, tensor.mean, tensor.std].map(|real| real.map(Cell::Real).into());
            let [nan, inf] = [tensor.nan, tensor.inf].map(|count| count.map(Cell::Number).into());
            [
                Cell::of_name(&tensor.name),
                tensor.verdict(),
                Cell::of_text(&tensor.format),
                Cell::Text(human::shape(&tensor.shape)),
                min,
                max,
                mean,
                std,
                nan,
                inf,
            ]
        });
        Table::new(["tensor", "status", "format", "shape", "min", "max", "mean", "std", "NaN", "inf"], rows)
    }

    pub fn family_table(&self) -> Table {
        let rows = family::by_family(&self.tensors, |tensor| &tensor.name).into_iter().map(|(family, members)| {
            let extreme = |of: fn(&Scanned) -> Option<f64>, pick: fn(f64, f64) -> f64| {
                members.iter().filter_map(|tensor| of(tensor)).reduce(pick).map(Cell::Real).into()
            };
            let worst = members.iter().map(|tensor| tensor.verdict()).max_by_key(Cell::tone);
            let (min, max) = (extreme(|tensor| tensor.min, f64::min), extreme(|tensor| tensor.max, f64::max));
            [
                Cell::Name(family),
                Cell::Number(members.len() as u64),
                Cell::of_text(&members[0].format),
                min,
                max,
                extreme(|tensor| tensor.std, f64::max),
                worst.into(),
            ]
        });
        Table::new(["family", "tensors", "format", "min", "max", "largest std", "worst"], rows)
    }

    /// Of each tensor's deviation.
    pub fn map(&self) -> Map {
        Map::new(
            self.tensors
                .iter()
                .map(|tensor| (tensor.name.as_str(), tensor.verdict().tone(), tensor.std.unwrap_or(0.0))),
        )
    }

    pub fn summary(&self) -> String {
        let tallies = Outcome::tally(self.tensors.iter().map(|tensor| tensor.status));
        match self.tensors.len() {
            0 => "No tensor was scanned.".to_owned(),
            count => format!(
                "Of {}: {tallies} ({} read on {}).",
                human::count(count, "tensor"),
                human::count(self.values, "value"),
                self.device
            ),
        }
    }
}
