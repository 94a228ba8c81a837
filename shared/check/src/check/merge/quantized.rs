//! Judges a merged weight that was quantized. `docs/quantized.md` has the rule.

use super::judgement::Fault;
use super::plan::Duty;
use crate::check::compare::Row;
use crate::check::proof::{Flaw, Ruling, Standard};
use crate::ids::Side;
use crate::report::{Change, DeltaSurvival, Proof};
use crate::values::{Comparison, DeltaTrace, ErrorBound};

/// The delta's strength may differ from 1 by this, and by so many of its standard errors.
const STRENGTH_TOLERANCE: f64 = 0.1;
const STANDARD_ERRORS: f64 = 5.0;

/// With a standard error above this, half the delta could pass for all of it.
const LARGEST_STANDARD_ERROR: f64 = 0.05;

const TOO_FAINT: &str = "its delta is too faint to be seen once quantized; check the merge before that";

#[derive(Clone)]
pub enum Outcome {
    Fits(Proof),
    Unknown(String),
    Fault(Fault),
}

/// `found` compares the weight of `row` with what it should be before it is quantized.
pub fn judge(row: &Row, duty: Duty, standard: Standard, found: &Comparison) -> Outcome {
    let ruling = standard.judge(found);
    if duty != Duty::Adapt {
        return from_ruling(ruling);
    }
    // Codes that are the nearest to one set of values settle the matter, however faint the delta is.
    let has_codes_of_base = found.against_levels().is_some_and(|levels| !levels.differs_from_base);
    match ruling {
        _ if row.compared.change == Change::Identical => Outcome::Fault(Fault::NotApplied),
        Ruling::Right(..) if has_codes_of_base => Outcome::Unknown(TOO_FAINT.to_owned()),
        _ if has_codes_of_base => Outcome::Fault(Fault::NotApplied),
        Ruling::Right(Proof::Equal | Proof::Rounded, _) | Ruling::Wrong(Flaw::Damage(_)) => from_ruling(ruling),
        _ => judge_by_strength(row, ruling, found),
    }
}

pub fn from_ruling(ruling: Ruling) -> Outcome {
    match ruling {
        Ruling::Right(proof, _) => Outcome::Fits(proof),
        Ruling::Unproved(why) => Outcome::Unknown(why),
        Ruling::Wrong(flaw) => Outcome::Fault(Fault::Quantized(flaw)),
    }
}

/// Where the codes prove nothing, the errors of many values still cancel along the delta, and its strength remains.
fn judge_by_strength(row: &Row, ruling: Ruling, found: &Comparison) -> Outcome {
    let is_wrong = matches!(ruling, Ruling::Wrong(_));
    let unknown = |why: &str| Outcome::Unknown(why.to_owned());
    let is_alike = found.difference.non_finite == 0 && found.difference.cosine().is_some_and(|cosine| cosine > 0.7);
    let Some((strength, error)) = found.trace.as_ref().and_then(|trace| trace.strength()).filter(|_| is_alike) else {
        return if is_wrong { from_ruling(ruling) } else { unknown("the adapter's delta for it cannot be measured") };
    };
    let tolerance = STRENGTH_TOLERANCE + STANDARD_ERRORS * error;
    let has_right_strength = (strength - 1.0).abs() <= tolerance;
    let base_is_quantized = row.tensor_of(Side::Base).is_some_and(|base| ErrorBound::of(&base).is_some());
    if has_right_strength {
        if is_wrong || error <= LARGEST_STANDARD_ERROR { from_ruling(ruling) } else { unknown(TOO_FAINT) }
    } else if strength < 1.0 && base_is_quantized && !is_wrong {
        // Values that lie on a format's grid fall back to it, even in a right merge.
        unknown("it lacks part of its delta, which quantizing a quantized base again may have lost")
    } else if strength.abs() <= tolerance && tolerance < 0.5 {
        Outcome::Fault(Fault::NotApplied)
    } else {
        Outcome::Fault(Fault::Strength(strength))
    }
}

/// What is left of the delta in the weights for which this was `found`. `None` if none is quantized.
pub fn survival(found: impl Iterator<Item = Comparison>) -> Option<DeltaSurvival> {
    let (mut trace, mut error_squares) = (DeltaTrace::default(), 0.0);
    for Comparison { trace: own, difference, .. } in found {
        if let Some(own) = own {
            trace.merge(&own);
            error_squares += difference.gap_squares;
        }
    }
    let (kept, standard_error) = trace.strength()?;
    Some(DeltaSurvival { kept, standard_error, noise: (error_squares / trace.energy()).sqrt() })
}
