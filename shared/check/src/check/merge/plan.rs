//! What each pair of weights has to be, and the comparisons that tell whether it is.

use std::collections::HashSet;

use super::targets::{Target, Targets};
use crate::check::CheckpointPair;
use crate::check::causes::earlier_rounding;
use crate::check::compare::{PairPlan, Planner, UnitRange};
use crate::check::proof::Standard;
use crate::ids::{Side, TensorId};
use crate::model::{TensorRef, Tie};
use crate::name::Role;
use crate::pairing::{Operand, Pair};
use crate::quant::Window;
use crate::tensor::TensorView;
use crate::values::{ErrorBound, ExpectedDelta, Precision, Rounding, UNIT_ELEMENTS};

const FUSED: &str = "the adapter changes it, and only one side fuses it with other weights";

/// What a weight has to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    /// As in the base, but for rounding to another dtype.
    Stay,
    /// The adapter's own copy, of all of it or of the rows of some tokens.
    Replace,
    /// The base, or that copy, plus the adapter's delta.
    Adapt,
}

pub struct PlannedPair<'a> {
    pub pair: Pair<'a>,
    pub duty: Duty,
    /// The adapter's tensors that are checked along with it.
    pub uses: Vec<TensorId>,
    /// Gives the pair's rows, which compare the merge with the base.
    pub against_base: PairPlan,
    /// Compares the merge with what it should be, where that is not simply the base.
    pub against_expected: Option<UnitRange>,
    /// What the merged weight is held to, if it is quantized.
    pub quantized: Option<Standard>,
    /// Kept for a quantized target, which is compared again if it turns out to be smoothed.
    pub expected: Option<Box<Expected<'a>>>,
}

/// Plans each of `pairs`, and takes their targets out of `targets`. The user may have `vouched` for calibration.
pub fn plan_pairs<'a>(
    pairs: &[Pair<'a>],
    targets: &mut Targets<'a>,
    vouched: bool,
    planner: &mut Planner,
) -> Vec<PlannedPair<'a>> {
    let (mut planned, mut placed) = (Vec::new(), HashSet::new());
    let target_of = |tensor: TensorRef| targets.by_name.get(tensor.name()).cloned().unwrap_or_default();
    let mut plan_pair = |pair, target| plan_pair(pair, target, vouched, planner);
    for pair in &pairs.iter().flat_map(part_by_part).collect::<Vec<_>>() {
        let tensors = pair.tensors();
        match pair {
            Pair::Excluded(..) => continue,
            Pair::Group { .. } if tensors.iter().any(|&tensor| target_of(tensor).duty() != Duty::Stay) => {
                let unsure = |&tensor| plan_pair(Pair::Unsure(tensor, FUSED.to_owned()), target_of(tensor));
                planned.extend(tensors.iter().map(unsure));
            }
            // The twin's check covers a copy that has the very same target.
            Pair::Tied { copy, twin, .. }
                if copy.id.side == Side::Base && target_of(*copy).uses == target_of(*twin).uses =>
            {
                planned.push(plan_pair(pair.clone(), Target::default()));
            }
            _ => planned.push(plan_pair(pair.clone(), target_of(tensors[0]))),
        }
        placed.extend(tensors.iter().map(|tensor| tensor.name()));
    }
    targets.by_name.retain(|name, _| !placed.contains(name.as_str()));
    planned
}

/// A group whose layout is certain, and whose parts were cast or quantized, is judged as so many pairs. That is how
/// GGUF stacks experts.
fn part_by_part<'a>(pair: &Pair<'a>) -> Vec<Pair<'a>> {
    match pair {
        Pair::Group { matches, doubt: None } if matches.iter().any(|both| is_cast(&both.base, &both.other)) => {
            matches.iter().cloned().map(Pair::Matched).collect()
        }
        _ => vec![pair.clone()],
    }
}

/// Plans the adapter's copy of the weight `name`, which neither checkpoint has. A head may live on
/// as the embedding; anything else was trained and then lost.
pub fn plan_saved<'a>(
    name: &str,
    copy: TensorRef<'a>,
    checkpoints: &'a CheckpointPair,
    planner: &mut Planner,
) -> PlannedPair<'a> {
    let is_twin = |twin: &TensorRef| twin.role.is_embedding() && twin.shape == copy.shape && twin.tie() != Tie::Untied;
    let pair = if checkpoints.other.weights.hidden.may_hold(name) {
        Pair::Unsure(copy, "it may be in a shard that could not be read".to_owned())
    } else if Role::from_name(name).is_head()
        && let Some(twin) = checkpoints.other.tensors(Side::Other).find(is_twin)
    {
        Pair::Tied { copy, twin, doubt: twin.tie().doubt() }
    } else {
        Pair::Lone(copy)
    };
    PlannedPair {
        against_base: PairPlan::new(&pair, planner),
        pair,
        duty: Duty::Replace,
        uses: Vec::new(),
        against_expected: None,
        quantized: None,
        expected: None,
    }
}

impl Target<'_> {
    fn duty(&self) -> Duty {
        match (&self.product, self.replaces_values()) {
            (Some(_), _) => Duty::Adapt,
            (None, true) => Duty::Replace,
            (None, false) => Duty::Stay,
        }
    }

    /// How often merging may round a value: once for the sum, and for DoRA also in the norm, the gain and the product.
    fn casts(&self) -> u8 {
        match &self.product {
            Some(Ok(product)) if product.magnitudes.is_some() => 6,
            Some(_) => 1,
            None => 0,
        }
    }
}

