//! What holding values against their levels has found. The findings of several windows merge.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::FactorRanges;
use crate::quant::Window;
use crate::values::bounded;

/// Places in a weight that break a rule.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spots {
    pub count: u64,
    /// The rows, or pieces of long rows, that have any.
    pub lines: u64,
    /// The smallest window that holds them all.
    pub extent: Window,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LevelFindings {
    /// The rows, or pieces of long rows, whose values were held against their levels.
    pub lines: u64,
    /// Values outside their cells.
    pub misses: Spots,
    /// An estimate of the squared distance between the source and the values that were in fact quantized.
    pub distance_squares: f64,
    /// The lines that have no miss only if they were first quantized to Q8_0.
    pub requantized_lines: u64,
    /// Values whose scale is zero, though their source is too large for that, and the largest of their errors.
    pub lost: Spots,
    pub largest_loss: f64,
    /// The scales that were held against the extremes of the source, and those that do not follow from them.
    pub judged_scales: u64,
    pub wrong_scales: Spots,
    /// Values in blocks that have nothing of their source.
    pub ruined: Spots,
    /// The sum of the errors of calibrated values, in steps and with their signs.
    pub steps_off: f64,
    /// For a merge: whether the base without its delta would have had other codes.
    pub differs_from_base: bool,
    pub factors: FactorRanges,
}

impl Spots {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn add_line(&mut self, row: u64, columns: Range<u64>, count: u64) {
        self.merge(&Self { count, lines: 1, extent: Window { rows: row..row + 1, columns } });
    }

    pub fn merge(&mut self, other: &Self) {
        if other.is_empty() {
            return;
        }
        self.extent = if self.is_empty() { other.extent.clone() } else { self.extent.joined(&other.extent) };
        self.count += other.count;
        self.lines += other.lines;
    }
}

impl LevelFindings {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.lines += other.lines;
        self.misses.merge(&other.misses);
        self.distance_squares = bounded(self.distance_squares + other.distance_squares);
        self.requantized_lines += other.requantized_lines;
        self.lost.merge(&other.lost);
        self.largest_loss = self.largest_loss.max(other.largest_loss);
        self.judged_scales += other.judged_scales;
        self.wrong_scales.merge(&other.wrong_scales);
        self.ruined.merge(&other.ruined);
        self.steps_off = bounded(self.steps_off + other.steps_off);
        self.differs_from_base |= other.differs_from_base;
        self.factors.merge(&other.factors);
    }
}
