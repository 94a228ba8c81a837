//! What went wrong with the targets of a merge, in words.

use std::fmt;

use crate::check::compare::Row;
use crate::check::proof::{Flaw, how_far};
use crate::human;
use crate::name::family;
use crate::report::Change;
use crate::values::Fit;
use crate::verdict::{self, Code, Finding};

/// A strength within this of 1 does not explain a misfit.
const STRENGTH_TOLERANCE: f64 = 0.02;

/// Why a weight is not what the adapter should give.
#[derive(Clone, PartialEq)]
pub enum Fault {
    NotApplied,
    /// This multiple of the delta was added.
    Strength(f64),
    /// This many values are out of bounds.
    Misfits(u64),
    /// It is quantized, and not from what it should be.
    Quantized(Flaw),
}

impl Fault {
    fn of(fit: &Fit, is_unchanged: bool) -> Option<Self> {
        Some(match fit.strength() {
            _ if fit.misfits == 0 => return None,
            _ if is_unchanged => Self::NotApplied,
            Some(strength) if (strength - 1.0).abs() > STRENGTH_TOLERANCE => Self::Strength(strength),
            _ => Self::Misfits(fit.misfits),
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotApplied => write!(f, "the adapter was not applied"),
            Self::Strength(strength) => write!(f, "the delta has {strength:.2} times the strength that it should"),
            Self::Misfits(count) => write!(f, "{} beyond what rounding allows", human::count(*count, "value")),
            Self::Quantized(Flaw::Damage(damage)) => write!(f, "it is right but for {damage}"),
            Self::Quantized(Flaw::OtherSource { distance }) => {
                write!(f, "it was quantized from other values{}", how_far(*distance))
            }
            Self::Quantized(Flaw::Unbalanced(words)) => f.write_str(words),
            Self::Quantized(_) => write!(f, "the values are further off than quantizing explains"),
        }
    }
}

/// How one weight compares with what the adapter should give.
#[derive(Clone)]
pub struct Judgement {
    pub fault: Option<Fault>,
    /// Empty for a quantized weight.
    fit: Fit,
    is_unchanged: bool,
    /// The stored dtype is too coarse for most of its delta.
    is_rounded_away: bool,
}

impl Judgement {
    pub fn new(fit: Fit, row: &Row) -> Self {
        // Saved in another dtype, an untouched weight differs by rounding that has nothing of the delta in it.
        let shows_no_delta = fit.seen < 0.05 * fit.clear && fit.along.abs() < STRENGTH_TOLERANCE * fit.clear;
        let is_only_rounded = row.compared.format_change().is_some() && shows_no_delta;
        let is_unchanged = row.compared.change == Change::Identical || is_only_rounded;

        // The small values of a delta are most of its values, but a minor part of its squares.
        let is_mostly_unchanged =
            row.found().is_some_and(|found| found.difference.changed < found.difference.elements / 2);
        let tolerated_loss = if is_mostly_unchanged && fit.misfits == 0 { 0.1 } else { 0.5 };
        let is_rounded_away = fit.lost > tolerated_loss * fit.expected;
        Self { fault: Fault::of(&fit, is_unchanged), fit, is_unchanged, is_rounded_away }
    }

