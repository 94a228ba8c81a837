//! How much of an adapter's delta is in a quantized weight.
//!
//! Quantizing moves each value by far more than a delta does, so no one value can show the delta.
//! Over many values those errors cancel along the delta's direction, and its strength remains.

use serde::{Deserialize, Serialize};

use super::bounded;

/// Sums over `d`, the delta, and `r`, how far the merged values are from what they should be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeltaTrace {
    /// Of d².
    energy: f64,
    /// Of d·r.
    excess: f64,
    /// Of (d·r)², which estimates the variance of `excess`.
    variance: f64,
}

impl DeltaTrace {
    /// For values that were `before`, should be `wanted`, and are `after`.
    pub(super) fn of(before: &[f32], wanted: &[f32], after: &[f32]) -> Self {
        // Coarse formats shrink all values a little. That says nothing of the delta, so the part of
        // the delta that lies along the values themselves is left out.
        let (mut along, mut squares) = (0.0, 0.0);
        for (&before, &wanted) in before.iter().zip(wanted) {
            along += f64::from(wanted - before) * f64::from(wanted);
            squares += f64::from(wanted).powi(2);
        }
        let share = if squares > 0.0 { along / squares } else { 0.0 };

        let mut trace = Self::default();
        for ((&before, &wanted), &after) in before.iter().zip(wanted).zip(after) {
            let delta = f64::from(wanted - before) - share * f64::from(wanted);
            let excess = delta * f64::from(after - wanted);
            trace.energy += delta * delta;
            trace.excess += excess;
            trace.variance += excess * excess;
        }
        trace
    }

    pub fn merge(&mut self, other: &Self) {
        self.energy = bounded(self.energy + other.energy);
        self.excess = bounded(self.excess + other.excess);
        self.variance = bounded(self.variance + other.variance);
    }

    /// The sum of the squares of the delta.
    pub fn energy(&self) -> f64 {
        self.energy
    }

    /// The multiple of the delta that was added, and its standard error; `None` if the delta is zero.
    pub fn strength(&self) -> Option<(f64, f64)> {
        (self.energy > 0.0).then(|| (1.0 + self.excess / self.energy, self.variance.sqrt() / self.energy))
    }
}
