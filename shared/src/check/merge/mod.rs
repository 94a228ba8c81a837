//! `check-merge`: whether a checkpoint is its base with a LoRA adapter merged in, and nothing else.

mod adapter;
mod targets;

pub use adapter::Adapter;

use self::targets::{Target, Targets};
use super::diff::pairing::{Pair, Side, is_embedding, is_head};
use super::diff::plan::{Plan, Share, total};
use super::diff::{self, Change, Compared, DiffReport, Extent, Sides};
use crate::family;
use crate::finding::{self, Code, Finding, Status};
use crate::human;
use crate::quant::{Weight, Window};
use crate::table::Tone;
use crate::values::{Compare, Delta, Difference, Fit, Precision};

/// What a weight has to be.
#[derive(Clone, Copy, PartialEq)]
enum Duty {
    /// As in the base, but for rounding to another dtype.
    Stay,
    /// The adapter's own copy.
    Replace,
    /// The base, or that copy, plus the adapter's delta.
    Adapt,
}

pub struct MergePlan<'a> {
    plan: Plan<'a>,
    adapter: &'a Adapter,
    /// For each pair. The second share, if any, compares it with the base where the first does not.
    duties: Vec<(Duty, Share, Option<Share>)>,
    findings: Vec<Finding>,
    /// Some changes may be the work of adapter tensors that could not be placed.
    is_partly_understood: bool,
}

impl<'a> MergePlan<'a> {
    pub fn new(sides: &'a Sides, adapter: &'a Adapter) -> Self {
        let (mut plan, contents) = (Plan::new(sides, Extent::Full), adapter.contents());
        let Targets { mut by_name, mut findings } =
            Targets::new(adapter, &contents, &sides.base.weights, sides.tied[0]);
        // Tied weights that are both saved change together.
        let ends: Vec<&Weight> = sides
            .base
            .weights
            .all
            .iter()
            .filter(|weight| sides.tied[0] == Some(true) && (is_head(&weight.name) || is_embedding(&weight.name)))
            .collect();
        if let Some(target) =
            ends.iter().find_map(|weight| by_name.get(&weight.name).filter(|target| target.saved.is_none())).cloned()
        {
            ends.iter().for_each(|weight| _ = by_name.entry(weight.name.clone()).or_insert(target.clone()));
        }
        let mut duties = Vec::new();
        for pair in plan.pairing.pairs.clone() {
            let (base, merged) = match pair {
                Pair::Both(base, merged) => (Some(base), Some(merged)),
                Pair::Only(Side::Other, merged) | Pair::Tied { side: Side::Other, copy: merged, .. } => {
                    (None, Some(merged))
                }
                Pair::Only(_, base) | Pair::Unsure(_, base, _) | Pair::Tied { copy: base, .. } => (Some(base), None),
            };
            let target = base.or(merged).and_then(|weight| by_name.remove(&weight.name)).unwrap_or_default();
            let duty = if target.product.is_some() {
                Duty::Adapt
            } else if target.saved.is_some() {
                Duty::Replace
            } else {
                Duty::Stay
            };
            duties.push(match (target.saved.or(base), merged) {
                (Some(start), Some(merged))
                    if start.shape == merged.shape && (duty != Duty::Stay || is_cast(start, merged)) =>
                {
                    (duty, expect(&mut plan, start, merged, &target), target.saved.map(|_| plan.compare_pair(&pair)))
                }
                _ => (duty, plan.compare_pair(&pair), None),
            });
        }
        let variant = adapter.variant();
        let mut absent: Vec<String> =
            by_name.into_keys().filter(|name| !is_head(name) || sides.tied[1] == Some(false)).collect();
        absent.sort();
        if let Some(variant) = &variant {
            findings.push(Finding::not_checked(format!(
                "the adapter uses {variant}, so what it should give is not computed"
            )));
        } else if !absent.is_empty() {
            findings.push(Finding::not_checked(format!(
                "the adapter has tensors that neither checkpoint has: {}",
                human::some(&absent)
            )));
        }
        let is_partly_understood =
            Status::of(&findings) != Status::Passed && (variant.is_none() || contents.loras.is_empty());
        Self { plan, adapter, duties, findings, is_partly_understood }
    }

