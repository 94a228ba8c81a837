//! Statistics of one tensor.

use multiversion::multiversion;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LANES, bounded};
use crate::quant::{Tile, Window};

/// Extremes and moments are those of the finite values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stats {
    pub finite: u64,
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    /// The sum of squared distances from the mean.
    pub squares: f64,
    pub zeros: u64,
    pub nan: u64,
    pub inf: u64,
    /// The row and column of the first value that is not finite.
    pub first_bad: Option<[u64; 2]>,
}

impl Stats {
    pub fn count(&self) -> u64 {
        self.finite + self.nan + self.inf
    }

    /// The minimum, maximum, mean and population deviation, if any value is finite.
    pub fn summary(&self) -> Option<[f64; 4]> {
        (self.finite > 0).then(|| [self.min, self.max, self.mean, (self.squares / self.finite as f64).sqrt()])
    }

    pub fn merge(&mut self, other: &Self) {
        if self.finite == 0 {
            (self.min, self.max, self.mean, self.squares) = (other.min, other.max, other.mean, other.squares);
        } else if other.finite > 0 {
            let (gap, share) = (other.mean - self.mean, other.finite as f64 / (self.finite + other.finite) as f64);
            self.mean = bounded(self.mean + gap * share);
            self.squares = bounded(self.squares + other.squares + gap * gap * share * self.finite as f64);
            (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        }
        self.finite += other.finite;
        self.zeros += other.zeros;
        self.nan += other.nan;
        self.inf += other.inf;
        self.first_bad = self.first_bad.into_iter().chain(other.first_bad).min();
    }

    /// Adds the values of `window` from the start of `row` on.
    pub fn add(&mut self, values: &[f32], window: &Window, row: u64) {
        match of_finite(values) {
            Some(stats) => self.merge(&stats),
            None => self.add_each(values.iter().map(|&value| value.into()), window, row),
        }
    }

    fn add_each(&mut self, values: impl Iterator<Item = f64>, window: &Window, row: u64) {
        for (n, value) in values.enumerate() {
            self.merge(&if value.is_finite() {
                Self { finite: 1, min: value, max: value, mean: value, zeros: (value == 0.0).into(), ..Self::default() }
            } else {
                let first_bad = Some(window.position(row, n));
                Self { nan: value.is_nan().into(), inf: value.is_infinite().into(), first_bad, ..Self::default() }
            });
        }
    }

    pub fn add_tile(&mut self, tile: &Tile) {
        let mut values = Vec::new();
        for rows in tile.window.batches() {
            if tile.recipe.exceeds_f32() {
                self.add_each(tile.decode_exactly(rows.clone()).into_iter(), &tile.window, rows.start);
            } else {
                tile.decode(rows.clone(), &mut values);
                self.add(&values, &tile.window, rows.start);
            }
        }
    }
}

/// `None` if any value is not finite. Sums are taken in `f64` around the first value, so that a
/// small spread around a large mean is not lost.
#[multiversion(targets("x86_64+avx2"))]
fn of_finite(values: &[f32]) -> Option<Stats> {
    let first = *values.first()?;
    let (whole, rest) = values.as_chunks::<LANES>();
    let mut padded = [first; LANES];
    padded[..rest.len()].copy_from_slice(rest);

    let (mut min, mut max, mut zeros) = ([first; LANES], [first; LANES], [0u32; LANES]);
    let (mut sum, mut squares) = ([0f64; LANES], [0f64; LANES]);
    for run in [whole, &[padded]] {
        for lanes in run {
            for n in 0..LANES {
                min[n] = if lanes[n] < min[n] { lanes[n] } else { min[n] };
                max[n] = if lanes[n] > max[n] { lanes[n] } else { max[n] };
                zeros[n] += u32::from(lanes[n] == 0.0);
            }
        }
        for lanes in run {
            for n in 0..LANES {
                let distance = f64::from(lanes[n]) - f64::from(first);
                sum[n] += distance;
                squares[n] += distance * distance;
            }
        }
    }
    let (count, sum, squares) = (values.len() as f64, sum.iter().sum::<f64>(), squares.iter().sum::<f64>());
    let padding_zeros = if first == 0.0 { (LANES - rest.len()) as u64 } else { 0 };
    squares.is_finite().then(|| Stats {
        finite: values.len() as u64,
        min: min.into_iter().fold(first, f32::min).into(),
        max: max.into_iter().fold(first, f32::max).into(),
        mean: f64::from(first) + sum / count,
        squares: (squares - sum * sum / count).max(0.0),
        zeros: zeros.into_iter().map(u64::from).sum::<u64>() - padding_zeros,
        ..Stats::default()
    })
}
