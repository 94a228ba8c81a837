//! `scan`: the statistics and health of every weight.

mod caches;
mod fused_scales;
mod health;
mod magnitudes;
mod optimizer;
mod repeats;
mod roles;
mod run;
mod trends;
mod untrained;
mod zeros;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::mem::take;
use std::ops::Range;

use self::fused_scales::FusedScales;
use self::repeats::Repeats;
use super::compare::{Planner, RankCopies};
use super::headers::{self, CheckedHeaders};
use super::{header_progress, load, quantization};
use crate::checkpoint::Scope;
use crate::format::Format;
use crate::ids::Side;
use crate::model::{Checkpoint, DataCache, TensorRef, Tie};
use crate::name::Kind;
use crate::quant::{Weight, Window};
use crate::report::{Details, Report, ScanDetails, Scanned, ScannedWeights};
use crate::request::{DiffDepth, ScanRequest};
use crate::source::SourceError;
use crate::tensor::TensorView;
use crate::values::{CPU, Measurement, RowBands, SampleSearch, ScanUnit, Stats, UNIT_ELEMENTS, unit_windows};
use crate::verdict::{self, CheckDepth, Code, Finding, Inventory, Severity, State, Status, Verdict};
use crate::work::{Results, Runner};

/// A stack of more experts than this is measured as one matrix.
const MOST_EXPERTS: u64 = 4096;

/// The positions of the units that measure each part of a weight.
struct Planned {
    /// One for each expert of a stack, and else one for the whole.
    matrices: Box<[Range<usize>]>,
    activation_scales: Box<[Range<usize>]>,
}

struct Measured<'a> {
    /// Of all `matrices` together.
    values: Stats,
    matrices: Cow<'a, [Measurement]>,
    /// Of just those scales that are zero or not finite.
    bad_scales: Option<Box<Stats>>,
    activation_scales: Box<[Stats]>,
}

/// A weight that was measured, for the rules that look at several.
#[derive(Clone, Copy)]
struct Sample<'a> {
    tensor: TensorRef<'a>,
    measured: &'a Measured<'a>,
}

impl Measured<'_> {
    fn bad_scales(&self) -> Stats {
        self.bad_scales.as_deref().copied().unwrap_or_default()
    }
}

pub async fn run(request: &ScanRequest, runner: &impl Runner) -> Result<Report, SourceError> {
    let mut checkpoint = Checkpoint::open(
        runner.source(),
        &request.source,
        &request.placement,
        Scope::Training,
        header_progress(runner),
    )
    .await?;
    let (check, units) = plan(&mut checkpoint, runner).await?;
    let results = runner.complete(&units).await?;
    drop(units);
    let (verdict, weights) = finish(check, results, runner).await?;
    let details = ScanDetails { source: checkpoint.name().to_owned(), weights };
    Ok(Report::new(verdict, Details::Scan(details), runner.now()))
}

/// All that comes before the values are measured, and the units that measure them.
pub(super) async fn plan<'a>(
    checkpoint: &'a mut Checkpoint,
    runner: &impl Runner,
) -> Result<(ScanCheck<'a>, Vec<ScanUnit>), SourceError> {
    if untrained::needs_tokenizers(checkpoint) {
        checkpoint.read_tokenizers(runner.source()).await;
    }
    let mut check = ScanCheck::new(checkpoint);
    check.of_loading.extend(quantization::check_values(runner, check.checkpoint).await?);
    check.of_loading.extend(compare_rank_copies(check.checkpoint, runner).await?);
    let units = take(&mut check.units);
    Ok((check, units))
}

async fn compare_rank_copies(checkpoint: &Checkpoint, runner: &impl Runner) -> Result<Vec<Finding>, SourceError> {
    let mut planner = Planner::new(DiffDepth::Full);
    let copies = RankCopies::plan(&[checkpoint], &mut planner);
    let outcomes = if planner.units.is_empty() { Vec::new() } else { runner.complete(&planner.units).await? };
    Ok(copies.findings(planner.results(&outcomes)))
}