    pub fn units(&self) -> &[Compare] {
        &self.plan.units
    }

    /// `results` has the outcome of each unit.
    pub fn report(&self, results: &[Result<Difference, String>], checked_at: String) -> DiffReport {
        let judged: Vec<(Compared, Duty, Option<Judgement>)> = (self.plan.pairing.pairs.iter().zip(&self.duties))
            .map(|(pair, (duty, share, against_base))| {
                let found = total(share, results);
                let shown = against_base.as_ref().map_or_else(|| found.clone(), |share| total(share, results));
                let mut tensor = self.plan.row(pair, shown);
                let judgement = found.as_ref().ok().and_then(|found| found.fit).map(|fit| Judgement::new(fit, &tensor));
                if let (Err(why), Change::Identical | Change::Changed) = (found, tensor.change) {
                    (tensor.change, tensor.remark) = (Change::NotChecked, Some(why));
                }
                (self.with_tone(tensor, *duty, judgement), *duty, judgement)
            })
            .collect();
        let mut findings = self.findings.clone();
        let targets: Vec<(&Compared, Judgement)> = judged
            .iter()
            .filter(|(_, duty, _)| *duty != Duty::Stay)
            .filter_map(|(tensor, _, judgement)| Some((tensor, (*judgement)?)))
            .collect();
        findings.extend(of_targets(&targets));
        let (fitting, all) = (
            targets.iter().filter(|(tensor, _)| tensor.tone != Tone::Bad).count(),
            self.duties.iter().filter(|(duty, ..)| *duty != Duty::Stay).count(),
        );
        let judged_names: std::collections::HashSet<String> =
            targets.iter().map(|(tensor, _)| tensor.name.clone()).collect();
        let tensors: Vec<Compared> = judged.into_iter().map(|(tensor, ..)| tensor).collect();
        findings.extend(diff::by_family(&tensors, |tensor| {
            !judged_names.contains(&tensor.name) && tensor.tone == Tone::Bad
        }));
        let cast = tensors
            .iter()
            .filter(|tensor| tensor.format_change().is_some() && tensor.tone != Tone::Bad)
            .map(|tensor| &tensor.name)
            .collect::<Vec<_>>();
        if !cast.is_empty() {
            findings.push(Finding::warning(
                Code::FormatChanged,
                format!("{} saved in another dtype: {}", human::count(cast.len(), "tensor"), human::some(&cast)),
            ));
        }
        let count = human::count(tensors.len(), "tensor");
        let report = self.plan.report(tensors, findings, checked_at, |status, counts| {
            let verdict = match status {
                Status::Passed => "The merge is what the adapter should give",
                Status::Failed => "The merge is not what the adapter should give",
                Status::Incomplete => "No fault was found, but not all of the merge could be checked",
            };
            format!("{verdict}. {fitting} of {} as expected. Of {count}: {counts}.", human::count(all, "target"))
        });
        DiffReport { adapter: Some(self.adapter.opened.subject.name.clone()), ..report }
    }

