//! What the quantizer was given: the source, plus an adapter's delta, times the factors of a smoothed norm.

use super::{LevelRule, factors};
use crate::quant::{Fetcher, Order, Tile, Window};
use crate::source::SourceError;
use crate::tensor::TensorView;
use crate::values::CompareUnit;
use crate::values::delta::Fitting;

/// Holds one batch at a time.
pub struct Wanted<'a> {
    delta: Option<Fitting<'a>>,
    factors: Option<Vec<f32>>,
    pub values: Vec<f32>,
    /// How far from these a library's own may be, for the rounding of a delta.
    pub error: f32,
    without_delta: Vec<f32>,
}

impl<'a> Wanted<'a> {
    pub async fn new(
        unit: &'a CompareUnit,
        base: &TensorView,
        rule: &LevelRule,
        fetcher: &mut Fetcher<'_>,
    ) -> Result<Self, SourceError> {
        let mut wanted = Self { delta: None, factors: None, values: Vec::new(), error: 0.0, without_delta: Vec::new() };
        if let Some(delta) = &unit.delta {
            wanted.delta = Some(delta.prepare(fetcher, base, &unit.window).await?);
        }
        if let Some(norm) = &rule.smoothed_norm {
            wanted.factors = Some(factors::read_factors(fetcher, norm).await?);
        }
        Ok(wanted)
    }

    /// Moves on to a `batch` of the `base`.
    pub fn load(&mut self, base: &Tile, batch: &Window) {
        self.error = match &self.delta {
            Some(delta) => {
                base.decode_in(Order::ByRows, batch, &mut self.without_delta);
                delta.add_delta(&base.window, batch, &self.without_delta, &mut self.values);
                delta.delta_error(&base.window, batch)
            }
            None => {
                base.decode_in(Order::ByRows, batch, &mut self.values);
                0.0
            }
        };
        let Some(factors) = &self.factors else { return };
        factors::multiply_columns(&mut self.values, batch, factors);
        if self.delta.is_some() {
            factors::multiply_columns(&mut self.without_delta, batch, factors);
            self.error *= factors.iter().fold(0.0, |largest, factor| factor.abs().max(largest));
        }
    }

    /// The values if the adapter had not been merged. `None` if there is no adapter.
    pub fn without_delta(&self) -> Option<&[f32]> {
        self.delta.as_ref().map(|_| &self.without_delta[..])
    }
}
