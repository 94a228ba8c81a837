//! Each weight of a training run from step to step: how far it moves, and whether it blows up or never changes.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::magnitudes::root_mean_square;
use super::roles;
use crate::check::compare::{Planner, UnitRange};
use crate::human;
use crate::ids::Side;
use crate::model::training::SavedStep;
use crate::model::{Checkpoint, ModelPart, TensorRef};
use crate::name::{Kind, family};
use crate::request::DiffDepth;
use crate::source::SourceError;
use crate::values::Stats;
use crate::verdict::{Code, Finding, Severity};
use crate::work::Runner;

/// Movement is measured on this many values of each weight, so that a run is read hardly more than once.
const SAMPLED_VALUES: u64 = 1 << 14;

/// A weight has blown up if it is this many times its own size of a few checkpoints before, and the usual matrix's.
const BLOW_UP: f64 = 10.0;
const CHECKPOINTS_BEFORE: usize = 3;

/// The same against the first checkpoint, for a growth that is slow.
const SLOW_BLOW_UP: f64 = 50.0;

/// One weight in one checkpoint.
#[derive(Clone, Copy)]
struct Point<'a> {
    step: u64,
    tensor: TensorRef<'a>,
    stats: Stats,
}

#[derive(Default)]
pub(super) struct Trends {
    /// Each with the position of its weight.
    pub findings: Vec<(usize, Finding)>,
    /// The relative change since the checkpoint before, by the position of the weight.
    pub moved: HashMap<usize, f64>,
}

/// The model that stands for the checkpoint `saved`.
pub(super) fn main_model<'m, 'a>(models: &'m [ModelPart<'a>], saved: &SavedStep) -> Option<&'m ModelPart<'a>> {
    let is_own = |model: &&ModelPart| {
        model.files[0].entry.name.starts_with(&saved.start) && model.is_readable() && !model.is_optimizer_state()
    };
    models.iter().filter(is_own).max_by_key(|model| (model.has_usual_name(), model.weights.len()))
}

/// `stats` gives those of the weight at a position.
pub(super) async fn find(
    checkpoint: &Checkpoint,
    steps: &[SavedStep],
    stats: impl Fn(usize) -> Option<Stats>,
    runner: &impl Runner,
) -> Result<Trends, SourceError> {
    let histories = histories(checkpoint, steps, stats);
    let mut planner = Planner::new(DiffDepth::Full);
    let neighbours = histories.values().flat_map(|points| points.array_windows());
    let samples: Vec<(usize, UnitRange)> =
        neighbours.map(|[before, after]| (after.tensor.id.index, plan_sample(before, after, &mut planner))).collect();
    let mut compare =
        |[first, last]: [Point<'_>; 2]| planner.compare_unless_equal(&first.tensor.into(), &last.tensor.into());
    let suspects: Vec<_> = maybe_unchanged(&histories).into_iter().map(|ends| (ends, compare(ends))).collect();

    let outcomes = if planner.units.is_empty() { Vec::new() } else { runner.complete(&planner.units).await? };
    let results = planner.results(&outcomes);
    let relative_change = |units| results.total(units).ok()?.difference.relative_error().filter(|it| it.is_finite());
    let moved = samples.iter().filter_map(|(position, units)| Some((*position, relative_change(units)?))).collect();
    let mut findings = blow_ups(&histories);
    findings.extend(stale_models(&histories));
    for ([first, last], units) in &suspects {
        if results.total(units).is_ok_and(|found| found.difference.changed == 0) {
            findings.push((last.tensor.id.index, never_changed(first, last)));
        }
    }
    Ok(Trends { findings, moved })
}

/// The points of each weight in the order of steps, by its name within a checkpoint.
fn histories<'a>(
    checkpoint: &'a Checkpoint,
    steps: &[SavedStep],
    stats: impl Fn(usize) -> Option<Stats>,
) -> IndexMap<&'a str, Vec<Point<'a>>> {
    let mut histories: IndexMap<&str, Vec<Point>> = IndexMap::new();
    let models = if steps.is_empty() { Vec::new() } else { checkpoint.models() };
    for (saved, model) in steps.iter().filter_map(|saved| Some((saved, main_model(&models, saved)?))) {
        for tensor in model.weights.clone().map(|index| checkpoint.tensor(Side::Base, index)) {
            let is_trained = tensor.role.kind != Kind::OptimizerState && !roles::is_integer(&tensor);
            if let Some(stats) = stats(tensor.id.index).filter(|_| is_trained) {
                let point = Point { step: saved.step, tensor, stats };
                histories.entry(&tensor.name()[model.prefix.len()..]).or_default().push(point);
            }
        }
    }
    histories
}