    pub fn of_quantized(fault: Option<Fault>) -> Self {
        let is_unchanged = fault == Some(Fault::NotApplied);
        Self { fault, fit: Fit::default(), is_unchanged, is_rounded_away: false }
    }
}

fn total_fit<'a>(targets: impl IntoIterator<Item = &'a (&'a str, Judgement)>) -> Fit {
    let mut total = Fit::default();
    targets.into_iter().for_each(|(_, judgement)| total.merge(&judgement.fit));
    total
}

/// The findings about all `targets`, each with its name.
pub fn of_targets(targets: &[(&str, Judgement)]) -> Vec<Finding> {
    let mut findings = Vec::from_iter(rounded_away(targets));
    if !targets.is_empty() && targets.iter().all(|(_, judgement)| judgement.is_unchanged) {
        findings.push(unchanged(targets));
        return findings;
    }
    for (family, members) in family::by_family(targets, |(name, _)| name) {
        for (code, is_unchanged) in [(Code::MergeTargetUnchanged, true), (Code::MergeDeltaMismatch, false)] {
            let is_so = |(_, judgement): &&(&str, Judgement)| {
                judgement.fault.is_some() && judgement.is_unchanged == is_unchanged
            };
            let faulty: Vec<_> = members.iter().copied().filter(is_so).collect();
            let Some((first, Judgement { fault: Some(of_first), .. })) = faulty.first() else { continue };
            let fault = Fault::of(&total_fit(faulty.iter().copied()), is_unchanged).unwrap_or(of_first.clone());
            let message = format!("{family}: in {} of {}, {fault}", faulty.len(), members.len());
            findings.push(Finding::error(code, message).on_tensor(first));
        }
    }
    verdict::fold_tensors(findings)
}

/// No file records the strength at which a LoRA was fused, so this tells it if all `targets` agree on another than `given`.
pub fn of_strength(targets: &[(&str, Judgement)], given: f32) -> Option<Finding> {
    let found = total_fit(targets).strength()?;
    let agrees = |(_, judgement): &(&str, Judgement)| match judgement.fault {
        Some(Fault::Strength(own)) => (own / found - 1.0).abs() <= STRENGTH_TOLERANCE,
        // A faint delta does not show its strength.
        Some(Fault::Misfits(_)) | None => judgement.fit.strength().is_none(),
        Some(_) => false,
    };
    let strength = human::real((found * f64::from(given) * 1000.0).round() / 1000.0);
    let message = format!(
        "the adapter was fused at strength {strength}, and not at {given}; if that is meant, pass --strength {strength}"
    );
    let is_other = (found - 1.0).abs() > STRENGTH_TOLERANCE && targets.iter().all(agrees);
    is_other.then(|| Finding::error(Code::MergeDeltaMismatch, message))
}

/// Other prefixes in the adapter are usual, and matter only if a merge skipped modules for them.
pub fn of_renamed(renamed: &[String], targets: &[(&str, Judgement)]) -> Vec<Finding> {
    let was_skipped = targets.iter().any(|(_, judgement)| judgement.fault == Some(Fault::NotApplied));
    let finding = |sentence: &String| match was_skipped {
        true => Finding::warning(
            Code::AdapterUnmatched,
            format!("{sentence}; a merge that uses the adapter's names skips them"),
        ),
        false => Finding::note(Code::Renamed, sentence),
    };
    renamed.iter().map(finding).collect()
}

fn rounded_away(targets: &[(&str, Judgement)]) -> Option<Finding> {
    let affected: Vec<_> = targets.iter().filter(|(_, judgement)| judgement.is_rounded_away).collect();
    let ((first, _), total) = (affected.first()?, total_fit(affected.iter().copied()));
    let message = format!(
        "in {} of {}, most of the delta is too small for the stored dtype: {} of it, by its squares, is lost to \
         rounding; merge and save in F32",
        affected.len(),
        human::count(targets.len(), "target"),
        human::percent(total.lost / total.expected)
    );
    Some(Finding::warning(Code::MergeRoundedAway, message).on_tensor(first))
}

fn unchanged(targets: &[(&str, Judgement)]) -> Finding {
    let cause = if targets.iter().any(|(_, judgement)| judgement.fault.is_some()) {
        "the adapter was not loaded, or not merged before saving"
    } else if total_fit(targets).expected == 0.0 {
        "the adapter's delta is all zero, so it was never trained or saved wrongly"
    } else {
        "all of the delta was lost to rounding"
    };
    Finding::error(
        Code::MergeUnchanged,
        format!("the merge changed none of its {}: {cause}", human::count(targets.len(), "target")),
    )
}
