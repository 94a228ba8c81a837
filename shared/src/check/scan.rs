//! The report of `scan`: the statistics and health of every weight.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Opened, Outcome};
use crate::family::{self, Map};
use crate::finding::{self, Code, Finding, Severity, Status};
use crate::human;
use crate::quant::{self, Recipe, Values, Weight};
use crate::table::{Cell, Table, Tone};
use crate::values::{Measure, Stats, UNIT_ELEMENTS};

/// A matrix is far from its siblings if its typical size is this many times theirs, or that much
/// less. Norms and biases vary more in healthy models.
const FAR: f64 = 10.0;
const FAR_FOR_VECTORS: f64 = 1000.0;
const FEWEST_SIBLINGS: usize = 4;

/// The extremes and moments are those of the finite values, and null if there are none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scanned {
    pub name: String,
    pub format: String,
    pub shape: Vec<u64>,
    pub status: Outcome,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub mean: Option<f64>,
    pub std: Option<f64>,
    pub zeros: Option<u64>,
    pub nan: Option<u64>,
    pub inf: Option<u64>,
    /// The gravest thing found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScanReport {
    pub status: Status,
    pub findings: Vec<Finding>,
    pub source: String,
    pub checked_at: String,
    pub version: String,
    pub device: String,
    /// Values that were read.
    pub values: u64,
    pub tensors: Vec<Scanned>,
}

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
            weights.iter().zip(&measured).map(|(weight, stats)| health(weight, stats)).collect();
        outliers(weights, &measured).into_iter().for_each(|(n, finding)| faults[n].push(finding));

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

/// The findings about one weight, which do not name it yet.
fn health(weight: &Weight, measured: &Result<Vec<Stats>, &str>) -> Vec<Finding> {
    let (values, scales, activations) = match (measured.as_deref(), &weight.values) {
        (Ok([values, scales, activations @ ..]), _) => (values, scales, activations),
        (_, Values::Broken(fault)) if fault.severity == Severity::Error => return vec![(**fault).clone()],
        (other, _) => return vec![Finding::not_checked(other.err().copied().unwrap_or_default())],
    };
    let role = weight.name.rsplit('.').next().unwrap_or_default();
    let mut findings = Vec::from_iter(non_finite(weight, values, scales));
    if quant::is_activation_scale(role) {
        findings.extend(calibration("it", values).filter(|_| findings.is_empty()));
    }
    findings.extend(
        weight
            .activation_scales
            .iter()
            .zip(activations)
            .filter_map(|((role, _), stats)| calibration(&format!("its {role}"), stats)),
    );
    // Biases, shifted norms and a fresh adapter's second factor start as zeros.
    let may_be_zero = weight.shape.len() < 2 || role.contains("bias") || weight.name.contains("lora_");
    if values.count() > 1 && values.zeros == values.count() && scales.zeros == 0 {
        let severity = if may_be_zero { Severity::Note } else { Severity::Warning };
        findings.push(Finding::new(
            Code::AllZero,
            severity,
            "all its values are zero; it may never have been loaded or written",
        ));
    }
    if scales.zeros > 0 {
        // GGUF's blocks, which are stored in one tensor, round small scales to zero as a rule.
        let severity = if weight.stored.is_empty() { Severity::Note } else { Severity::Warning };
        let message = format!(
            "{} of its {} are zero, which erases their blocks",
            human::number(scales.zeros),
            human::count(scales.count(), "scale")
        );
        findings.push(Finding::new(Code::ZeroScale, severity, message));
    }
    findings
}

fn non_finite(weight: &Weight, values: &Stats, scales: &Stats) -> Option<Finding> {
    let tally = |stats: &Stats| {
        let counts = [(stats.nan, "NaN"), (stats.inf, "infinite")].into_iter().filter(|(count, _)| *count > 0);
        counts.map(|(count, kind)| format!("{} {kind}", human::number(count))).collect::<Vec<_>>().join(" and ")
    };
    let of_values = values.first_bad.map(|position| {
        format!(
            "{} among its {}, the first at {}",
            tally(values),
            human::count(values.count(), "value"),
            human::shape(&quant::index_of(&weight.shape, position))
        )
    });
    let is_mask = weight.name.rsplit('.').next().is_some_and(|role| role.contains("mask") && !role.contains("token"))
        || [".attn.bias", ".attention.bias", "attn_bias"].iter().any(|end| weight.name.ends_with(end));
    Some(match (scales.first_bad, of_values) {
        (Some(position), of_values) => {
            let effect = of_values.map(|effect| format!("; that gives {effect}")).unwrap_or_default();
            let message = format!(
                "{} among its scales, the first at {}{effect}; export it again",
                tally(scales),
                human::shape(&position)
            );
            Finding::error(Code::NonFinite, message)
        }
        (None, Some(message)) if is_mask && values.nan == 0 => {
            Finding::note(Code::NonFinite, format!("{message}, as is usual in a mask"))
        }
        (None, message) => Finding::error(Code::NonFinite, message?),
    })
}

