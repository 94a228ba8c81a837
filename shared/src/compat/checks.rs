//! The predecessors of the checks that read values or whole files.
//!
//! A plan here keeps its inputs, and plans again to report, since a check borrows its checkpoints.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::opened::Opened;
use super::reports::{DiffReport, Report, ScanReport, VerifyReport};
use super::units::{Compare, Measure};
use crate::check::{CheckpointPair, DiffCheck, HashTask, LoraAdapter, MergeCheck, ScanCheck, VerifyCheck};
use crate::checkpoint::{Input, Placement, Sighted};
use crate::model::Ties;
use crate::request::{Extent, VerifyRequest};
use crate::source::{Hashed, Location, Source, SourceError};
use crate::values::{CompareUnit, Comparison, Difference, Measurement, RowBands, Stats};
use crate::verdict::Finding;

/// The outcome of each new unit, given the `results` of those that `have_old_form`.
fn outcomes<Old, New>(
    have_old_form: impl Iterator<Item = bool>,
    results: &[Result<Old, String>],
    convert: impl Fn(&Old) -> New,
) -> Vec<Result<New, String>> {
    let mut results = results.iter();
    let outcome = |has_old_form: bool| match has_old_form.then(|| results.next()).flatten() {
        Some(result) => result.as_ref().map(&convert).map_err(String::clone),
        None => Err("only the newer checks read a tensor that is stored in this way".to_owned()),
    };
    have_old_form.map(outcome).collect()
}

fn comparisons(units: &[CompareUnit], results: &[Result<Difference, String>]) -> Vec<Result<Comparison, String>> {
    // A difference does not tell on which side its NaN are, so they all count as new.
    let convert =
        |&difference: &Difference| Comparison { difference, new_nan: difference.non_finite, ..Comparison::default() };
    outcomes(units.iter().map(|unit| Compare::of(unit).is_some()), results, convert)
}

/// A verification that lacks only its digests. Prefer [`VerifyCheck`].
pub struct Verification(VerifyCheck);

impl Verification {
    /// `progress` is that of [`crate::checkpoint::Survey::run`].
    pub async fn prepare(
        source: &dyn Source,
        request: &VerifyRequest,
        progress: impl FnMut(&Sighted, usize, usize),
    ) -> Result<Self, SourceError> {
        VerifyCheck::prepare(source, request, progress).await.map(Self)
    }

    pub fn tasks(&self) -> Vec<HashTask> {
        self.0.tasks()
    }

    /// `hashes` has the outcome of each of its tasks.
    pub fn report(&self, hashes: &HashMap<Location, Result<Hashed, String>>, checked_at: String) -> VerifyReport {
        let Report::Verify(report) = self.0.report(hashes, checked_at).into() else {
            unreachable!("a check keeps its kind")
        };
        report
    }
}

/// What has to be measured. Prefer [`ScanCheck`].
pub struct ScanPlan<'a> {
    opened: &'a Opened,
    pub units: Vec<Measure>,
}

impl<'a> ScanPlan<'a> {
    pub fn new(opened: &'a Opened) -> Self {
        let checkpoint = opened.successor();
        let check = ScanCheck::new(&checkpoint);
        let (values, scales) =
            (check.units().iter().filter_map(Measure::of), check.units().iter().filter_map(Measure::of_scales));
        Self { opened, units: values.chain(scales).collect() }
    }

    /// `results` has the outcome of each unit.
    pub fn report(&self, results: &[Result<Stats, String>], device: String, checked_at: String) -> ScanReport {
        let checkpoint = self.opened.successor();
        let check = ScanCheck::new(&checkpoint);
        let measurement = |stats: &Stats| Measurement::new(*stats, RowBands::default());
        let has_predecessor = || check.units().iter().map(|unit| Measure::of(unit).is_some());
        let mut of_scales = results.iter().skip(has_predecessor().filter(|has| *has).count());
        let mut results = outcomes(has_predecessor(), results, measurement);
        for (_, result) in check.units().iter().zip(&mut results).filter(|(unit, _)| Measure::of_scales(unit).is_some())
        {
            match (of_scales.next(), &mut *result) {
                (Some(Ok(scales)), Ok(measurement)) => measurement.bad_scales = Some(Box::new(*scales)),
                (Some(Err(why)), _) => *result = Err(why.clone()),
                _ => {}
            }
        }
        let Report::Scan(report) = check.report(&results, device, checked_at).into() else {
            unreachable!("a check keeps its kind")
        };
        report
    }
}

/// The two checkpoints of a comparison. Prefer [`CheckpointPair`].
pub struct Sides {
    pub base: Opened,
    pub other: Opened,
    ties: Ties,
    settings: Vec<Finding>,
}