    fn with_tone(&self, tensor: Compared, duty: Duty, judgement: Option<Judgement>) -> Compared {
        let (tone, remark) = match (judgement, tensor.change) {
            (_, Change::NotChecked) => (Tone::Doubtful, None),
            (Some(Judgement { fit: Fit { misfits: 0, .. }, .. }), _) => match duty {
                Duty::Stay => (Tone::Good, Some("only rounded to another dtype".to_owned())),
                Duty::Replace => (Tone::Neutral, Some("the adapter's own copy".to_owned())),
                Duty::Adapt => (Tone::Neutral, Some("as the adapter should give".to_owned())),
            },
            (Some(judgement), _) if duty != Duty::Stay => (Tone::Bad, Some(judgement.fault())),
            (_, Change::Identical) => (Tone::Good, None),
            (_, Change::Changed) if self.is_partly_understood => {
                let remark = Some("it changed, perhaps by a part of the adapter that could not be placed".to_owned());
                return Compared { change: Change::NotChecked, tone: Tone::Doubtful, remark, ..tensor };
            }
            (_, Change::Changed) => {
                (Tone::Bad, tensor.remark.is_none().then(|| "the adapter does not touch it".to_owned()))
            }
            (_, Change::Added | Change::Removed) => (Tone::Bad, None),
        };
        Compared { tone, remark: remark.or(tensor.remark.clone()), ..tensor }
    }
}

fn is_cast(base: &Weight, merged: &Weight) -> bool {
    base.format != merged.format && base.recipe().is_ok() && merged.recipe().ok().and_then(Precision::of).is_some()
}

/// Plans the check that `merged` is `start` plus the target's product, if it has one.
fn expect(plan: &mut Plan, start: &Weight, merged: &Weight, target: &Target) -> Share {
    let (before, after) = (start.recipe()?, merged.recipe()?);
    let product = target.product.clone().transpose()?;
    let stored = Precision::of(after)
        .ok_or_else(|| format!("it is stored as {}, whose rounding has no bound here", merged.format))?;
    let delta = Delta {
        factors: None,
        first_row: 0,
        scale: 0.0,
        stored,
        arithmetic: stored,
        base_is_rounded: product.is_some() && start.format != merged.format,
    };
    let Some(product) = product else { return Ok(plan.add(before, after, before.whole(), Some(&delta))) };
    let first = plan.units.len();
    for (slice, factors) in (0..).zip(product.factors) {
        let (rows, arithmetic) =
            (factors[0].size[0], factors.iter().filter_map(Precision::of).fold(stored, Precision::coarser));
        let window = Window { rows: slice * rows..(slice + 1) * rows, columns: 0..before.size[1] };
        let delta = Delta {
            factors: Some(factors),
            first_row: window.rows.start,
            scale: product.scale,
            arithmetic,
            ..delta.clone()
        };
        plan.add(before, after, window, Some(&delta));
    }
    Ok(first..plan.units.len())
}

#[derive(Clone, Copy)]
struct Judgement {
    fit: Fit,
    is_unchanged: bool,
}

impl Judgement {
    fn new(fit: Fit, tensor: &Compared) -> Self {
        // Saved in another dtype, an untouched weight differs by rounding that has nothing of the delta in it.
        let is_only_rounded =
            tensor.format_change().is_some() && fit.seen < 0.05 * fit.expected && fit.along.abs() < 0.02 * fit.expected;
        Self { fit, is_unchanged: tensor.change == Change::Identical || is_only_rounded }
    }

    fn fault(self) -> String {
        match self.fit.strength() {
            _ if self.is_unchanged => "the adapter was not applied".to_owned(),
            Some(strength) if (strength - 1.0).abs() > 0.02 => {
                format!("the delta has {strength:.2} times the strength that it should")
            }
            _ => format!("{} beyond what rounding allows", human::count(self.fit.misfits, "value")),
        }
    }
}

fn of_targets(targets: &[(&Compared, Judgement)]) -> Vec<Finding> {
    let sum = |of: fn(&Fit) -> f64| targets.iter().map(|(_, judgement)| of(&judgement.fit)).sum::<f64>();
    let (expected, lost) = (sum(|fit| fit.expected), sum(|fit| fit.lost));
    let mut findings = Vec::new();
    if lost > 0.5 * expected {
        let message = format!(
            "{} of the delta, by its squares, is too small for the stored dtype and is lost to rounding; merge and save in F32",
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
