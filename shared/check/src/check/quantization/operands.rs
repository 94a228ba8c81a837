//! Zero points and group indices that are stored, though the config says that they hold nothing of note.
//!
//! A loader that believes the config never reads them. That does no harm if they hold what it assumes, so only their
//! values can tell.

use std::ops::Range;

use indexmap::IndexMap;

use super::Model;
use crate::check::CheckpointPair;
use crate::human;
use crate::ids::Side;
use crate::model::Checkpoint;
use crate::name::Expert;
use crate::quant::{Codebook, Weight, Window};
use crate::source::SourceError;
use crate::tensor::TensorView;
use crate::values::{Measured, ScanUnit, Stats, unit_windows};
use crate::verdict::{Code, Finding, Severity};
use crate::work::Runner;

/// What a loader takes for granted of one weight.
#[derive(Clone, Copy)]
enum Assumption {
    /// Every zero point is this, the middle of the codes.
    ZeroPoint(f64),
    /// The first columns are the first group, and so on.
    GroupsInOrder,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fault {
    Asymmetric,
    /// GPTQ's zero points are stored as this `checkpoint_format` has them, which is not the config's.
    OtherVersion(&'static str),
    Reordered,
}

struct Probe<'a> {
    weight: &'a Weight,
    assumption: Assumption,
    /// The positions of the units that read what it is about.
    units: Range<usize>,
}

/// Reads those zero points and indices of `checkpoint`, and tells where they are not what its config implies.
pub async fn check_values(runner: &impl Runner, checkpoint: &Checkpoint) -> Result<Vec<Finding>, SourceError> {
    let mut units = Vec::new();
    let mut by_model = Vec::new();
    for model in super::models(checkpoint) {
        let probes = plan(&model, &mut units);
        by_model.push((model.config_file(), probes));
    }
    if units.is_empty() {
        return Ok(Vec::new());
    }
    let results = runner.complete(&units).await?;
    Ok(by_model.iter().flat_map(|(file, probes)| judge(file, probes, &results)).collect())
}

/// The same for the output of a conversion or a merge, which is not to blame for a fault that its base has too.
pub async fn check_output(runner: &impl Runner, checkpoints: &CheckpointPair) -> Result<Vec<Finding>, SourceError> {
    let mut findings = check_values(runner, &checkpoints.other).await?;
    let inherited = if findings.is_empty() { Vec::new() } else { check_values(runner, &checkpoints.base).await? };
    for finding in &mut findings {
        if finding.severity == Severity::Error && inherited.iter().any(|own| own.message == finding.message) {
            finding.severity = Severity::Warning;
        }
        finding.message = format!("in the {}, {}", Side::Other.label(), finding.message);
    }
    Ok(findings)
}

fn plan<'a>(model: &Model<'a>, units: &mut Vec<ScanUnit>) -> Vec<Probe<'a>> {
    let mut probes = Vec::new();
    // One config describes all experts of a layer alike, and there may be hundreds.
    let telling = model.packed().filter(|(weight, _)| !matches!(weight.role.expert, Expert::One(2..)));
    for (weight, module) in telling.filter(|(weight, _)| model.is_loaded(weight)) {
        let Ok(view) = weight.values() else { continue };
        let of_zero_points = zero_points(view).filter(|_| (model.rules.is_symmetric)(module));
        let of_index = group_index(view).filter(|_| (model.rules.reorders_groups)(module) == Some(false));
        for (assumption, view, windows) in of_zero_points.into_iter().chain(of_index) {
            let first = units.len();
            let unit = |window| ScanUnit::new(view.clone(), window);
            units.extend(windows.into_iter().map(unit));
            probes.push(Probe { weight, assumption, units: first..units.len() });
        }
    }
    probes
}

fn zero_points(weight: &TensorView) -> Option<(Assumption, TensorView, Vec<Window>)> {
    let zero_points = TensorView::from_matrix(weight.stored_matrix()?.zero_points()?);
    let codes = weight.recipe()?;
    let middle = match codes.levels {
        Codebook::Unsigned(offset) => 2f64.powi(i32::from(codes.layout.bits) - 1) + f64::from(offset),
        _ => 0.0,
    };
    let windows = unit_windows(&[&zero_points], &zero_points.whole());
    Some((Assumption::ZeroPoint(middle), zero_points, windows))
}

