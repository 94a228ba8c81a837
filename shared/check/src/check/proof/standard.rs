//! The strongest rule that applies to a weight, and the ruling that follows from a comparison under it.

use super::method::{self, Method};
use super::ruling::{DamageKind, Flaw, Ruling};
use crate::check::causes::{Tolerance, of_working_copy};
use crate::check::compare::{Planner, UnitRange};
use crate::container::Holds;
use crate::dtype::DType;
use crate::model::TensorRef;
use crate::pairing::{Match, Operand};
use crate::report::Proof;
use crate::values::{Calibration, Comparison, ErrorBound, LevelFindings, LevelRule, Spots};

/// Fewer scales than this can agree with a wrong source by chance.
const ENOUGH_SCALES: u64 = 32;

/// A scale may underflow to zero under values that are this small beside the rest of their weight.
const NEGLIGIBLE_LOSS: f64 = 1e-3;

/// Calibration moves values both ways. A mean of this many steps is the mark of zero points that are off by one.
const LARGEST_DRIFT: f64 = 0.5;

/// Values that are further than this from the source are not those of a checkpoint related to it.
const FURTHEST_SIBLING: f64 = 0.7;

/// Misses in less than this share of the values, and in this many rows, are judged by how many steps they overshoot.
const RARE_SHARE: f64 = 0.02;
const SCATTERED_LINES: u64 = 4;
const NEAR_MISS: f64 = 0.15;

const TOO_COARSE: &str = "each value has its nearest level, but the scales are so coarse that its error is far above the \
    usual one of its format";
const UNDECLARED: &str = "its codes are not the nearest to its source, all over. Either it was made from another \
    checkpoint, or by a method that moves values and that its files do not declare; `--calibrated` vouches for that";

#[derive(Clone, Copy)]
pub struct Standard {
    pub tolerance: Tolerance,
    pub method: Method,
    /// Its columns have factors stored beside them, which multiply its errors too.
    has_stored_factors: bool,
    /// Its format is meant to have one scale for all values, so one outlier makes each step large.
    may_be_coarse: bool,
    /// The source is itself only a cast of what the output should be.
    has_rounded_source: bool,
}

impl Standard {
    /// The user may have `vouched` that the output was calibrated.
    pub fn new(both: &Match, vouched: bool) -> Self {
        let unquantized = || Self {
            tolerance: Tolerance::of(both),
            method: Method::Nearest,
            has_stored_factors: false,
            may_be_coarse: false,
            has_rounded_source: of_working_copy(both).is_some(),
        };
        Self::if_quantized(both.other.tensor, vouched).unwrap_or_else(unquantized)
    }

    pub fn if_quantized(output: TensorRef, vouched: bool) -> Option<Self> {
        let tolerance = Tolerance::Quantized(ErrorBound::of(&output)?);
        let has_stored_factors = output.unsmoothed().is_some();
        let may_be_coarse = output.holds == Holds::Graph;
        let method = Method::from_files(output, vouched);
        Some(Self { tolerance, method, has_stored_factors, may_be_coarse, has_rounded_source: false })
    }

    /// Plans the comparison that [`Standard::judge`] needs.
    pub fn plan(self, both: &Match, planner: &mut Planner) -> UnitRange {
        let units = Tolerance::plan(both, planner)?;
        if let Tolerance::Quantized(_) = self.tolerance
            && let Some(rule) = self.level_rule(&both.base, &both.other)
        {
            planner.hold_to_levels(units.clone(), &rule);
        }
        Ok(units)
    }

    /// `None` if the values of either side cannot be had.
    pub fn level_rule(self, source: &Operand, output: &Operand) -> Option<LevelRule> {
        source.view().ok()?;
        let has_levels = LevelRule::are_levels_known(&output.view().ok()?);
        let (source, output) = (source.tensor, output.tensor);
        // No file says in which dtype the model was loaded.
        let may_have_been_cast = source.dtype != DType::BF16;
        // Some libraries, such as torchao, round the reciprocal of a scale and multiply by that.
        let may_use_reciprocal = matches!(self.method, Method::Unknown | Method::AutoRound);
        // Factors that are stored beside a weight were multiplied in, and rounded themselves.
        let of_smoothing = if self.has_stored_factors { 3 } else { 0 };
        Some(LevelRule {
            has_levels,
            casts: u8::from(may_have_been_cast) + u8::from(may_use_reciprocal) + of_smoothing,
            is_of_ggml: method::is_of_ggml(output),
            may_round_either_way: self.method == Method::AutoRound,
            expects_misses: matches!(self.method, Method::Importance | Method::Calibrated { .. }),
            calibration: match self.method {
                Method::Calibrated { least_scale } => Some(Calibration { least_scale }),
                _ => None,
            },
            smoothed_norm: None,
            free_factors: None,
        })
    }

    pub fn judge(self, found: &Comparison) -> Ruling {
        match (&found.levels, self.tolerance) {
            _ if found.difference.changed == 0 => Ruling::Right(Proof::Equal, None),
            (Some(levels), _) => self.judge_levels(found, levels),
            (None, Tolerance::Quantized(bound)) => close_within(bound, found),
            (None, tolerance) if tolerance.admits(found) && self.has_rounded_source => Ruling::Right(
                Proof::Close,
                Some("it rounds to the source, which is a 16-bit copy of the master weights"),
            ),
            (None, tolerance) if tolerance.admits(found) => Ruling::Right(Proof::Equal, None),
            (None, _) => Ruling::Wrong(Flaw::TooFar),
        }
    }