fn plan_sample(before: &Point, after: &Point, planner: &mut Planner) -> UnitRange {
    let (before, after) = (before.tensor.view()?, after.tensor.view()?);
    let window = after.whole().split(SAMPLED_VALUES).next().filter(|_| before.shape() == after.shape());
    Ok(planner.add(Some(&before), &after, &window.ok_or("there is nothing to compare")?, None))
}

/// The first and the last point of each weight whose statistics never change, while others of its family do.
fn maybe_unchanged<'a>(histories: &IndexMap<&str, Vec<Point<'a>>>) -> Vec<[Point<'a>; 2]> {
    let is_still = |points: &[Point]| points.array_windows().all(|[before, after]| before.stats == after.stats);
    let moving = histories.iter().filter(|(_, points)| !is_still(points));
    let moving: HashSet<String> = moving.map(|(name, _)| family::family(name)).collect();
    let ends = |(name, points): (&&str, &Vec<Point<'a>>)| match points[..] {
        [first, .., last] if is_still(points) && moving.contains(&family::family(name)) => Some([first, last]),
        _ => None,
    };
    histories.iter().filter_map(ends).collect()
}

/// The checkpoints in which no weight's statistics differ from those in the one before.
fn stale_models(histories: &IndexMap<&str, Vec<Point>>) -> Vec<(usize, Finding)> {
    let mut by_step: IndexMap<u64, Option<&[Point; 2]>> = IndexMap::new();
    for pair @ [before, after] in histories.values().flat_map(|points| points.array_windows()) {
        let example = by_step.entry(after.step).or_insert(Some(pair));
        *example = example.filter(|_| before.stats == after.stats);
    }
    let finding = |[before, after]: &[Point; 2]| {
        let message = format!(
            "neither this nor any other weight has changed since step {}; the model was not trained, or not saved again",
            before.step
        );
        (after.tensor.id.index, Finding::warning(Code::TensorUnchanged, message))
    };
    by_step.into_values().flatten().map(finding).collect()
}

fn never_changed(first: &Point, last: &Point) -> Finding {
    // In 16 bits, the updates of a norm near one are often too small to show.
    let severity = if last.tensor.shape.len() > 1 { Severity::Warning } else { Severity::Note };
    let message = format!(
        "it has not changed since step {}, though others of its kind have; unless it was frozen on purpose, it gets no \
         gradient or is not in the optimizer",
        first.step
    );
    Finding::new(Code::TensorUnchanged, severity, message)
}

fn blow_ups(histories: &IndexMap<&str, Vec<Point>>) -> Vec<(usize, Finding)> {
    // Biases and LoRA's second factors start at zero, so they grow many times over and are still small.
    let firsts = histories.values().map(|points| points[0]).filter(|first| first.tensor.shape.len() > 1);
    let mut sizes: Vec<f64> = firsts.filter_map(|first| root_mean_square(&first.stats)).collect();
    sizes.sort_by(f64::total_cmp);
    let usual = sizes.get(sizes.len() / 2).copied().unwrap_or(1.0);

    let mut findings = Vec::new();
    // Buffers, such as running variances, follow the data and not the optimizer.
    let is_parameter = |first: &Point| first.tensor.role.kind != Kind::Unknown || first.tensor.shape.len() > 1;
    for points in histories.values().filter(|points| is_parameter(&points[0])) {
        let mut sound: Vec<(u64, f64)> = Vec::new();
        for point in points {
            let size = root_mean_square(&point.stats).unwrap_or(0.0);
            let floor = if point.tensor.shape.len() > 1 { usual } else { 1.0 };
            let outgrows = |factor: f64, earlier: &(u64, f64)| size > factor * earlier.1.max(floor);
            let recent = sound.iter().rev().take(CHECKPOINTS_BEFORE).find(|earlier| outgrows(BLOW_UP, earlier));
            match recent.or(sound.first().filter(|first| outgrows(SLOW_BLOW_UP, first))) {
                Some(&(step, earlier)) => {
                    let (size, earlier) = (human::real(size), human::real(earlier));
                    let message = format!(
                        "its root mean square is {size}, and was {earlier} at step {step}; the run has blown up, so \
                         resume from before that"
                    );
                    findings.push((point.tensor.id.index, Finding::error(Code::ImplausibleValues, message)));
                }
                None => sound.push((point.step, size)),
            }
        }
    }
    findings
}
