//! `scan`: the statistics and health of every weight.

mod fused_scales;
mod health;

use std::ops::Range;

pub(super) use health::is_mask;

use self::fused_scales::FusedScales;
use super::headers::{self, CheckedHeaders};
use crate::ids::Side;
use crate::model::{Checkpoint, TensorRef};
use crate::quant::{Values, Weight};
use crate::report::{Details, Report, ScanDetails, Scanned};
use crate::tensor::TensorView;
use crate::values::{ScanUnit, Stats, unit_windows};
use crate::verdict::{self, CheckDepth, Code, Finding, Inventory, Severity, State, Status};

/// Something for each part of a weight that is measured.
struct Parts<T> {
    values: T,
    /// Empty for a weight without scales.
    scales: T,
    activation_scales: Vec<T>,
}

/// The positions of each part's units.
type Planned = Parts<Range<usize>>;
type Measured = Parts<Stats>;

pub struct ScanCheck<'a> {
    checkpoint: &'a Checkpoint,
    units: Vec<ScanUnit>,
    /// For each weight, or why it cannot be measured.
    plans: Vec<Result<Planned, String>>,
    fused_scales: FusedScales,
}

impl<'a> ScanCheck<'a> {
    pub fn new(checkpoint: &'a Checkpoint) -> Self {
        let mut check = Self { checkpoint, units: Vec::new(), plans: Vec::new(), fused_scales: FusedScales::default() };
        check.plans = checkpoint.tensors(Side::Base).map(|tensor| check.plan(tensor)).collect();
        check.fused_scales = FusedScales::plan(&checkpoint.weights.all, |view| check.add_units(view));
        check
    }

    fn plan(&mut self, tensor: TensorRef) -> Result<Planned, String> {
        let view = tensor.view()?;
        let scaling = view.recipe().and_then(|recipe| recipe.scaling.as_ref());
        let scales = scaling.map(|scaling| TensorView::of_matrix(scaling.scale.clone()));
        let activation_scales =
            tensor.activation_scales.iter().map(|(_, recipe)| TensorView::of_matrix(recipe.clone()));
        Ok(Planned {
            values: self.add_units(&view),
            scales: scales.map_or(0..0, |scales| self.add_units(&scales)),
            activation_scales: activation_scales.map(|view| self.add_units(&view)).collect(),
        })
    }

    fn add_units(&mut self, view: &TensorView) -> Range<usize> {
        let first = self.units.len();
        let windows = unit_windows([view], &view.whole());
        self.units.extend(windows.into_iter().map(|window| ScanUnit { view: view.clone(), window }));
        first..self.units.len()
    }

    pub fn units(&self) -> &[ScanUnit] {
        &self.units
    }

    /// `results` has the outcome of each unit, and `device` names what computed them.
    pub fn report(&self, results: &[Result<Stats, String>], device: String, checked_at: String) -> Report {
        let mut inventory = Inventory::default();
        headers::list(&mut inventory, Side::Base, self.checkpoint);
        let mut findings = self.check_files(&mut inventory);

        let weights = &self.checkpoint.weights.all;
        let measured: Vec<Result<Measured, String>> = self.plans.iter().map(|plan| gather(plan, results)).collect();
        let mut faults: Vec<Vec<Finding>> = weights.iter().zip(&measured).map(faults_of).collect();
        for (position, finding) in health::outliers(weights, &measured) {
            faults[position].push(finding);
        }
        for (position, finding) in self.fused_scales.findings(weights, results) {
            faults[position].push(finding);
        }

        let (mut rows, mut of_weights) = (Vec::with_capacity(weights.len()), Vec::new());
        for ((tensor, measured), faults) in self.checkpoint.tensors(Side::Base).zip(&measured).zip(faults) {
            inventory.record(tensor.id, State::after(&faults));
            rows.push(row(&tensor, measured.as_ref().ok().map(|measured| &measured.values), &faults));
            // What is wrong with a weight's scales is among the findings of its headers already.
            let new = faults.into_iter().filter(|fault| !matches!(fault.code, Code::ScaleMissing | Code::ScaleShape));
            of_weights.extend(
                new.map(|fault| Finding { file: Some(tensor.file.to_string()), ..fault.about_tensor(&tensor.name) }),
            );
        }
        findings.extend(verdict::fold_tensors(of_weights));

        let values: u64 = measured.iter().flatten().map(|measured| measured.values.count()).sum();
        let depth = match (values, weights.len()) {
            (0, 0) => CheckDepth::Nothing,
            (0, _) => CheckDepth::Headers,
            _ => CheckDepth::Values,
        };
        let details = ScanDetails { source: self.checkpoint.name().to_owned(), device, values, tensors: rows };
        Report::new(inventory.finish(depth, findings), Details::Scan(details), checked_at)
    }

    fn check_files(&self, inventory: &mut Inventory) -> Vec<Finding> {
        let mut checked = CheckedHeaders::new(self.checkpoint);
        let excluded: Vec<usize> =
            checked.unread.iter().filter(|file| file.exclusion.is_some()).map(|file| file.index).collect();
        excluded.into_iter().for_each(|file| checked.forgive(file));
        checked.record_files(inventory, Side::Base);
        let mut findings = checked.findings_beside_rows();
        if self.checkpoint.weights.all.is_empty() && Status::allowed_by(&findings) == Status::Passed {
            findings.push(Finding::not_checked(format!("{} has no tensors to scan", self.checkpoint.name())));
        }
        findings
    }
}

/// Adds up the results of one weight's units.
fn gather(plan: &Result<Planned, String>, results: &[Result<Stats, String>]) -> Result<Measured, String> {
    let plan = plan.as_ref()?;
    let total = |units: &Range<usize>| -> Result<Stats, String> {
        let mut total = Stats::default();
        for result in results.get(units.clone()).ok_or("it has no result")? {
            total.merge(result.as_ref()?);
        }
        Ok(total)
    };
    Ok(Measured {
        values: total(&plan.values)?,
        scales: total(&plan.scales)?,
        activation_scales: plan.activation_scales.iter().map(total).collect::<Result<_, _>>()?,
    })
}

fn faults_of((weight, measured): (&Weight, &Result<Measured, String>)) -> Vec<Finding> {
    match (measured, &weight.values) {
        (Ok(measured), _) => health::faults(weight, measured),
        (Err(_), Values::Broken(fault)) if fault.severity == Severity::Error => vec![(**fault).clone().into()],
        (Err(why), _) => vec![Finding::not_checked(why)],
    }
}

fn row(weight: &Weight, stats: Option<&Stats>, faults: &[Finding]) -> Scanned {
    let [min, max, mean, std] = stats.and_then(Stats::summary).map_or([None; 4], |summary| summary.map(Some));
    let gravest = faults.iter().filter(|fault| fault.severity != Severity::Note).min_by_key(|fault| fault.severity);
    Scanned {
        name: weight.name.clone(),
        format: weight.format.to_string(),
        shape: weight.shape.clone(),
        status: Status::allowed_by(faults).into(),
        min,
        max,
        mean,
        std,
        zeros: stats.map(|stats| stats.zeros),
        nan: stats.map(|stats| stats.nan),
        inf: stats.map(|stats| stats.inf),
        remark: gravest.map(|fault| fault.code.to_string()),
    }
}