/// Judges the `results` of the planned units.
pub(super) async fn finish(
    mut check: ScanCheck<'_>,
    results: Results<ScanUnit>,
    runner: &impl Runner,
) -> Result<(Verdict, ScannedWeights), SourceError> {
    let checkpoint = check.checkpoint;
    runner.release_memory();

    let devices: BTreeSet<&str> =
        results.iter().flatten().map(|measured| measured.gpu.as_deref().unwrap_or(CPU)).collect();
    let device = if devices.is_empty() { CPU.to_owned() } else { Vec::from_iter(devices).join(" and ") };
    let mut results: Vec<_> = results.into_iter().map(|result| result.map(|measured| measured.measurement)).collect();
    results.shrink_to_fit();

    let plans = take(&mut check.plans);
    let measured: Vec<Result<Measured, String>> = plans.iter().map(|plan| gather(plan, &results)).collect();
    let (mut among_weights, repeats) = check.look_among_weights(&measured);
    among_weights.extend(check.look_among_shards(&plans, &measured, &results));
    drop(plans);
    let comparisons = if repeats.units().is_empty() { Vec::new() } else { runner.complete(repeats.units()).await? };
    let repeated = repeats.findings(&comparisons);
    among_weights.extend(repeated.of_weights);
    among_weights.extend(check.fused_scales.findings(&checkpoint.weights.all, &results));
    drop(repeats);
    let stats = |position: usize| Some(measured[position].as_ref().ok()?.values);
    among_weights.extend(untrained::faults(runner.source(), checkpoint, stats).await);
    check.of_loading.extend(optimizer::stale_steps(checkpoint, stats));
    check.of_loading.extend(optimizer::empty_states(checkpoint, stats));
    let steps = checkpoint.expected.saved_steps();
    let trends = trends::find(checkpoint, &steps, stats, runner).await?;
    among_weights.extend(trends.findings);

    let mut faults: Vec<Vec<Finding>> = checkpoint.weights.all.iter().zip(&measured).map(faults_of).collect();
    for (position, finding) in among_weights {
        // What the other weights show of a fault says more than the weight does by itself.
        faults[position].retain(|own| own.code != finding.code || own.severity <= finding.severity);
        faults[position].push(finding);
    }
    // Only the totals are kept, so that the rows of the report have room.
    let mut totals: Vec<_> = measured.into_iter().map(|measured| Some(measured.ok()?.values)).collect();
    totals.shrink_to_fit();
    drop(results);
    runner.release_memory();
    let (verdict, mut weights) = check.report(&totals, faults, repeated.of_shards, device);
    for (position, moved) in trends.moved {
        weights.tensors[position].moved = Some(moved);
    }
    weights.run = run::judge(checkpoint, &steps, &weights.tensors, &verdict);
    Ok((verdict, weights))
}

pub(super) struct ScanCheck<'a> {
    pub checkpoint: &'a Checkpoint,
    units: Vec<ScanUnit>,
    /// For each weight, or why it cannot be measured.
    plans: Vec<Result<Planned, String>>,
    fused_scales: FusedScales,
    caches: Vec<DataCache<'a>>,
    /// For the arrays whose rows are hashed, by the positions of their weights.
    searches: HashMap<usize, SampleSearch>,
    /// Found before the units are planned, so that the memory for both is not needed at once.
    of_loading: Vec<Finding>,
}

impl<'a> ScanCheck<'a> {
    fn new(checkpoint: &'a Checkpoint) -> Self {
        let of_loading = load::findings(checkpoint);
        let units = Vec::with_capacity(checkpoint.weights.all.len());
        let caches = checkpoint.data_caches();
        let (searches, fused_scales) = (caches::searches(&caches), FusedScales::default());
        let mut check = Self { checkpoint, units, plans: Vec::new(), fused_scales, caches, searches, of_loading };
        check.plans = checkpoint.tensors(Side::Base).map(|tensor| check.plan(tensor)).collect();
        check.fused_scales = FusedScales::plan(&checkpoint.weights.all, |view| check.add_whole(view));
        check
    }

    fn plan(&mut self, tensor: TensorRef) -> Result<Planned, String> {
        let view = tensor.view()?;
        if let Some(&search) = self.searches.get(&tensor.id.index) {
            return Ok(Planned { matrices: [self.add_samples(&view, search)].into(), activation_scales: [].into() });
        }
        Ok(Planned {
            matrices: matrices(&tensor, &view).map(|(window, bands)| self.add_units(&view, &window, &bands)).collect(),
            activation_scales: tensor.activation_scales.iter().map(|(_, view)| self.add_whole(view)).collect(),
        })
    }

    fn add_whole(&mut self, view: &TensorView) -> Range<usize> {
        self.add_units(view, &view.whole(), &RowBands::default())
    }

    fn add_units(&mut self, view: &TensorView, window: &Window, bands: &RowBands) -> Range<usize> {
        let first = self.units.len();
        let unit = |window| ScanUnit { bands: bands.clone(), ..ScanUnit::new(view.clone(), window) };
        self.units.extend(unit_windows(&[view], window).into_iter().map(unit));
        first..self.units.len()
    }