fn plan_pair<'a>(pair: Pair<'a>, target: Target<'a>, vouched: bool, planner: &mut Planner) -> PlannedPair<'a> {
    let (base, merged) = match &pair {
        Pair::Matched(both) => (Some(both.base.clone()), Some(both.other.clone())),
        Pair::Lone(tensor) | Pair::Tied { copy: tensor, .. } if tensor.id.side == Side::Other => {
            (None, Some((*tensor).into()))
        }
        _ => (None, None),
    };
    let duty = target.duty();
    // A converter does to the adapter's copy what it does to the base's weight.
    let steps = base.as_ref().map(|base| base.steps.clone()).unwrap_or_default();
    let start = target.saved.map(|tensor| Operand { tensor, steps }).or(base);
    let quantized = merged.as_ref().and_then(|merged| Standard::if_quantized(merged.tensor, vouched));
    let expected = start.zip(merged.clone()).map(|(start, merged)| Expected { start, merged, target: target.clone() });
    let against_expected = match (&expected, &target.product) {
        (Some(expected), _) => expected.needs_comparison().then(|| expected.plan(quantized, planner)),
        (None, Some(Err(why))) if merged.is_some() => Some(Err(why.clone())),
        (None, _) => None,
    };
    // Units that start from the base measure the difference from it as well, unless they put
    // a delta on it first, as those of a quantized weight do.
    let starts_from_base = !target.replaces_values() && (quantized.is_none() || duty == Duty::Stay);
    let against_base = match (&against_expected, &pair) {
        (Some(units), Pair::Matched(_)) if starts_from_base => PairPlan::of_units(units.clone()),
        _ => PairPlan::new(&pair, planner),
    };
    let expected = expected.filter(|_| quantized.is_some() && duty != Duty::Stay).map(Box::new);
    PlannedPair { pair, duty, uses: target.uses, against_base, against_expected, quantized, expected }
}

/// A merged weight, and what it is made of.
pub struct Expected<'a> {
    start: Operand<'a>,
    merged: Operand<'a>,
    target: Target<'a>,
}

impl Expected<'_> {
    /// Whether it has to be held against something other than the base's own values.
    fn needs_comparison(&self) -> bool {
        let Self { start, merged, target } = self;
        let has_its_shape = start.shape() == merged.shape() || target.may_have_grown();
        has_its_shape && (target.duty() != Duty::Stay || is_cast(start, merged))
    }

    /// If it is `quantized`, each value is also held against its level.
    pub fn plan(&self, quantized: Option<Standard>, planner: &mut Planner) -> UnitRange {
        let units = plan_expected(planner, &self.start, &self.merged, &self.target)?;
        if let Some(mut rule) = quantized.and_then(|standard| standard.level_rule(&self.start, &self.merged)) {
            rule.casts += self.target.casts();
            planner.hold_to_levels(units.clone(), &rule);
        }
        Ok(units)
    }
}

/// Whether `merged` was rounded to another float or quantized.
fn is_cast(base: &Operand, merged: &Operand) -> bool {
    let has_bound = |view: TensorView| Precision::of_view(&view).is_some() || ErrorBound::of(&merged.tensor).is_some();
    is_rounded(base, merged) && base.view().is_ok() && merged.view().is_ok_and(has_bound)
}

fn is_rounded(base: &Operand, merged: &Operand) -> bool {
    base.tensor.format != merged.tensor.format || earlier_rounding(base.tensor, merged.tensor).is_some()
}

/// Plans the check that `merged` is `start` plus the target's product, if it has one.
fn plan_expected(planner: &mut Planner, start: &Operand, merged: &Operand, target: &Target) -> UnitRange {
    let (before, after) = (start.view()?, merged.view()?);
    let before = target.with_tokens(before, &after)?;
    let product = target.product.clone().map(|product| product?.after(&start.steps)).transpose()?;
    let stored = Precision::of_view(&after).map(|own| earlier_rounding(start.tensor, merged.tensor).unwrap_or(own));
    if stored.is_none() && ErrorBound::of(&merged.tensor).is_none() {
        return Err(format!("it is stored as {}, whose rounding has no bound here", merged.tensor.format));
    }
    let Some(product) = product else {
        let only_rounding = stored.map(|stored| ExpectedDelta::only_rounding(stored, false));
        return Ok(planner.add(Some(&before), &after, &before.whole(), only_rounding.as_ref()));
    };
    let (before, after) = (product.align(&before)?, product.align(&after)?);
    if product.magnitudes.is_some() && before.whole().width() > UNIT_ELEMENTS {
        return Err("its rows are too long for DoRA's norms to be computed".to_owned());
    }
    let first_unit = planner.units.len();
    for (matrix, factors) in (0..).zip(product.factors) {
        let rows = factors[0].shape()[0];
        let window = Window { rows: matrix * rows..(matrix + 1) * rows, ..before.whole() };
        let rounding = stored.map(|stored| Rounding {
            stored,
            arithmetic: factors.iter().filter_map(Precision::of_view).fold(stored, Precision::coarser),
            base_is_rounded: is_rounded(start, merged),
        });
        let delta = ExpectedDelta {
            factors: Some(factors),
            first_row: window.rows.start,
            scale: product.scale,
            magnitudes: product.magnitudes.clone(),
            rounding,
        };
        planner.add(Some(&before), &after, &window, Some(&delta));
    }
    Ok(first_unit..planner.units.len())
}
