//! Loaders fuse gate with up, and q with k and v, into one matrix that has one global scale.
//!
//! They keep the first or the largest, without changing the codes. So where the global scales of
//! such NVFP4 weights differ, some are computed too large, though each decodes rightly by itself.

use std::ops::Range;

use indexmap::IndexMap;

use crate::human;
use crate::name::layouts::FUSED;
use crate::name::{Block, path};
use crate::quant::{Weight, has_merged_global_scale};
use crate::tensor::TensorView;
use crate::values::Measurement;
use crate::verdict::{Code, Finding};

/// Less than this is lost in the rounding of the scales of the blocks.
const TOLERANCE: f64 = 0.01;

/// For each set of fused weights, each one's position and the units that read its global scale.
#[derive(Default)]
pub struct FusedScales(Vec<Vec<(usize, Range<usize>)>>);

impl FusedScales {
    /// `add_units` plans the reading of a view, and gives the positions of its units.
    pub fn plan(weights: &[Weight], mut add_units: impl FnMut(&TensorView) -> Range<usize>) -> Self {
        let mut sets: IndexMap<(&str, usize), Vec<(usize, TensorView)>> = IndexMap::new();
        for (position, weight) in
            weights.iter().enumerate().filter(|(_, weight)| has_merged_global_scale(&weight.format))
        {
            if let Some(set) = fused_set(weight)
                && let Some(scale) = global_scale(weight)
            {
                sets.entry(set).or_default().push((position, scale));
            }
        }
        let mut planned = Vec::new();
        for members in sets.into_values().filter(|members| members.len() > 1) {
            planned.push(members.iter().map(|(position, scale)| (*position, add_units(scale))).collect());
        }
        Self(planned)
    }

    /// A finding for each set whose scales differ, with the position of its first weight.
    pub fn findings(&self, weights: &[Weight], results: &[Result<Measurement, String>]) -> Vec<(usize, Finding)> {
        let judge = |members: &Vec<(usize, Range<usize>)>| {
            // A scale that is not positive and finite has a finding of its own.
            let scale = |(position, units): &(usize, Range<usize>)| {
                let stats = results.get(units.start)?.as_ref().ok()?.stats;
                (stats.finite == 1 && stats.min > 0.0).then_some((*position, stats.min))
            };
            let scales: Vec<(usize, f64)> = members.iter().map(scale).collect::<Option<_>>()?;
            Some((scales[0].0, mismatch(weights, &scales)?))
        };
        self.0.iter().filter_map(judge).collect()
    }
}

fn global_scale(weight: &Weight) -> Option<TensorView> {
    weight.values().ok()?.scales()?.scales().filter(|global| global.shape() == [1, 1])
}

/// The parent of `weight`, and the module of which it becomes a part.
fn fused_set(weight: &Weight) -> Option<(&str, usize)> {
    let (parent, own) = path::module(&weight.name).rsplit_once('.')?;
    // Cross-attention gives its queries other inputs than its keys, so they stay apart.
    if weight.role.block == Block::Occasional {
        return None;
    }
    Some((parent, FUSED.iter().position(|(_, parts)| parts.contains(&own))?))
}

fn mismatch(weights: &[Weight], scales: &[(usize, f64)]) -> Option<Finding> {
    let values = || scales.iter().map(|(_, scale)| *scale);
    let ratio = values().fold(0.0, f64::max) / values().fold(f64::INFINITY, f64::min);
    (ratio > 1.0 + TOLERANCE).then(|| {
        let describe = |(position, scale): &(usize, f64)| {
            let own = weights[*position].name.rsplit('.').nth(1).unwrap_or_default();
            format!("{} for {own}", human::real(*scale))
        };
        let (each, ratio) = (scales.iter().map(describe).collect::<Vec<_>>().join(", "), human::real(ratio));
        let message = format!(
            "the global scale is {each}. Loaders such as vLLM fuse these and keep one, which puts a weight off by a \
             factor of {ratio}; quantize them with a shared global scale"
        );
        Finding::warning(Code::QuantConfigMismatch, message)
    })
}
