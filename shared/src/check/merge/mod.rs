//! `check-merge`: whether a checkpoint is its base with a LoRA adapter merged in, and nothing else.

mod adapter;
mod judgement;
mod locate;
mod targets;

pub use adapter::Adapter;

use self::judgement::{Judgement, of_targets};
use self::targets::{Target, Targets};
use super::diff::pairing::{Pair, Side, is_embedding, is_head};
use super::diff::plan::{Plan, Share, total};
use super::{Change, Compared, DiffReport, Extent, Sides, diff};
use crate::finding::{Code, Finding, Status};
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
    /// Those of the two checkpoints, and then what only the adapter has.
    pairs: Vec<Pair<'a>>,
    /// For each pair. The second share, if any, compares it with the base where the first does not.
    duties: Vec<(Duty, Share, Option<Share>)>,
    findings: Vec<Finding>,
    /// Some changes may be the work of adapter tensors that could not be placed.
    is_partly_understood: bool,
    /// Then it may change even vectors.
    has_no_lora: bool,
}

impl<'a> MergePlan<'a> {
    pub fn new(sides: &'a Sides, adapter: &'a Adapter) -> Self {
        let (mut plan, contents) = (Plan::new(sides, Extent::Full), adapter.contents());
        let Targets { mut by_name, mut findings } = Targets::new(adapter, &contents, sides);
        let mut pairs = plan.pairing.pairs.clone();
        let mut duties = Vec::new();
        for pair in &pairs {
            let (base, merged) = match *pair {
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
                    (duty, expect(&mut plan, start, merged, &target), target.saved.map(|_| plan.compare_pair(pair)))
                }
                _ => (duty, plan.compare_pair(pair), None),
            });
        }
        let (has_no_lora, is_partly_understood) = (contents.loras.is_empty(), Status::of(&findings) != Status::Passed);
        if let Some(variant) = adapter.variant() {
            findings.push(Finding::not_checked(format!(
                "the adapter uses {variant}, so what it should give is not computed"
            )));
        } else if !is_partly_understood {
            // What is left was trained, and is in neither checkpoint. A head may live on as the embedding.
            let embedding = sides
                .other
                .weights
                .all
                .iter()
                .find(|weight| is_embedding(&weight.name) && sides.tied[1] != Some(false));
            for (name, copy) in by_name.into_iter().filter_map(|(name, target)| Some((name, target.saved?))) {
                let pair = match embedding.filter(|twin| is_head(&name) && twin.shape == copy.shape) {
                    _ if sides.other.weights.hidden.may_hold(&name) => {
                        Pair::Unsure(Side::Base, copy, "it may be in a shard that could not be read")
                    }
                    Some(twin) => Pair::Tied { side: Side::Base, copy, twin },
                    None => Pair::Only(Side::Base, copy),
                };
                duties.push((Duty::Replace, plan.compare_pair(&pair), None));
                pairs.push(pair);
            }
        }
        let is_partly_understood = is_partly_understood || has_no_lora && adapter.variant().is_some();
        Self { plan, adapter, pairs, duties, findings, is_partly_understood, has_no_lora }
    }

    pub fn units(&self) -> &[Compare] {
        &self.plan.units
    }

    /// `results` has the outcome of each unit.
    pub fn report(&self, results: &[Result<Difference, String>], checked_at: String) -> DiffReport {
        let judged: Vec<(Compared, Duty, Option<Judgement>)> = (self.pairs.iter().zip(&self.duties))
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
            (_, Change::Changed)
                if self.is_partly_understood
                    && tensor.remark.is_none()
                    && tensor.base.as_ref().is_some_and(|form| form.shape.len() > 1 || self.has_no_lora) =>
            {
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
