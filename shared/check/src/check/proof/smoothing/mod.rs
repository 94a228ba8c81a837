//! Undoes AWQ and SmoothQuant, and proves that their factors cancel.
//!
//! Each factor divides a channel of one weight, and multiplies that channel in all weights that read it. A norm shows
//! its factors, so its readers are held against their source times those. Between two matrices no tensor shows them,
//! but each value's cell gives a range for its factor, and the ranges of the two must hold a pair whose product is one.
//!
//! Only the layers that a first comparison did not find right are read again for this.

mod blame;
mod wiring;

use foldhash::HashMap;

use self::blame::Blamer;
use self::wiring::{Circuit, Member};
use super::method::is_recipe_known;
use super::{Ruling, Standard};
use crate::check::causes::Matches;
use crate::check::causes::intent::{self, Declared};
use crate::check::compare::{Planner, Row, UnitRange};
use crate::quant::Fetcher;
use crate::request::DiffDepth;
use crate::source::SourceError;
use crate::tensor::TensorView;
use crate::values::Channels;
use crate::work::Runner;

/// The ranges of so many factors are held at once. A mixture of experts has a hundred times more.
const MOST_FACTORS: u64 = 1 << 22;

/// The norm and its readers are each rounded once they are rescaled, and two methods may have run in turn.
const CASTS_OF_NORM_FACTORS: u8 = 3;
const CASTS_OF_FREE_FACTORS: u8 = 1;

/// What the first comparison came to.
pub struct FirstLook<'r, 'm, 'a> {
    pub rows: &'r [Row<'a>],
    pub matches: &'r Matches<'m, 'a>,
    /// For each row that compares values.
    pub rulings: &'r [Option<Ruling>],
    pub declared: Declared,
    pub vouched: bool,
    /// For a row that a merge changes: plans it against what the merge should give, with a rule for its levels.
    pub plan_merged: &'r dyn Fn(usize, &mut Planner) -> Option<UnitRange>,
}

impl FirstLook<'_, '_, '_> {
    fn is_right(&self, member: Member) -> bool {
        self.rulings[member.row].as_ref().is_some_and(Ruling::is_right)
    }

    fn leaves_room_for_smoothing(&self) -> bool {
        let is_changed = |(_, ruling): &(&Row, &Option<Ruling>)| ruling.as_ref().is_some_and(|it| !it.is_right());
        let changed: Vec<_> =
            self.rows.iter().zip(self.rulings).filter(is_changed).map(|(row, _)| row.tensor).collect();
        let Declared { smoothing, rotation, sparsity } = self.declared;
        let is_other_model = !smoothing && changed.iter().copied().any(intent::rules_out_smoothing);
        !(changed.is_empty() || rotation || sparsity || is_other_model)
    }
}

/// New rulings, by the position of their rows. They take the factors into account, so nothing else excuses them.
pub async fn judge(runner: &impl Runner, first: &FirstLook<'_, '_, '_>) -> Result<HashMap<usize, Ruling>, SourceError> {
    let mut rulings = HashMap::default();
    if !first.leaves_room_for_smoothing() {
        return Ok(rulings);
    }
    let fetcher = &mut Fetcher::new(runner.source());
    let mut suspects = Vec::new();
    for circuit in wiring::circuits(first.rows, first.matches) {
        if may_be_smoothed(&circuit, first, fetcher).await {
            suspects.push(circuit);
        }
    }
    let most_in_one = suspects.iter().map(factor_count).max().unwrap_or(0);
    for circuits in suspects.chunks((MOST_FACTORS / most_in_one.max(1)).max(1) as usize) {
        let mut planner = Planner::new(DiffDepth::Full);
        let plans: Vec<_> = circuits.iter().map(|circuit| plan(circuit, first, &mut planner)).collect();
        let outcomes = runner.complete(&planner.units).await?;
        let results = planner.results(&outcomes);
        for (circuit, plans) in circuits.iter().zip(plans) {
            let found = plans.iter().map(|(&row, units)| Ok((row, results.total(units)?)));
            let Ok(found) = found.collect::<Result<_, String>>() else { continue };
            let of_circuit = Blamer { circuit, first, found }.judge(fetcher).await;
            // Other producers may also clip or move values, so there a failure to cancel proves no fault.
            let is_method_known = circuit.norm.both.other.tensor.config().is_some_and(is_recipe_known);
            if is_method_known && first.declared.smoothing || of_circuit.values().all(Ruling::is_right) {
                rulings.extend(of_circuit);
            }
        }
    }
    Ok(rulings)
}

