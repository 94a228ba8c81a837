//! What went wrong with the targets of a merge, in words.

use crate::check::{Change, Compared};
use crate::finding::{self, Code, Finding};
use crate::table::Tone;
use crate::values::Fit;
use crate::{family, human};

#[derive(Clone, Copy)]
pub struct Judgement {
    pub fit: Fit,
    is_unchanged: bool,
}

impl Judgement {
    pub fn new(fit: Fit, tensor: &Compared) -> Self {
        // Saved in another dtype, an untouched weight differs by rounding that has nothing of the delta in it.
        let is_only_rounded =
            tensor.format_change().is_some() && fit.seen < 0.05 * fit.clear && fit.along.abs() < 0.02 * fit.clear;
        Self { fit, is_unchanged: tensor.change == Change::Identical || is_only_rounded }
    }

    pub fn fault(self) -> String {
        match self.fit.strength() {
            _ if self.is_unchanged => "the adapter was not applied".to_owned(),
            Some(strength) if (strength - 1.0).abs() > 0.02 => {
                format!("the delta has {strength:.2} times the strength that it should")
            }
            _ => format!("{} beyond what rounding allows", human::count(self.fit.misfits, "value")),
        }
    }
}

pub fn of_targets(targets: &[(&Compared, Judgement)]) -> Vec<Finding> {
    let sum = |of: fn(&Fit) -> f64| targets.iter().map(|(_, judgement)| of(&judgement.fit)).sum::<f64>();
    let (expected, lost) = (sum(|fit| fit.expected), sum(|fit| fit.lost));
    let mut findings = Vec::new();
    if lost > 0.5 * expected {
        let message = format!(
            "{} of the delta, by its squares, is too small for the stored dtype and is lost to rounding; \
             merge and save in F32",
            human::percent(lost / expected)
        );
        findings.push(Finding::warning(Code::MergeRoundedAway, message));
    }
    if !targets.is_empty() && targets.iter().all(|(_, judgement)| judgement.is_unchanged) {
        let cause = match targets.iter().any(|(tensor, _)| tensor.tone == Tone::Bad) {
            true => "the adapter was not loaded, or not merged before saving",
            false if expected == 0.0 => "the adapter's delta is all zero, so it was never trained or saved wrongly",
            false => "all of the delta was lost to rounding",
        };
        findings.push(Finding::error(
            Code::MergeUnchanged,
            format!("the merge changed none of its {}: {cause}", human::count(targets.len(), "target")),
        ));
        return findings;
    }
    for (family, members) in family::by_family(targets, |(tensor, _)| &tensor.name) {
        for (code, is_unchanged) in [(Code::MergeTargetUnchanged, true), (Code::MergeDeltaMismatch, false)] {
            let faulty: Vec<_> = members
                .iter()
                .filter(|(tensor, judgement)| tensor.tone == Tone::Bad && judgement.is_unchanged == is_unchanged)
                .collect();
            let Some((first, _)) = faulty.first() else { continue };
            let mut fit = Fit::default();
            faulty.iter().for_each(|(_, judgement)| fit.merge(&judgement.fit));
            let message = format!(
                "{family}: in {} of {}, {}",
                faulty.len(),
                members.len(),
                Judgement { fit, is_unchanged }.fault()
            );
            findings.push(Finding::error(code, message).on_tensor(&first.name));
        }
    }
    finding::fold_tensors(findings)
}
