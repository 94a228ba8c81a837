//! From a pair of weights to its comparisons, and from their results to rows of the report.

use super::planner::{Planner, Results, Total, UnitRange};
use crate::human;
use crate::ids::Side;
use crate::model::TensorRef;
use crate::name::Kind;
use crate::pairing::{Doubt, Match, Operand, Pair};
use crate::report::{Change, Compared, Form, Metrics, Proof};
use crate::table::Tone;
use crate::values::Comparison;
use crate::verdict::{Code, Finding, Inventory, State};

/// What a check makes of a row, from best to worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Same,
    /// It differs as it may, or as it should.
    Allowed,
    /// It differs as it may, but in a way that is seldom meant.
    Suspect,
    /// It differs, but that proves no fault. So it is not checked.
    Doubted(Doubt),
    /// No difference was found, but the depth that was asked for does not read all of it.
    BeyondDepth(&'static str),
    NotChecked(String),
    Fault,
}

impl Standing {
    /// Why it is not checked, if it is not.
    pub fn doubt(&self) -> Option<&str> {
        match self {
            Self::Doubted(doubt) => Some(doubt.reason()),
            Self::BeyondDepth(why) => Some(why),
            Self::NotChecked(why) => Some(why),
            Self::Same | Self::Allowed | Self::Suspect | Self::Fault => None,
        }
    }
}

/// One weight of a comparison.
pub struct Row<'a> {
    pub compared: Compared,
    /// The weight that it is named after, and the one of the opposite side that it was compared with.
    pub tensor: TensorRef<'a>,
    pub partner: Option<TensorRef<'a>>,
    pub total: Option<Total<'a>>,
    /// What was found is about bytes, since the values cannot be decoded.
    pub is_of_bytes: bool,
    /// At first, any difference is a fault. Each check then allows what it expects.
    pub standing: Standing,
}

/// The units for each comparison that a pair calls for.
pub struct PairPlan(Vec<UnitRange>);

impl PairPlan {
    pub fn new(pair: &Pair, planner: &mut Planner) -> Self {
        // The parts of a group are added up, and prove its layout by their sums.
        let compare = if matches!(pair, Pair::Matched(_)) { Planner::compare_unless_equal } else { Planner::compare };
        Self::by(pair, planner, |both, planner| compare(planner, &both.base, &both.other))
    }

    /// The same, with `plan` for each comparison between the two sides.
    pub fn by(pair: &Pair, planner: &mut Planner, plan: impl Fn(&Match, &mut Planner) -> UnitRange) -> Self {
        Self(match pair {
            Pair::Matched(both) if both.is_reshaped() => Vec::new(),
            Pair::Tied { copy, twin, .. } => vec![planner.compare(&(*copy).into(), &(*twin).into())],
            _ => pair.matches().iter().map(|both| plan(both, planner)).collect(),
        })
    }

    /// For a pair whose one comparison is planned already.
    pub fn of_units(units: UnitRange) -> Self {
        Self(vec![units])
    }

    /// The rows of the `pair` that this was planned for.
    pub fn rows<'a>(&self, pair: &Pair<'a>, results: Results<'a>) -> Vec<Row<'a>> {
        self.rows_proved_by(pair, results, |row| row.found().is_some_and(|found| found.difference.changed == 0))
    }

