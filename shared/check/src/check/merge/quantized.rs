//! Judges a merged weight that was quantized. `docs/comparing.md` has the rule.

use super::judgement::Fault;
use super::plan::Duty;
use crate::check::compare::Row;
use crate::ids::Side;
use crate::report::Change;
use crate::values::{Comparison, ErrorBound};

/// The delta's strength may differ from 1 by this, and by so many of its standard errors.
const STRENGTH_TOLERANCE: f64 = 0.1;
const STANDARD_ERRORS: f64 = 5.0;

/// With a standard error above this, half the delta could pass for all of it.
const LARGEST_STANDARD_ERROR: f64 = 0.05;

pub enum Outcome {
    Fits,
    Unknown(String),
    Fault(Fault),
}

/// `found` compares the weight of `row` with what it should be before it is quantized.
pub fn judge(row: &Row, duty: Duty, bound: ErrorBound, found: &Comparison) -> Outcome {
    if duty == Duty::Adapt && row.compared.change == Change::Identical {
        return Outcome::Fault(Fault::NotApplied);
    }
    let outcome = if duty == Duty::Adapt { judge_strength(row, found) } else { Outcome::Fits };
    // A wrong strength names the cause, unless the values are nothing like what they should be.
    let is_alike = found.difference.non_finite == 0 && found.difference.cosine().is_some_and(|cosine| cosine > 0.7);
    let has_cause = is_alike && matches!(outcome, Outcome::Fault(_));
    if has_cause || bound.admits(found) { outcome } else { Outcome::Fault(Fault::BeyondFormat) }
}

fn judge_strength(row: &Row, found: &Comparison) -> Outcome {
    let Some((strength, error)) = found.trace.strength() else {
        return Outcome::Unknown("the adapter's delta for it is all zero".to_owned());
    };
    let tolerance = STRENGTH_TOLERANCE + STANDARD_ERRORS * error;
    let base_is_quantized = row.tensor_of(Side::Base).is_some_and(|base| ErrorBound::of(&base).is_some());
    if (strength - 1.0).abs() <= tolerance {
        match error <= LARGEST_STANDARD_ERROR {
            true => Outcome::Fits,
            false => {
                Outcome::Unknown("its delta is too faint to be seen once quantized; check the merge before that".into())
            }
        }
    } else if strength < 1.0 && base_is_quantized {
        // Values that lie on a format's grid fall back to it, even in a right merge.
        Outcome::Unknown("it lacks part of its delta, which quantizing a quantized base again may have lost".to_owned())
    } else if strength.abs() <= tolerance && tolerance < 0.5 {
        Outcome::Fault(Fault::NotApplied)
    } else {
        Outcome::Fault(Fault::Strength(strength))
    }
}