impl Sides {
    /// The root of `placement` is the base's. `progress` is that of [`crate::checkpoint::Survey::run`].
    pub async fn open(
        source: &dyn Source,
        base: &Input,
        other: &Input,
        placement: &Placement,
        progress: impl Fn(&Sighted, usize, usize),
    ) -> Result<Self, SourceError> {
        let CheckpointPair { base, other, ties, settings, .. } =
            CheckpointPair::open(source, base, other, placement, progress).await?;
        Ok(Self { base: base.into(), other: other.into(), ties, settings })
    }

    fn successor(&self) -> CheckpointPair {
        CheckpointPair {
            base: self.base.successor(),
            other: self.other.successor(),
            options: Default::default(),
            declares_transforms: false,
            ties: self.ties.clone(),
            settings: self.settings.clone(),
        }
    }
}

/// Prefer [`DiffCheck`].
pub struct DiffPlan<'a> {
    sides: &'a Sides,
    extent: Extent,
    units: Vec<Compare>,
}

/// The patterns are known only when it reports, so it plans both for none and for one that matches all.
fn units_for_any_patterns(checkpoints: &CheckpointPair, extent: Extent) -> IndexMap<String, CompareUnit> {
    let checks = [&[][..], &["**".to_owned()]].map(|patterns| DiffCheck::new(checkpoints, extent, patterns));
    checks.iter().flat_map(DiffCheck::units).map(|unit| (key(unit), unit.clone())).collect()
}

fn key(unit: &CompareUnit) -> String {
    serde_json::to_string(unit).expect("plain data serialises")
}

impl<'a> DiffPlan<'a> {
    pub fn new(sides: &'a Sides, extent: Extent) -> Self {
        let units = units_for_any_patterns(&sides.successor(), extent).values().filter_map(Compare::of).collect();
        Self { sides, extent, units }
    }

    pub fn units(&self) -> &[Compare] {
        &self.units
    }

    /// `results` has the outcome of each unit. With `only_changed`, weights that match one of its
    /// patterns may differ, and the others must keep even their format.
    pub fn report(
        &self,
        results: &[Result<Difference, String>],
        only_changed: &[String],
        checked_at: String,
    ) -> DiffReport {
        let checkpoints = self.sides.successor();
        let (keys, units): (Vec<String>, Vec<CompareUnit>) =
            units_for_any_patterns(&checkpoints, self.extent).into_iter().unzip();
        let by_unit: HashMap<String, _> = keys.into_iter().zip(comparisons(&units, results)).collect();

        let check = DiffCheck::new(&checkpoints, self.extent, only_changed);
        let results: Vec<_> = check.units().iter().map(|unit| by_unit[&key(unit)].clone()).collect();
        let Report::Diff(report) = check.report(&results, checked_at).into() else {
            unreachable!("a check keeps its kind")
        };
        report
    }
}

/// A PEFT LoRA adapter. Prefer [`LoraAdapter`].
pub struct Adapter {
    pub opened: Opened,
    config: serde_json::Value,
}

impl Adapter {
    /// `at` is its folder, or a file in it.
    pub async fn read(source: &dyn Source, at: &Location) -> Result<Self, SourceError> {
        let LoraAdapter { checkpoint, config, .. } = LoraAdapter::read(source, at).await?;
        Ok(Self { opened: checkpoint.into(), config })
    }

    fn successor(&self) -> LoraAdapter {
        LoraAdapter::new(self.opened.successor(), self.config.clone())
    }
}

/// Prefer [`MergeCheck`].
pub struct MergePlan<'a> {
    sides: &'a Sides,
    adapter: &'a Adapter,
    units: Vec<Compare>,
}

impl<'a> MergePlan<'a> {
    pub fn new(sides: &'a Sides, adapter: &'a Adapter) -> Self {
        let units =
            MergeCheck::new(&sides.successor(), &adapter.successor()).units().iter().filter_map(Compare::of).collect();
        Self { sides, adapter, units }
    }

    pub fn units(&self) -> &[Compare] {
        &self.units
    }

    /// `results` has the outcome of each unit.
    pub fn report(&self, results: &[Result<Difference, String>], checked_at: String) -> DiffReport {
        let (checkpoints, adapter) = (self.sides.successor(), self.adapter.successor());
        let check = MergeCheck::new(&checkpoints, &adapter);
        let Report::CheckMerge(report) = check.report(&comparisons(check.units(), results), checked_at).into() else {
            unreachable!("a check keeps its kind")
        };
        report
    }
}
