//! `scan`: the statistics and health of every weight.

mod health;
mod report;

use std::ops::Range;

use super::{Opened, ScanReport, Scanned};
use crate::finding::{self, Code, Finding, Severity, Status};
use crate::quant::Recipe;
use crate::values::{Measure, Stats, UNIT_ELEMENTS};

/// What has to be measured.
pub struct ScanPlan<'a> {
    opened: &'a Opened,
    pub units: Vec<Measure>,
    /// For each weight, the units of its values, of its scales, and of each activation scale.
    shares: Vec<Vec<Range<usize>>>,
}

impl<'a> ScanPlan<'a> {
    pub fn new(opened: &'a Opened) -> Self {
        let mut units = Vec::new();
        let mut plan = |recipe: Option<&Recipe>| {
            let start = units.len();
            if let Some(recipe) = recipe {
                units.extend(
                    recipe.whole().split(UNIT_ELEMENTS).map(|window| Measure { recipe: recipe.clone(), window }),
                );
            }
            start..units.len()
        };
        let shares = opened.weights.all.iter().map(|weight| {
            let Ok(values) = weight.recipe() else { return Vec::new() };
            let own = [Some(values), values.scaling.as_ref().map(|scaling| &scaling.scale)];
            own.into_iter()
                .chain(weight.activation_scales.iter().map(|(_, recipe)| Some(recipe)))
                .map(&mut plan)
                .collect()
        });
        Self { opened, shares: shares.collect(), units }
    }

    /// `results` has the outcome of each unit.
    pub fn report(&self, results: &[Result<Stats, String>], device: String, checked_at: String) -> ScanReport {
        let total = |share: &Range<usize>| {
            results[share.clone()].iter().try_fold(Stats::default(), |mut total, part| {
                total.merge(part.as_ref()?);
                Ok::<_, &String>(total)
            })
        };
        let weights = &self.opened.weights.all;
        let measured: Vec<Result<Vec<Stats>, &str>> = (weights.iter().zip(&self.shares))
            .map(|(weight, shares)| {
                weight.recipe().and_then(|_| shares.iter().map(|share| total(share).map_err(String::as_str)).collect())
            })
            .collect();
        let mut faults: Vec<Vec<Finding>> =
            weights.iter().zip(&measured).map(|(weight, stats)| health::faults(weight, stats)).collect();
        health::outliers(weights, &measured).into_iter().for_each(|(n, finding)| faults[n].push(finding));

        let tensors = (0..weights.len())
            .map(|n| Scanned::new(&weights[n], measured[n].as_ref().ok().map(|stats| &stats[0]), &faults[n]))
            .collect();
        let named =
            weights.iter().zip(faults).flat_map(|(weight, faults)| faults.into_iter().map(|fault| weight.blame(fault)));
        // What is wrong with a weight's scales is among the findings of its headers already.
        let named = named.filter(|finding| !matches!(finding.code, Code::ScaleMissing | Code::ScaleShape));
        let mut findings = self.opened.judge().1;
        findings.retain(|finding| finding.severity != Severity::Note || finding.tensor.is_none());
        findings.extend(finding::fold_tensors(named.collect()));
        findings.sort_by_key(|finding| finding.severity);
        ScanReport {
            status: Status::of(&findings),
            findings,
            source: self.opened.subject.name.clone(),
            checked_at,
            version: crate::VERSION.to_owned(),
            device,
            values: measured.iter().flatten().map(|stats| stats[0].count()).sum(),
            tensors,
        }
    }
}