    /// Each unit gets whole samples, and few enough that their hashes take little room.
    fn add_samples(&mut self, view: &TensorView, search: SampleSearch) -> Range<usize> {
        let view = &view.in_rows();
        const MOST_SAMPLES: u64 = 1 << 18;
        let (first, whole) = (self.units.len(), view.whole());
        let samples = (UNIT_ELEMENTS / (search.rows_each * whole.width())).clamp(1, MOST_SAMPLES);
        let unit = |window| ScanUnit { samples: Some(search.into()), ..ScanUnit::new(view.clone(), window) };
        self.units.extend(whole.cut(samples * search.rows_each, whole.width()).map(unit));
        first..self.units.len()
    }

    /// What shows among the shards of each data cache.
    fn look_among_shards(
        &self,
        plans: &[Result<Planned, String>],
        measured: &[Result<Measured, String>],
        results: &[Result<Measurement, String>],
    ) -> Vec<(usize, Finding)> {
        let shard = |&tensor: &TensorRef<'a>| {
            let (plan, measured) = (plans[tensor.id.index].as_ref().ok()?, measured[tensor.id.index].as_ref().ok()?);
            let of_units = plan.matrices.iter().flat_map(|units| &results[units.clone()]).flatten();
            let runs = of_units.flat_map(|measurement| &measurement.samples).collect();
            Some(caches::Shard { tensor, stats: measured.values, runs })
        };
        let mut findings = caches::assumed_dtypes(&self.caches);
        findings.extend(caches::odd_shards(&self.caches));
        for cache in &self.caches {
            findings.extend(caches::faults(cache, &Vec::from_iter(cache.shards.iter().filter_map(shard))));
        }
        findings
    }

    /// `totals` and `faults` have an entry for each weight. `device` names what measured the values.
    fn report(
        &self,
        totals: &[Option<Stats>],
        faults: Vec<Vec<Finding>>,
        of_shards: Vec<Finding>,
        device: String,
    ) -> (Verdict, ScannedWeights) {
        let mut inventory = Inventory::default();
        headers::list(&mut inventory, Side::Base, self.checkpoint);
        let mut findings = self.check_files(&mut inventory);

        let weights = &self.checkpoint.weights.all;
        findings.extend(verdict::fold_files(of_shards, self.checkpoint.survey.files.len()));

        let (mut rows, mut of_weights) = (Vec::with_capacity(weights.len()), Vec::new());
        for ((tensor, total), faults) in self.checkpoint.tensors(Side::Base).zip(totals).zip(faults) {
            inventory.record(tensor.id, State::after(&faults));
            rows.push(row(&tensor, total.as_ref(), &faults));
            // What is wrong with a weight's scales is among the findings of its headers already.
            let new = faults.into_iter().filter(|fault| !matches!(fault.code, Code::ScaleMissing | Code::ScaleShape));
            of_weights.extend(
                new.map(|fault| Finding { file: Some(tensor.file.to_string()), ..fault.about_tensor(&tensor.name) }),
            );
        }
        findings.extend(verdict::fold_tensors(of_weights));

        let values: u64 = totals.iter().flatten().map(Stats::count).sum();
        let depth = match (values, weights.len()) {
            (0, 0) => CheckDepth::Nothing,
            (0, _) => CheckDepth::Headers,
            _ => CheckDepth::Values,
        };
        (inventory.finish(depth, findings), ScannedWeights { device, values, tensors: rows, run: None })
    }

    /// What shows only among several weights: findings with the positions of their weights, and possible repeats.
    fn look_among_weights<'m>(
        &'m self,
        measured: &'m [Result<Measured, String>],
    ) -> (Vec<(usize, Finding)>, Repeats<'m>) {
        let sample = |position: usize| {
            let measured = measured[position].as_ref().ok()?;
            Some(Sample { tensor: self.checkpoint.tensor(Side::Base, position), measured })
        };
        let mut findings = Vec::new();
        let mut repeats = Repeats::new();
        let mut arrays = Vec::new();
        for model in self.checkpoint.models() {
            let mut samples: Vec<Sample> = model.weights.clone().filter_map(sample).collect();
            // Sound moments differ between parameters by a factor of over a thousand, and may be zero or alike.
            samples.retain(|sample| sample.tensor.role.kind != Kind::OptimizerState);
            if model.format() == Some(Format::Npy) {
                arrays.extend(samples);
                continue;
            }
            findings.extend(zeros::untrained_adapter(&samples));
            findings.extend(magnitudes::faults(&samples));
            if model.own_config().is_some_and(|config| config.tie() == Tie::Tied) {
                repeats.add_tied_head(&samples);
            }
            repeats.add_experts(&samples);
            repeats.add_shards(samples.iter());
        }
        findings.extend(magnitudes::faults(&arrays));
        // Masks and lengths are often the same in every shard, and the hashes of rows tell more where there are any.
        let is_compared =
            |shard: &&TensorRef| !roles::is_integer(shard) && !self.searches.contains_key(&shard.id.index);
        for cache in &self.caches {
            let shards = cache.shards.iter().filter(is_compared).filter_map(|shard| sample(shard.id.index));
            repeats.add_shards(Vec::from_iter(shards).iter());
        }
        (findings, repeats)
    }

    fn check_files(&self, inventory: &mut Inventory) -> Vec<Finding> {
        let mut checked = CheckedHeaders::new(self.checkpoint);
        checked.record_files(inventory, Side::Base);
        let mut findings = checked.findings_beside_rows();
        load::record(inventory, self.checkpoint, &self.of_loading);
        findings.extend(self.of_loading.iter().cloned());
        if self.checkpoint.weights.all.is_empty() && Status::allowed_by(&findings) == Status::Passed {
            findings.push(Finding::not_checked(format!("{} has no tensors to scan", self.checkpoint.name())));
        }
        findings
    }
}

