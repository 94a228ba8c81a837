//! What is asked of a quantized weight, and the slack that follows from a quantizer's arithmetic.

use serde::{Deserialize, Serialize};
use shardlens_kernels::{Grid, Slack};

use super::Channels;
use crate::quant::{Codebook, Groups, Recipe, Scaling};
use crate::tensor::TensorView;
use crate::values::Precision;

/// The bound is exact, and this covers our own sums in `f32`.
const MARGIN: f32 = 1.01;

/// AutoRound adds up to half a step before it rounds, and in n iterations overshoots that by a share of 1/n.
const LEARNED_REACH: f32 = 1.25;

/// bitsandbytes's blocks must lie within the batches that are decoded, which are cut at multiples of this.
const LONGEST_NESTED_BLOCK: u64 = 256;

/// How the values of one weight are held against their levels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LevelRule {
    /// Without, as in GGUF's lattice types, only blocks that were zeroed are looked for.
    pub has_levels: bool,
    /// How often a value may have been rounded to bfloat16, or to something finer, on its way to the quantizer.
    pub casts: u8,
    /// The quantizer is llama.cpp's. It works in `f32`, and may have been given a Q8_0 file.
    pub is_of_ggml: bool,
    /// Each code may be either neighbour of its value, as AutoRound learns which.
    pub may_round_either_way: bool,
    /// Its method leaves misses in sound weights, so it only matters whether there is any.
    pub expects_misses: bool,
    /// What else to look at, since values may have been moved on purpose.
    pub calibration: Option<Calibration>,
    /// A norm, before and after it gave up a factor to each column of this weight.
    pub smoothed_norm: Option<[TensorView; 2]>,
    /// Each of these may have a factor that no tensor holds.
    pub free_factors: Option<Channels>,
}

/// GPTQ leaves many values outside their cells, but no block far from its source.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// If scales come from the extremes of the source's groups: the least share of those that a search may keep.
    pub least_scale: Option<f32>,
}

impl LevelRule {
    /// Whether the values of `stored` each have a level of their own, all on one grid.
    pub fn are_levels_known(stored: &TensorView) -> bool {
        let Some(recipe) = stored.common_recipe() else { return false };
        if let Some(length) = nested_block(recipe) {
            let is_aligned = LONGEST_NESTED_BLOCK.is_multiple_of(length) && recipe.size[1].is_multiple_of(length);
            return is_aligned && stored.recipe().is_some();
        }
        match &recipe.levels {
            Codebook::Stored(_) => recipe.layout.bits <= 4,
            levels => Precision::of(recipe).is_some() || Grid::from_table(&levels.table(recipe.layout.bits)).is_some(),
        }
    }

    /// The relative error that the casts add up to.
    pub(super) fn cast_error(&self) -> f32 {
        f32::from(self.casts) * Precision::BF16.unit
    }

    /// For values that `recipe` decodes, whose levels are those of `grid`.
    pub(super) fn slack(&self, recipe: &Recipe, grid: &Grid) -> Slack {
        let scaling = recipe.scaling.as_deref();
        // Either the quantizer divides in the model's dtype, or it divides exactly and rounds the scale afterwards.
        let of_scales = scaling.and_then(scale_precision);
        let rounding = match of_scales {
            Some(precision) if precision.unit >= Precision::F16.unit => precision.unit,
            _ if self.is_of_ggml => 8.0 * f32::EPSILON,
            _ => Precision::BF16.unit,
        };
        let roundings_of_level = match scaling {
            // The bias is rounded, and so is the difference from it.
            Some(Scaling { bias: Some(_), .. }) => 2.0,
            // The sum with the zero point is rounded.
            Some(Scaling { zero: Some(_), .. }) => 1.0,
            _ => 0.0,
        };
        let [lowest, highest] = grid.range();
        let has_zero_points = scaling.is_some_and(|scaling| scaling.zero.is_some());
        Slack {
            reach: if self.may_round_either_way { LEARNED_REACH } else { 0.5 },
            of_value: MARGIN * (rounding + self.cast_error()),
            of_level: MARGIN * rounding * roundings_of_level,
            least_level: if has_zero_points { (highest - lowest) / 2.0 } else { 0.0 },
            of_scale: MARGIN * scaling.map_or(0.0, underflow_error),
            // Both the source and a bias may have passed through F16, whose steps get no finer near zero.
            absolute: MARGIN * 2.0 * Precision::F16.least_half_step(),
        }
    }
}

/// That of the floats from which the scales are made.
fn scale_precision(scaling: &Scaling) -> Option<Precision> {
    match &scaling.scale.scaling {
        Some(outer) => scale_precision(outer),
        None => Precision::of(&scaling.scale),
    }
}

/// How far off a scale may be, however small it is. The scale of a scale is multiplied by its code, and so is its error.
fn underflow_error(scaling: &Scaling) -> f32 {
    let scale = &scaling.scale;
    match &scale.scaling {
        Some(outer) => {
            let levels = scale.levels.table(scale.layout.bits);
            let largest = levels.into_iter().map(f32::abs).filter(|size| size.is_finite()).fold(1.0, f32::max);
            largest * underflow_error(outer)
        }
        None if scale.levels == Codebook::F16 => Precision::F16.least_half_step(),
        None => 0.0,
    }
}

/// The largest scale that its type may have rounded to zero, unless that depends on a second scale.
pub(super) fn largest_zeroed_scale(scaling: &Scaling) -> f32 {
    let scale = &scaling.scale;
    let levels = scale.levels.table(scale.layout.bits);
    let smallest = levels.into_iter().filter(|&level| level > 0.0 && scale.scaling.is_none()).reduce(f32::min);
    smallest.map_or_else(|| underflow_error(scaling), |smallest| smallest / 2.0)
}

/// The length of the blocks, if bitsandbytes quantized their scales after it had chosen the codes.
pub(super) fn nested_block(recipe: &Recipe) -> Option<u64> {
    match recipe.scaling.as_deref()? {
        Scaling { groups: Groups::Flat(length), scale, .. } if scale.scaling.is_some() => Some(*length),
        _ => None,
    }
}
