//! The row of a scanned weight.

use crate::finding::{Finding, Severity, Status};
use crate::quant::Weight;
use crate::report::Scanned;
use crate::values::Stats;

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
}