    /// The same, where a guessed layout is proved by any row that `is_right` and is not all zero.
    pub fn rows_proved_by<'a>(
        &self,
        pair: &Pair<'a>,
        results: Results<'a>,
        is_right: impl Fn(&Row) -> bool,
    ) -> Vec<Row<'a>> {
        let found = |n: usize| results.kept_total(&self.0[n]);
        let proves_layout =
            |row: &Row| row.found().is_some_and(|found| found.difference.base_squares > 0.0) && is_right(row);
        match pair {
            Pair::Matched(both) if both.is_reshaped() => vec![Row::reshaped(both).doubted(both)],
            Pair::Matched(both) => vec![Row::matched(both, found(0), results).doubted(both)],
            Pair::Group { matches, doubt } => {
                let rows = self.group_rows(matches, results);
                match doubt.filter(|_| !rows.iter().any(proves_layout)) {
                    Some(doubt) => {
                        pair.tensors().into_iter().map(|tensor| Row::lone(tensor).not_checked(doubt)).collect()
                    }
                    None => rows,
                }
            }
            Pair::Tied { copy, twin, doubt } => vec![Row::tied(*copy, *twin, *doubt, found(0), results)],
            Pair::Unsure(tensor, doubt) => vec![Row::lone(*tensor).not_checked(doubt)],
            Pair::Lone(tensor) => vec![Row::lone(*tensor)],
            Pair::Excluded(..) => Vec::new(),
        }
    }

    /// One row for each two weights that some of `matches` compare, named after the one that is whole.
    fn group_rows<'a>(&self, matches: &[Match<'a>], results: Results) -> Vec<Row<'a>> {
        let planned: Vec<(&Match, &UnitRange)> = matches.iter().zip(&self.0).collect();
        let ids = |both: &Match| (both.base.tensor.id, both.other.tensor.id);
        let row = |run: &[(&Match<'a>, &UnitRange)]| {
            let found = run.iter().try_fold(Comparison::default(), |mut total, (_, units)| {
                total.merge(&results.total(units)?);
                Ok(total)
            });
            let (first, _) = run[0];
            let is_base_whole = first.base.share() >= first.other.share();
            Row::matched(first, found.map(|sum| Total::Sum(sum.into())), results)
                .doubted(first)
                .named_after(if is_base_whole { Side::Base } else { Side::Other })
        };
        planned.chunk_by(|(a, _), (b, _)| ids(a) == ids(b)).map(row).collect()
    }
}

fn form(operand: &Operand) -> Form {
    let weight = operand.tensor.weight();
    let is_part = operand.share() < 1.0;
    Form {
        name: weight.name.clone(),
        format: weight.format.clone(),
        shape: if is_part { operand.shape().into() } else { weight.shape.clone() },
        bytes: if is_part { (weight.bytes as f64 * operand.share()).round() as u64 } else { weight.bytes },
    }
}

impl<'a> Row<'a> {
    /// A weight that the opposite side lacks.
    pub fn lone(tensor: TensorRef<'a>) -> Self {
        let own = Some(form(&tensor.into()));
        let (change, base, other) =
            if tensor.id.side == Side::Other { (Change::Added, None, own) } else { (Change::Removed, own, None) };
        let compared = Compared {
            name: tensor.name.clone(),
            change,
            tone: Tone::Bad,
            base,
            other,
            metrics: None,
            remark: None,
            proof: None,
            damage: None,
        };
        Self { compared, tensor, partner: None, total: None, is_of_bytes: false, standing: Standing::Fault }
    }

    /// A weight of both sides, which counts as changed until its values are looked at.
    pub fn changed(both: &Match<'a>) -> Self {
        let mut row = Self::lone(both.base.tensor);
        row.partner = Some(both.other.tensor);
        row.compared = Compared {
            change: Change::Changed,
            base: Some(form(&both.base)),
            other: Some(form(&both.other)),
            ..row.compared
        };
        row
    }

    pub fn reshaped(both: &Match<'a>) -> Self {
        let [base, other] = [&both.base, &both.other].map(|operand| human::shape(&operand.tensor.shape));
        Self::changed(both).with_remark(format!("reshaped from {base} to {other}"))
    }

    fn matched(both: &Match<'a>, found: Result<Total<'a>, String>, results: Results) -> Self {
        let found = match found {
            Ok(found) => found,
            Err(why) => return Self::changed(both).not_checked(why),
        };
        let (difference, is_of_bytes) = (found.get().difference, both.base.tensor.values().is_err());
        let mut row = Self { total: Some(found), is_of_bytes, ..Self::changed(both) };
        row.compared.metrics = (difference.elements > 0 && !is_of_bytes).then(|| Metrics::from(&difference));
        row.compared.remark = if difference.non_finite > 0 {
            Some(format!("{} to or from NaN or infinity", human::count(difference.non_finite, "value")))
        } else if is_of_bytes {
            Some("compared as bytes".to_owned())
        } else {
            both.layout.map(str::to_owned)
        };
        if difference.changed == 0 { row.without_difference(results) } else { row }
    }