/// Activation order scatters the columns of every group, so the first group shows it, and is read apart.
fn group_index(weight: &TensorView) -> Option<(Assumption, TensorView, Vec<Window>)> {
    let index = TensorView::from_matrix(weight.stored_matrix()?.group_index()?);
    let groups = weight.scales()?.whole().width();
    let width = index.whole().width();
    // The last group may be shorter than the others, which are then longer than this.
    let length = width.checked_div(groups).filter(|length| (1..width).contains(length))?;
    let windows = [0..length, length..width].map(|columns| Window { rows: 0..1, columns });
    Some((Assumption::GroupsInOrder, index, windows.into()))
}

/// `file` is the name of the config.
fn judge(file: &str, probes: &[Probe], results: &[Result<Measured, String>]) -> Vec<Finding> {
    let mut faulty: IndexMap<Fault, Vec<&Weight>> = IndexMap::new();
    let mut unread = None;
    for probe in probes {
        let stats = results[probe.units.clone()].iter().map(|result| Ok(result.as_ref()?.measurement.stats));
        match stats.collect::<Result<Vec<Stats>, &String>>() {
            Ok(stats) => {
                if let Some(fault) = probe.fault(&stats) {
                    faulty.entry(fault).or_default().push(probe.weight);
                }
            }
            Err(why) => unread = unread.or(Some((probe.weight, why))),
        }
    }
    let not_checked = |(weight, why): (&Weight, &String)| {
        weight.blame(Finding::not_checked(format!("its zero points or groups are not held against {file}: {why}")))
    };
    faulty.iter().map(|(fault, weights)| fault.explain(file, weights)).chain(unread.map(not_checked)).collect()
}

impl Probe<'_> {
    /// `stats` are those of each of its units.
    fn fault(&self, stats: &[Stats]) -> Option<Fault> {
        let mut total = Stats::default();
        stats.iter().for_each(|part| total.merge(part));
        let [min, max, ..] = total.summary()?;
        let all_are = |value: f64| min == value && max == value;
        let is_gptq = self.weight.format == "GPTQ";
        match self.assumption {
            Assumption::ZeroPoint(middle) if all_are(middle) => None,
            // Version 1 stores each less one, so reading one version as the other is off by just that.
            Assumption::ZeroPoint(middle) if is_gptq && all_are(middle + 1.0) && self.adds_one() => {
                Some(Fault::OtherVersion("gptq_v2"))
            }
            Assumption::ZeroPoint(middle) if is_gptq && all_are(middle - 1.0) && !self.adds_one() => {
                Some(Fault::OtherVersion("gptq"))
            }
            Assumption::ZeroPoint(_) => Some(Fault::Asymmetric),
            // An index with a -1 is unset.
            Assumption::GroupsInOrder => (min >= 0.0 && stats[0].max > 0.0).then_some(Fault::Reordered),
        }
    }

    /// Whether its zero points are read as other than their stored codes.
    fn adds_one(&self) -> bool {
        let zero_points = self.weight.recipe().and_then(|recipe| recipe.scaling.as_ref()?.zero.as_ref());
        zero_points.is_some_and(|recipe| recipe.levels != Codebook::Unsigned(0))
    }
}

impl Fault {
    fn explain(self, file: &str, weights: &[&Weight]) -> Finding {
        let names: Vec<&str> = weights.iter().map(|weight| weight.name.as_str()).collect();
        let those = format!("{} ({})", human::count(weights.len(), "weight"), human::short_list(&names));
        let message = match self {
            Self::Asymmetric => format!(
                "{file} says that the quantization is symmetric, but the zero points of {those} are not zero. Loaders \
                 that believe it leave them out, and compute with other weights; declare it as not symmetric"
            ),
            Self::OtherVersion(format) => format!(
                "the zero points of {those} are stored as the other version of GPTQ has them, so loaders will read \
                 every value one step off; set checkpoint_format to {format:?} in {file}"
            ),
            Self::Reordered => format!(
                "{file} declares no activation order, but the g_idx of {those} reorders their groups. Loaders that \
                 believe it give columns the wrong scales; use the config that was saved with the weights"
            ),
        };
        let finding = Finding::error(Code::QuantConfigMismatch, message).on_tensor(&weights[0].name);
        Finding { file: Some(weights[0].file.to_string()), ..finding }
    }
}