fn calibration(what: &str, stats: &Stats) -> Option<Finding> {
    let (code, fault) = match stats.min {
        _ if stats.first_bad.is_some() => (Code::NonFinite, "not finite".to_owned()),
        least if least <= 0.0 && stats.finite > 0 => (Code::ActivationScale, human::real(least)),
        _ => return None,
    };
    Some(Finding::error(
        code,
        format!("{what} is {fault}, so calibration failed for this module; calibrate again with data that reaches it"),
    ))
}

fn outliers(weights: &[Weight], measured: &[Result<Vec<Stats>, &str>]) -> Vec<(usize, Finding)> {
    let size = |n: usize| {
        measured[n].as_ref().ok()?[0].summary().map(|[_, _, mean, std]| mean.hypot(std)).filter(|&size| size > 0.0)
    };
    let sized = weights.iter().enumerate().filter_map(|(n, weight)| Some((n, weight, size(n)?)));
    let mut found = Vec::new();
    for (family, mut members) in family::by_family(sized, |(_, weight, _)| &weight.name) {
        members.sort_by(|a, b| a.2.total_cmp(&b.2));
        let median = members[members.len() / 2].2;
        for &(n, weight, size) in members.iter().filter(|_| members.len() >= FEWEST_SIBLINGS) {
            if (size / median).max(median / size) > if weight.shape.len() < 2 { FAR_FOR_VECTORS } else { FAR } {
                let (size, ratio) = (human::real(size), human::real(size / median));
                let message = format!("its root mean square, {size}, is {ratio} times the median of {family}");
                found.push((n, Finding::warning(Code::Outlier, message)));
            }
        }
    }
    found
}

impl Scanned {
    fn new(weight: &Weight, stats: Option<&Stats>, faults: &[Finding]) -> Self {
        let [min, max, mean, std] = stats.and_then(Stats::summary).map_or([None; 4], |summary| summary.map(Some));
        let gravest = faults.iter().filter(|fault| fault.severity != Severity::Note).min_by_key(|fault| fault.severity);
        Self {
            name: weight.name.clone(),
            format: weight.format.to_string(),
            shape: weight.shape.clone(),
            status: Status::of(faults).into(),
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

    pub fn verdict(&self) -> Cell {
        let tone =
            if self.status == Outcome::Passed && self.remark.is_some() { Tone::Doubtful } else { self.status.tone() };
        Cell::Verdict(tone, self.remark.clone().unwrap_or(self.status.to_string()))
    }
}

impl ScanReport {
    pub fn table(&self) -> Table {
        let rows = self.tensors.iter().map(|tensor| {
            let [min, max, mean, std] =
                [tensor.min, tensor.max, tensor.mean, tensor.std].map(|real| real.map(Cell::Real).into());
            let [nan, inf] = [tensor.nan, tensor.inf].map(|count| count.map(Cell::Number).into());
            [
                Cell::of_name(&tensor.name),
                tensor.verdict(),
                Cell::of_text(&tensor.format),
                Cell::Text(human::shape(&tensor.shape)),
                min,
                max,
                mean,
                std,
                nan,
                inf,
            ]
        });
        Table::new(["tensor", "status", "format", "shape", "min", "max", "mean", "std", "NaN", "inf"], rows)
    }

    pub fn family_table(&self) -> Table {
        let rows = family::by_family(&self.tensors, |tensor| &tensor.name).into_iter().map(|(family, members)| {
            let extreme = |of: fn(&Scanned) -> Option<f64>, pick: fn(f64, f64) -> f64| {
                members.iter().filter_map(|tensor| of(tensor)).reduce(pick).map(Cell::Real).into()
            };
            let worst = members.iter().map(|tensor| tensor.verdict()).max_by_key(Cell::tone);
            let (min, max) = (extreme(|tensor| tensor.min, f64::min), extreme(|tensor| tensor.max, f64::max));
            [
                Cell::Name(family),
                Cell::Number(members.len() as u64),
                Cell::of_text(&members[0].format),
                min,
                max,
                extreme(|tensor| tensor.std, f64::max),
                worst.into(),
            ]
        });
        Table::new(["family", "tensors", "format", "min", "max", "largest std", "worst"], rows)
    }

    /// Of each tensor's deviation.
    pub fn map(&self) -> Map {
        Map::new(
            self.tensors
                .iter()
                .map(|tensor| (tensor.name.as_str(), tensor.verdict().tone(), tensor.std.unwrap_or(0.0))),
        )
    }

    pub fn summary(&self) -> String {
        let tallies = Outcome::tally(self.tensors.iter().map(|tensor| tensor.status));
        match self.tensors.len() {
            0 => "No tensor was scanned.".to_owned(),
            count => format!(
                "Of {}: {tallies} ({} read on {}).",
                human::count(count, "tensor"),
                human::count(self.values, "value"),
                self.device
            ),
        }
    }
}
