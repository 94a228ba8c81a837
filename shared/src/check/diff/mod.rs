//! `diff`: two checkpoints, weight by weight, whatever their sharding and formats.

pub(super) mod pairing;
pub(super) mod plan;
mod sides;

pub use sides::Sides;

use self::pairing::Pair;
use self::plan::{Plan, Share, total};
use super::{Change, Compared, DiffReport, Extent};
use crate::family;
use crate::finding::{self, Code, Finding, Severity, Status};
use crate::human;
use crate::table::Tone;
use crate::values::{Compare, Difference};

pub struct DiffPlan<'a> {
    plan: Plan<'a>,
    shares: Vec<Share>,
    /// The name and units of each activation scale that both sides have.
    activation_scales: Vec<(String, Share)>,
}

impl<'a> DiffPlan<'a> {
    pub fn new(sides: &'a Sides, extent: Extent) -> Self {
        let mut plan = Plan::new(sides, extent);
        let pairs = plan.pairing.pairs.clone();
        let shares = pairs.iter().map(|pair| plan.compare_pair(pair)).collect();
        let mut activation_scales = Vec::new();
        for pair in pairs {
            let Pair::Both(base, other) = pair else { continue };
            for (role, before) in &base.activation_scales {
                let after =
                    other.activation_scales.iter().find(|(own, after)| own == role && after.size == before.size);
                let share =
                    after.map(|(_, after)| plan.add(before, after, before.whole(), None)).ok_or_else(String::new);
                if share.is_ok() || base.format == other.format {
                    activation_scales.push((format!("{}.{role}", base.name.trim_end_matches(".weight")), share));
                }
            }
        }
        Self { plan, shares, activation_scales }
    }

    pub fn units(&self) -> &[Compare] {
        &self.plan.units
    }

    /// `results` has the outcome of each unit. With `only_changed`, weights that match one of its
    /// patterns may differ in any way, and the others must keep even their format.
    pub fn report(
        &self,
        results: &[Result<Difference, String>],
        only_changed: &[String],
        checked_at: String,
    ) -> DiffReport {
        let is_allowed = |name: &str| only_changed.iter().any(|pattern| family::matches_start(pattern, name));
        let rows = self
            .plan
            .pairing
            .pairs
            .iter()
            .zip(&self.shares)
            .map(|(pair, share)| self.plan.row(pair, total(share, results)));
        let judged = rows.map(|tensor| {
            let is_allowed =
                is_allowed(&tensor.name) || tensor.other.as_ref().is_some_and(|form| is_allowed(&form.name));
            let tone = match tensor.change {
                Change::Identical if tensor.format_change().is_none() => Tone::Good,
                _ if is_allowed => Tone::Neutral,
                _ if tensor.format_change().is_some() && !only_changed.is_empty() => Tone::Bad,
                Change::Identical => Tone::Good,
                Change::NotChecked => Tone::Doubtful,
                Change::Changed | Change::Added | Change::Removed => Tone::Bad,
            };
            Compared { tone, ..tensor }
        });
        let tensors: Vec<Compared> = judged.collect();

        let mut findings = by_family(&tensors, |_| true);
        let spoiled = tensors.iter().zip(&self.shares).filter(|(tensor, share)| {
            tensor.tone != Tone::Bad && total(share, results).is_ok_and(|found| found.non_finite > 0)
        });
        let spoiled = spoiled.map(|(tensor, _)| {
            Finding::warning(Code::NonFinite, tensor.remark.clone().unwrap_or_default()).about_tensor(&tensor.name)
        });
        findings.extend(finding::fold_tensors(spoiled.collect()));
        let recalibrated = self
            .activation_scales
            .iter()
            .filter(|(_, share)| total(share, results).map_or(true, |found| found.changed > 0));
        let recalibrated: Vec<&String> = recalibrated.map(|(name, _)| name).collect();
        if !recalibrated.is_empty() {
            let message = format!(
                "{} changed: {}",
                human::count(recalibrated.len(), "activation scale"),
                human::some(&recalibrated)
            );
            findings.push(Finding::note(Code::ActivationScale, message));
        }
        for pattern in only_changed
            .iter()
            .filter(|pattern| !tensors.iter().any(|tensor| family::matches_start(pattern, &tensor.name)))
        {
            let anywhere = format!("**.{pattern}");
            let hint = tensors
                .iter()
                .any(|tensor| family::matches_start(&anywhere, &tensor.name))
                .then(|| format!("; it matches from the start of a name, so try {anywhere:?}"));
            findings.push(Finding::warning(
                Code::UnusedPattern,
                format!("{pattern:?} matches no tensor{}", hint.unwrap_or_default()),
            ));
        }
        let (extent, converted) =
            (self.plan.extent, tensors.iter().filter(|tensor| tensor.format_change().is_some()).count());
        let total = human::count(tensors.len(), "tensor");
        self.plan.report(tensors, findings, checked_at, |status, counts| {
            let verdict = match (status, only_changed.join(", ")) {
                (Status::Incomplete, _) => "No difference that matters was found, but not all was compared".to_owned(),
                (Status::Passed, allowed) if allowed.is_empty() => "The checkpoints are identical in value".to_owned(),
                (Status::Failed, allowed) if allowed.is_empty() => "The checkpoints differ".to_owned(),
                (Status::Passed, allowed) => format!("Nothing outside {allowed} changed"),
                (Status::Failed, allowed) => format!("More than {allowed} changed"),
            };
            let formats = if converted > 0 {
                format!("; {} in another format", human::number(converted as u64))
            } else {
                String::new()
            };
            format!("{verdict}. Of {total}: {counts}{formats} ({extent}).")
        })
    }
}

/// A finding for each way in which the `included` members of a family differ.
pub(super) fn by_family(tensors: &[Compared], included: impl Fn(&Compared) -> bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (family, members) in family::by_family(tensors, |tensor| &tensor.name) {
        let mut tell = |code, is_so: &dyn Fn(&Compared) -> bool, what: &dyn Fn(&Compared) -> String| {
            let those: Vec<&&Compared> = members.iter().filter(|tensor| included(tensor) && is_so(tensor)).collect();
            let Some(worst) = those.iter().rev().max_by_key(|tensor| tensor.tone) else { return };
            // A change of format counts only where nothing graver is told of the same tensor.
            let is_fault = worst.tone == Tone::Bad && (code != Code::FormatChanged || worst.change != Change::Changed);
            let message = format!("{family}: {} of {} {}", those.len(), members.len(), what(worst));
            findings.push(
                Finding::new(code, if is_fault { Severity::Error } else { Severity::Note }, message)
                    .on_tensor(&worst.name),
            );
        };
        let remarked = |tensor: &Compared| {
            format!(
                "{}{}",
                tensor.change,
                tensor.remark.as_ref().map(|remark| format!(" ({remark})")).unwrap_or_default()
            )
        };
        for (code, change) in [
            (Code::TensorRemoved, Change::Removed),
            (Code::TensorAdded, Change::Added),
            (Code::TensorChanged, Change::Changed),
        ] {
            tell(code, &|tensor| tensor.change == change, &remarked);
        }
        let converted = |tensor: &Compared| {
            tensor
                .format_change()
                .map(|(base, other)| format!("changed format, from {base} to {other}"))
                .unwrap_or_default()
        };
        tell(Code::FormatChanged, &|tensor| tensor.format_change().is_some(), &converted);
    }
    finding::fold_tensors(findings)
}