    fn tied(
        copy: TensorRef<'a>,
        twin: TensorRef,
        doubt: Option<&str>,
        found: Result<Total<'a>, String>,
        results: Results,
    ) -> Self {
        let changed = found.as_ref().map(|total| total.get().difference.changed).map_err(String::clone);
        let row = Self { total: found.ok(), ..Self::lone(copy) };
        match (changed, doubt) {
            (Ok(1..), _) => Self::lone(copy),
            (Err(why), _) => row.not_checked(why),
            (Ok(_), Some(doubt)) => row.not_checked(doubt),
            (Ok(_), None) => {
                let certainty = if results.shortfall.is_some() { "it may be tied" } else { "tied" };
                row.with_remark(format!("{certainty} to {}, and saved once", twin.name)).without_difference(results)
            }
        }
    }

    /// No difference was found, which proves identity only if all values were compared.
    fn without_difference(mut self, results: Results) -> Self {
        let Some(shortfall) = results.shortfall else { return self.identical() };
        self.compared.change = Change::NotChecked;
        self.standing = Standing::BeyondDepth(shortfall);
        self
    }

    pub fn identical(mut self) -> Self {
        self.compared.change = Change::Identical;
        self.standing = Standing::Same;
        self
    }

    fn named_after(mut self, side: Side) -> Self {
        if let Some(partner) = self.partner.filter(|partner| partner.id.side == side) {
            (self.tensor, self.partner) = (partner, Some(self.tensor));
            self.compared.name = partner.name.clone();
        }
        self
    }

    fn doubted(self, both: &Match) -> Self {
        match both.doubt {
            Some(doubt) if self.compared.change == Change::Identical => match doubt.despite_agreement() {
                Some(why) => self.not_checked(why),
                None => self,
            },
            Some(doubt) if self.compared.change == Change::Changed && doubt != Doubt::UnknownCut => {
                Self { standing: Standing::Doubted(doubt), ..self.not_checked(doubt.reason()) }
            }
            _ => self,
        }
    }

    pub fn with_remark(mut self, remark: impl Into<String>) -> Self {
        self.compared.remark = Some(remark.into());
        self
    }

    /// It is right, by this `proof`.
    pub fn prove(&mut self, proof: Proof, remark: Option<&str>) {
        self.standing = if self.compared.change == Change::Identical { Standing::Same } else { Standing::Allowed };
        self.compared.proof = Some(proof);
        if let Some(remark) = remark {
            self.compared.remark = Some(remark.to_owned());
        }
    }

    pub fn not_checked(mut self, why: impl Into<String>) -> Self {
        self.leave_unchecked(why.into());
        self
    }

    pub fn leave_unchecked(&mut self, why: String) {
        self.compared.change = Change::NotChecked;
        self.compared.remark = Some(why.clone());
        self.standing = Standing::NotChecked(why);
    }

    /// What comparing its values gave.
    pub fn found(&self) -> Option<&Comparison> {
        self.total.as_ref().map(Total::get)
    }

    /// The weight as `side` has it.
    pub fn tensor_of(&self, side: Side) -> Option<TensorRef<'a>> {
        [self.tensor].into_iter().chain(self.partner).find(|tensor| tensor.id.side == side)
    }

    pub fn state(&self) -> State {
        match self.standing.doubt() {
            Some(why) => State::NotChecked(why.to_owned()),
            None if self.standing == Standing::Fault => State::Failed,
            None => State::Passed,
        }
    }

    pub(super) fn record(&self, inventory: &mut Inventory) {
        inventory.record_with(self.partner.unwrap_or(self.tensor).id, self.tensor.id, self.state());
    }

    pub fn into_compared(self) -> Compared {
        let tone = match self.standing {
            Standing::Same => Tone::Good,
            Standing::Allowed => Tone::Neutral,
            Standing::Suspect | Standing::Doubted(_) | Standing::BeyondDepth(_) | Standing::NotChecked(_) => {
                Tone::Doubtful
            }
            Standing::Fault => Tone::Bad,
        };
        Compared { tone, ..self.compared }
    }
}

/// The error for a tensor in which values became NaN or infinite. A mask may gain infinities.
pub fn new_non_finite(name: &str, kind: Kind, found: &Comparison) -> Option<Finding> {
    let count = found.new_nan + if kind == Kind::Mask { 0 } else { found.new_inf };
    (count > 0).then(|| {
        let message = format!(
            "{} newly NaN or infinite, which no change may bring; export it again",
            human::count(count, "value")
        );
        Finding::error(Code::NonFinite, message).about_tensor(name)
    })
}
