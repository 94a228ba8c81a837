//! What went wrong with the targets of a merge, in words.

use crate::report::{Change, Compared};
use crate::values::Fit;
use crate::verdict::{self, Code, Finding};
use crate::{family, human};

/// A strength within this of 1 does not explain a misfit.
const STRENGTH_TOLERANCE: f64 = 0.02;

/// How one weight compares with what the adapter should give.
#[derive(Clone, Copy)]
pub struct Judgement {
    fit: Fit,
    is_unchanged: bool,
}

impl Judgement {
    pub fn new(fit: Fit, tensor: &Compared) -> Self {
        // Saved in another dtype, an untouched weight differs by rounding that has nothing of the delta in it.
        let shows_no_delta = fit.seen < 0.05 * fit.clear && fit.along.abs() < STRENGTH_TOLERANCE * fit.clear;
        let is_only_rounded = tensor.format_change().is_some() && shows_no_delta;
        Self { fit, is_unchanged: tensor.change == Change::Identical || is_only_rounded }
    }

    pub fn fits(self) -> bool {
        self.fit.misfits == 0
    }

    pub fn fault(self) -> String {
        match self.fit.strength() {
            _ if self.is_unchanged => "the adapter was not applied".to_owned(),
            Some(strength) if (strength - 1.0).abs() > STRENGTH_TOLERANCE => {
                format!("the delta has {strength:.2} times the strength that it should")
            }
            _ => format!("{} beyond what rounding allows", human::count(self.fit.misfits, "value")),
        }
    }
}

fn total_fit<'a>(targets: impl IntoIterator<Item = &'a (&'a str, Judgement)>) -> Fit {
    let mut total = Fit::default();
    targets.into_iter().for_each(|(_, judgement)| total.merge(&judgement.fit));
    total
}

/// The findings about all `targets`, each with its name.
pub fn of_targets(targets: &[(&str, Judgement)]) -> Vec<Finding> {
    let total = total_fit(targets);
    let mut findings = Vec::from_iter(rounded_away(&total));
    if !targets.is_empty() && targets.iter().all(|(_, judgement)| judgement.is_unchanged) {
        findings.push(unchanged(&total, targets.len()));
        return findings;
    }
    for (family, members) in family::by_family(targets, |(name, _)| name) {
        for (code, is_unchanged) in [(Code::MergeTargetUnchanged, true), (Code::MergeDeltaMismatch, false)] {
            let is_so =
                |(_, judgement): &&(&str, Judgement)| !judgement.fits() && judgement.is_unchanged == is_unchanged;
            let faulty: Vec<_> = members.iter().copied().filter(is_so).collect();
            let Some((first, _)) = faulty.first() else { continue };
            let fault = Judgement { fit: total_fit(faulty.iter().copied()), is_unchanged }.fault();
            let message = format!("{family}: in {} of {}, {fault}", faulty.len(), members.len());
            findings.push(Finding::error(code, message).on_tensor(first));
        }
    }
    verdict::fold_tensors(findings)
}

/// Other prefixes in the adapter are usual, and matter only if a merge skipped modules for them.
pub fn of_renamed(renamed: &[String], targets: &[(&str, Judgement)]) -> Vec<Finding> {
    let was_skipped = targets.iter().any(|(_, judgement)| judgement.is_unchanged && !judgement.fits());
    let finding = |sentence: &String| match was_skipped {
        true => Finding::warning(
            Code::AdapterUnmatched,
            format!("{sentence}; a merge that uses the adapter's names skips them"),
        ),
        false => Finding::note(Code::Renamed, sentence),
    };
    renamed.iter().map(finding).collect()
}

fn rounded_away(total: &Fit) -> Option<Finding> {
    (total.lost > 0.5 * total.expected).then(|| {
        let message = format!(
            "{} of the delta, by its squares, is too small for the stored dtype and is lost to rounding; \
             merge and save in F32",
            human::percent(total.lost / total.expected)
        );
        Finding::warning(Code::MergeRoundedAway, message)
    })
}

fn unchanged(total: &Fit, targets: usize) -> Finding {
    let cause = if total.misfits > 0 {
        "the adapter was not loaded, or not merged before saving"
    } else if total.expected == 0.0 {
        "the adapter's delta is all zero, so it was never trained or saved wrongly"
    } else {
        "all of the delta was lost to rounding"
    };
    Finding::error(
        Code::MergeUnchanged,
        format!("the merge changed none of its {}: {cause}", human::count(targets, "target")),
    )
}
