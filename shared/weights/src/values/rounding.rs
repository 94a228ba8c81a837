//! How far a quantized weight may be from its source. `docs/quantized.md` has the rule and its calibration.

use super::{Comparison, Difference};
use crate::dtype::DType;
use crate::quant::{Codebook, Groups, Recipe, Weight};

/// A format may be this many times worse than on Gaussian weights. Real weights have heavier tails,
/// and GPTQ or an importance matrix trade error in the weights for less in the outputs.
const MARGIN: f64 = 2.5;

/// Integers that share a scale among more values than this suffer from every outlier among them.
const FINE_GROUP: u64 = 128;
const COARSE_MARGIN: f64 = 5.0;

/// GPTQ moves values to make up for the errors of others, which adds up to this much to a format's bound.
const CALIBRATED_MARGIN: f64 = 1.6;

/// No format may be further off than this. A weight that was zeroed has an error of 1.
const LARGEST_ERROR: f64 = 0.85;

/// The ternary types scale by the largest value of a block, so most values of an ordinary model round to zero.
const TERNARY_ERROR: f64 = 0.98;

/// A gain this far from 1 is no rounding, whatever the format.
const GAIN_TOLERANCE: f64 = 0.05;

/// The largest relative L2 error that a format explains.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ErrorBound(pub f64);

impl ErrorBound {
    pub const LOOSEST: Self = Self(LARGEST_ERROR);

    /// `None` for a plain float of 16 bits or more, or a plain integer: those must match value by value.
    pub fn of(weight: &Weight) -> Option<Self> {
        if matches!(weight.dtype, DType::Tq1_0 | DType::Tq2_0) {
            return Some(Self(TERNARY_ERROR));
        }
        let usual = match weight.values().ok().and_then(|view| view.recipes().first().copied()) {
            Some(recipe) => usual_error(recipe)?,
            // A rotated weight has no recipe, and one scale for a whole row or more.
            None if !weight.stored.is_empty() => gaussian_error(weight.bits_per_weight()? as u8) * COARSE_MARGIN,
            None if weight.is_quantized() => grid_error(weight.bits_per_weight()? as u8),
            None => return None,
        };
        Some(Self((MARGIN * usual).min(LARGEST_ERROR)))
    }

    /// Whether rounding to this format explains all that was `found` between a source and its quantization.
    pub fn admits(self, found: &Comparison) -> bool {
        is_within(&found.difference, self.0) && !self.has_ruined_stretch(found)
    }

    /// The same for values that each have their nearest level. Their gain is then that of rounding, whatever it is.
    pub fn admits_rounded(self, found: &Comparison) -> bool {
        found.difference.relative_error().is_some_and(|error| error <= self.0) && !self.has_ruined_stretch(found)
    }

    /// The same if values were moved on purpose. Some sound rows are then far from their source.
    pub fn admits_calibrated(self, found: &Comparison) -> bool {
        is_within(&found.difference, (CALIBRATED_MARGIN * self.0).min(LARGEST_ERROR))
    }

    /// Whether values that each have their nearest level are off for coarse scales, and not for scales that clip them.
    /// Rounding shrinks a weight by no more than about the square of its error, and clipping by far more.
    pub fn is_only_coarse(self, found: &Comparison) -> bool {
        let (error, gain) = (found.difference.relative_error(), found.difference.gain());
        let is_clipped = error.zip(gain).is_none_or(|(error, gain)| 1.0 - gain > 2.0 * error * error);
        !is_clipped && is_within(&found.difference, LARGEST_ERROR) && !self.has_ruined_stretch(found)
    }

    /// One lost row hardly moves the error of a whole matrix, so it is looked for by itself. In the
    /// coarsest formats even sound rows look ruined.
    fn has_ruined_stretch(self, found: &Comparison) -> bool {
        let mean_square = found.difference.base_squares / found.difference.elements.max(1) as f64;
        self.0 < LARGEST_ERROR && found.ruined_mean_square > 0.25 * mean_square
    }
}

fn is_within(difference: &Difference, bound: f64) -> bool {
    let is_close = difference.relative_error().is_some_and(|error| error <= bound);
    is_close && difference.non_finite == 0 && !has_wrong_gain(difference)
}

/// Rounding keeps the size of the values, but for a shrinkage by about the square of its error.
fn has_wrong_gain(difference: &Difference) -> bool {
    let (Some(gain), Some(cosine)) = (difference.gain(), difference.cosine()) else { return false };
    let squared_error = 1.0 - cosine * cosine;
    (gain - 1.0).abs() > GAIN_TOLERANCE + 1.5 * squared_error
}

fn usual_error(recipe: &Recipe) -> Option<f64> {
    // A float's error follows the size of each value, so the size of its groups does not matter.
    match recipe.levels {
        Codebook::E4M3 | Codebook::E4M3Fnuz => return Some(0.027),
        Codebook::E5M2 | Codebook::E5M2Fnuz => return Some(0.053),
        Codebook::E2M1 => return Some(0.115),
        _ => {}
    }
    let group = match &recipe.scaling.as_ref()?.groups {
        Groups::Tiles { height, width, .. } => height.saturating_mul(*width),
        Groups::Flat(length) => *length,
        Groups::Indexed(_) => recipe.size[1] / recipe.scaling.as_ref()?.scale.size[1].max(1),
    };
    Some(gaussian_error(recipe.layout.bits) * if group > FINE_GROUP { COARSE_MARGIN } else { 1.0 })
}

/// A block type without a recipe is known by its size alone.
fn grid_error(bits: u8) -> f64 {
    match bits {
        // That of IQ2_XXS on trained weights. It puts the IQ2 types among the coarsest, as their
        // importance matrix gives up most of some sound rows.
        2 => 0.36,
        _ => gaussian_error(bits),
    }
}

/// The relative error of the usual formats with integer codes of `bits` bits, on Gaussian weights.
fn gaussian_error(bits: u8) -> f64 {
    match bits {
        0 | 1 => 0.6,
        2 => 0.33,
        3 => 0.2,
        4 => 0.1,
        5 => 0.045,
        6 => 0.022,
        7 => 0.012,
        _ => 0.007,
    }
}