/// The windows of a weight that are measured apart, each with the rows that must not be zero.
fn matrices(weight: &Weight, view: &TensorView) -> impl Iterator<Item = (Window, RowBands)> + use<> {
    let (whole, is_learned) = (view.whole(), roles::is_learned_matrix(weight));
    let is_stack = is_learned && roles::is_expert_stack(weight) && weight.shape[0] <= MOST_EXPERTS;
    let height = if is_stack && !view.is_sequential() { weight.shape[1] } else { whole.height() };
    whole.cut(height, whole.width()).map(move |window| {
        let bands = if is_learned { RowBands::of(window.rows.clone()) } else { RowBands::default() };
        (window, bands)
    })
}

/// Adds up the results of one weight's units.
fn gather<'a>(
    plan: &Result<Planned, String>,
    results: &'a [Result<Measurement, String>],
) -> Result<Measured<'a>, String> {
    let plan = plan.as_ref()?;
    let total = |units: &Range<usize>| -> Result<Measurement, String> {
        let mut total = Measurement::default();
        for result in results.get(units.clone()).ok_or("it has no result")? {
            total.merge(result.as_ref()?);
        }
        Ok(total)
    };
    let stats = |units: &Range<usize>| total(units).map(|total| total.stats);
    let matrices = match &plan.matrices[..] {
        // Most weights are one unit, whose result need not be copied.
        [units] if units.len() == 1 => {
            Cow::Borrowed(std::slice::from_ref(results.get(units.start).ok_or("it has no result")?.as_ref()?))
        }
        all => Cow::Owned(all.iter().map(total).collect::<Result<_, _>>()?),
    };
    let mut whole = Measurement::default();
    matrices.iter().for_each(|matrix| whole.merge(matrix));
    let activation_scales = plan.activation_scales.iter().map(stats).collect::<Result<_, _>>()?;
    Ok(Measured { values: whole.stats, matrices, bad_scales: whole.bad_scales, activation_scales })
}

fn faults_of((weight, measured): (&Weight, &Result<Measured, String>)) -> Vec<Finding> {
    match (measured, weight.fault()) {
        (Ok(measured), _) => health::faults(weight, measured),
        (Err(_), Some(fault)) => vec![fault.clone()],
        (Err(why), _) => vec![Finding::not_checked(why)],
    }
}

fn row(weight: &Weight, stats: Option<&Stats>, faults: &[Finding]) -> Scanned {
    let [min, max, mean, std] = stats.and_then(Stats::summary).map_or([None; 4], |summary| summary.map(Some));
    let gravest = faults.iter().filter(|fault| fault.severity != Severity::Note).min_by_key(|fault| fault.severity);
    Scanned {
        name: weight.name.clone(),
        format: weight.format.clone(),
        shape: weight.shape.clone(),
        status: Status::allowed_by(faults).into(),
        min,
        max,
        mean,
        std,
        zeros: stats.map(|stats| stats.zeros),
        nan: stats.map(|stats| stats.nan),
        inf: stats.map(|stats| stats.inf),
        moved: None,
        remark: gravest.map(|fault| fault.code.to_string()),
    }
}