async fn may_be_smoothed(circuit: &Circuit<'_, '_>, first: &FirstLook<'_, '_, '_>, fetcher: &mut Fetcher<'_>) -> bool {
    // The factors are taken from the base's norm, so that must be what the quantizer had, and they must be numbers.
    let is_norm_replaced = (first.plan_merged)(circuit.norm.row, &mut Planner::new(DiffDepth::Headers)).is_some();
    if is_norm_replaced || first.rows[circuit.norm.row].found().is_some_and(|found| found.difference.non_finite > 0) {
        return false;
    }
    if first.declared.smoothing {
        return !circuit.members().all(|member| first.is_right(member));
    }
    let readers: Vec<_> = circuit.readers.iter().map(|reader| reader.both).collect();
    !first.is_right(circuit.norm)
        && intent::readers_that_cancel(fetcher, circuit.norm.both, &readers).await.is_some_and(|it| !it.is_empty())
}

fn factor_count(circuit: &Circuit) -> u64 {
    circuit.links.iter().map(|link| link.writer.shape()[0] + link.reader.shape()[1]).sum()
}

/// How smoothing may have scaled one weight.
#[derive(Default)]
struct Scaling {
    /// The norm before and after, whose ratio gives the factors.
    smoothed_norm: Option<[TensorView; 2]>,
    /// The channels whose factors no norm tells, so that they are fitted.
    free_factors: Option<Channels>,
}

impl Scaling {
    fn by_norm(before: &TensorView, after: &TensorView) -> Self {
        Self { smoothed_norm: Some([before.clone(), after.clone()]), free_factors: None }
    }
}

/// The comparisons that may end otherwise than the first did, by the position of their rows.
fn plan(circuit: &Circuit, first: &FirstLook, planner: &mut Planner) -> HashMap<usize, UnitRange> {
    let mut asked: HashMap<usize, Scaling> = HashMap::default();
    let norm = circuit.norm.both;
    if let (false, Ok(before), Ok(after)) = (first.is_right(circuit.norm), norm.base.view(), norm.other.view()) {
        for &reader in &circuit.readers {
            asked.insert(reader.row, Scaling::by_norm(&before, &after));
        }
        // The bias is divided, as the norm is.
        asked.extend(circuit.norm_bias.map(|bias| (bias.row, Scaling::by_norm(&after, &before))));
    }
    for link in circuit.links.iter().filter(|link| !link.members().all(|member| first.is_right(member))) {
        for member in link.members() {
            let channels = if member.row == link.writer.row { Channels::Rows } else { Channels::Columns };
            asked.entry(member.row).or_default().free_factors = Some(channels);
        }
    }

    // A job finds its recorded results by their order.
    let mut plans = HashMap::default();
    for member in circuit.members() {
        let Some(scaling) = asked.remove(&member.row) else { continue };
        plans.insert(member.row, plan_member(member, first, scaling, planner));
    }
    plans
}

fn plan_member(
    Member { row, both }: Member,
    first: &FirstLook,
    Scaling { smoothed_norm, free_factors }: Scaling,
    planner: &mut Planner,
) -> UnitRange {
    let units = (first.plan_merged)(row, planner).unwrap_or_else(|| planner.compare(&both.base, &both.other))?;
    let of_merge = planner.units.get(units.start).and_then(|unit| unit.rule.as_deref().cloned());
    let rule = of_merge.or_else(|| Standard::new(both, first.vouched).level_rule(&both.base, &both.other));
    let mut rule = rule.filter(|rule| rule.has_levels).ok_or("its values have no levels")?;
    rule.casts += smoothed_norm.as_ref().map_or(0, |_| CASTS_OF_NORM_FACTORS);
    rule.casts += free_factors.map_or(0, |_| CASTS_OF_FREE_FACTORS);
    rule.smoothed_norm = smoothed_norm;
    rule.free_factors = free_factors;
    planner.hold_to_levels(units.clone(), &rule);
    Ok(units)
}