    /// That on the error of a whole weight. Plain floats are judged by their cells alone.
    fn bound(self) -> ErrorBound {
        if let Tolerance::Quantized(bound) = self.tolerance { bound } else { ErrorBound::LOOSEST }
    }

    fn judge_levels(self, found: &Comparison, levels: &LevelFindings) -> Ruling {
        if let Some(ruling) = judge_losses(found, levels) {
            return ruling;
        }
        let (bound, distance) = (self.bound(), distance(found, levels));
        if found.against_levels().is_none() {
            return close_within(bound, found);
        }
        if levels.misses.is_empty() {
            let remark = (levels.requantized_lines > 0).then_some("by way of Q8_0");
            return match self.method {
                // The open cells would pass a scale that is far too small, if the codes were made with it.
                _ if !bound.admits_rounded(found) && !bound.is_only_coarse(found) => Ruling::Wrong(Flaw::UselessScales),
                _ if !bound.admits_rounded(found) && !self.has_stored_factors && !self.may_be_coarse => {
                    Ruling::Unproved(TOO_COARSE.to_owned())
                }
                Method::AutoRound => Ruling::Right(Proof::Close, Some("each code is within one step of its source")),
                _ => Ruling::Right(Proof::Rounded, remark),
            };
        }
        match self.method {
            Method::Calibrated { .. } => judge_calibrated(bound, found, levels),
            Method::Importance => close_within(bound, found),
            _ if are_misses_damage(found, levels) => Ruling::damaged(DamageKind::Codes, &levels.misses),
            Method::Unknown if bound.admits_calibrated(found) => Ruling::Unproved(UNDECLARED.to_owned()),
            _ if distance > Some(FURTHEST_SIBLING) => Ruling::Wrong(Flaw::TooFar),
            _ => Ruling::Wrong(Flaw::OtherSource { distance }),
        }
    }
}

/// The faults that no method and no factor explains: values that became NaN, or zero for lack of a scale.
pub fn judge_losses(found: &Comparison, levels: &LevelFindings) -> Option<Ruling> {
    let difference = &found.difference;
    if difference.non_finite > 0 || difference.other_squares == 0.0 && difference.base_squares > 0.0 {
        return Some(Ruling::Wrong(Flaw::TooFar));
    }
    let usual_size = (difference.base_squares / difference.elements.max(1) as f64).sqrt();
    (levels.largest_loss > NEGLIGIBLE_LOSS * usual_size).then(|| Ruling::damaged(DamageKind::ZeroScales, &levels.lost))
}

fn close_within(bound: ErrorBound, found: &Comparison) -> Ruling {
    if bound.admits(found) { Ruling::Right(Proof::Close, None) } else { Ruling::Wrong(Flaw::TooFar) }
}

fn judge_calibrated(bound: ErrorBound, found: &Comparison, levels: &LevelFindings) -> Ruling {
    let drift = levels.steps_off / found.difference.elements as f64;
    if drift.abs() > LARGEST_DRIFT {
        return Ruling::Wrong(Flaw::Drift(drift));
    }
    if !levels.wrong_scales.is_empty() {
        return match is_local(&levels.wrong_scales, found, levels) {
            true => Ruling::damaged(DamageKind::Scales, &levels.wrong_scales),
            // Calibration has moved the values further than another source would.
            false => Ruling::Wrong(Flaw::OtherSource { distance: None }),
        };
    }
    if !levels.ruined.is_empty() {
        return Ruling::damaged(DamageKind::Blocks, &levels.ruined);
    }
    let scales_prove_source = levels.judged_scales >= ENOUGH_SCALES;
    let bound = if scales_prove_source { ErrorBound::LOOSEST } else { bound };
    if !bound.admits_calibrated(found) {
        return Ruling::Wrong(Flaw::TooFar);
    }
    Ruling::Right(Proof::Close, scales_prove_source.then_some("its scales are those of its source"))
}

/// Another source that is near moves few values out of their cells, and those only just. Damage throws them far.
fn are_misses_damage(found: &Comparison, levels: &LevelFindings) -> bool {
    let (misses, difference) = (&levels.misses, &found.difference);
    let (count, elements) = (misses.count as f64, difference.elements as f64);
    // Rounding leaves a mean squared error of a twelfth of a squared step.
    let squared_step = 12.0 * difference.gap_squares / elements;
    let mean_overshoot = levels.distance_squares / count / (2.0 * squared_step);
    let is_rare = count < RARE_SHARE * elements;
    if is_rare && misses.lines >= SCATTERED_LINES {
        mean_overshoot > NEAR_MISS
    } else {
        is_local(misses, found, levels)
    }
}

/// Whether `spots` are damage. Another source leaves some in most rows, or a few each in many rows.
fn is_local(spots: &Spots, found: &Comparison, levels: &LevelFindings) -> bool {
    let are_close_together = spots.extent.elements() * 8 <= found.difference.elements;
    let are_in_most_rows = spots.lines * 2 > levels.lines && spots.count >= 8;
    let are_scattered = spots.lines >= 8 && spots.lines * 10 > levels.lines && spots.count < 3 * spots.lines;
    are_close_together || !(are_in_most_rows || are_scattered)
}

/// How far the values that were quantized are from the source, relative to that.
fn distance(found: &Comparison, levels: &LevelFindings) -> Option<f64> {
    Some((levels.distance_squares / found.difference.base_squares).sqrt()).filter(|distance| distance.is_finite())
}
