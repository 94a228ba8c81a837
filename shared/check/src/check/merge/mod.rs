//! `check-merge`: whether a checkpoint is its base with a LoRA adapter merged in, and nothing else.

mod adapter;
mod coverage;
mod heads;
mod judgement;
mod locate;
mod lora_file;
mod plan;
mod product;
mod quantized;
mod renames;
mod targets;
mod tokens;
mod transforms;
mod vocabulary;

use std::collections::HashSet;

use self::adapter::LoraAdapter;
use self::judgement::{Fault, Judgement};
use self::plan::{Duty, PlannedPair};
use self::quantized::Outcome;
use self::targets::Targets;
use super::causes::Matches;
use super::compare::{self, CheckpointPair, Comparer, Results, Row, Standing};
use super::headers::{self, CheckedHeaders};
use super::proof::{self, Flaw};
use crate::checkpoint::Input;
use crate::human;
use crate::ids::{Side, TensorId};
use crate::report::{Change, Details, DiffDetails, Proof, Report};
use crate::request::{Kind, MergeRequest};
use crate::source::SourceError;
use crate::verdict::{Code, Finding, Inventory, State, Status};
use crate::work::Runner;

pub async fn run(request: &MergeRequest, runner: &impl Runner) -> Result<Report, SourceError> {
    let mut adapter = LoraAdapter::read(runner.source(), &request.adapter).await?;
    adapter.config.strength = request.strength.unwrap_or(1.0);
    let inputs = [&request.base, &request.merged].map(|at| Input::At(at.clone()));
    let mut checkpoints = CheckpointPair::open(runner, inputs.each_ref(), &request.placement, &request.pairing).await?;
    checkpoints.expect_tokenizer_of(&adapter.checkpoint);
    let mut check = MergeCheck::new(&checkpoints, &adapter, request.calibrated);
    check.findings.extend(super::quantization::check_output(runner, &checkpoints).await?);
    let outcomes = check.comparer.complete(runner).await?;
    let results = check.comparer.planner.results(&outcomes);

    let (mut rows, mut judged) = (Vec::new(), Vec::new());
    for planned in &check.planned {
        for row in planned.against_base.rows(&planned.pair, results) {
            let (row, judgement) = check.judge(row, planned, results);
            rows.push(row);
            judged.push((planned, judgement));
        }
    }
    let matches = Matches::of(check.planned.iter().map(|planned| &planned.pair));
    let smoothed =
        transforms::undo_smoothing(runner, &checkpoints, &matches, &rows, &judged, request.calibrated).await?;
    for (&position, outcome) in &smoothed {
        let (planned, judgement) = &mut judged[position];
        *judgement = follow(outcome.clone(), planned.duty, &mut rows[position]);
    }
    let is_adapted = |position: usize| judged[position].0.duty == Duty::Adapt;
    for (position, why) in transforms::excuses(runner.source(), &checkpoints, &matches, &rows, is_adapted).await {
        if !smoothed.contains_key(&position) {
            rows[position].leave_unchecked(why.to_owned());
            judged[position].1 = None;
        }
    }
    Ok(check.report(rows, &judged, !smoothed.is_empty(), results, runner.now()))
}

/// Gives `row` the `outcome` that it has once smoothing is undone.
fn follow(outcome: Outcome, duty: Duty, row: &mut Row) -> Option<Judgement> {
    row.compared.change = Change::Changed;
    let fault = match outcome {
        Outcome::Unknown(why) => {
            row.leave_unchecked(why);
            return None;
        }
        Outcome::Fits(proof) => {
            row.prove(proof, Some("with factors that cancel"));
            None
        }
        Outcome::Fault(fault) => {
            row.standing = Standing::Fault;
            row.compared.remark = Some(fault.to_string());
            Some(fault)
        }
    };
    (duty != Duty::Stay).then(|| Judgement::of_quantized(fault))
}

struct MergeCheck<'a> {
    comparer: Comparer<'a>,
    adapter: &'a LoraAdapter,
    /// The pairs of the two checkpoints, and then what only the adapter has.
    planned: Vec<PlannedPair<'a>>,
    /// The adapter's tensors that are in none of those.
    unplaced: Vec<(TensorId, State)>,
    findings: Vec<Finding>,
    /// Those of [`Targets::renamed`].
    renamed: Vec<String>,
    excuse: Excuse,
}

/// Which changes may be the work of adapter tensors that could not be placed.
#[derive(Clone, Copy, PartialEq)]
enum Excuse {
    None,
    /// LoRA changes only matrices.
    Matrices,
    /// The adapter is of another kind.
    All,
}

impl<'a> MergeCheck<'a> {
    fn new(checkpoints: &'a CheckpointPair, adapter: &'a LoraAdapter, vouched: bool) -> Self {
        let mut comparer = Comparer::for_proof(checkpoints);
        let contents = adapter.contents(&checkpoints.base);
        comparer.pairing.exclude(&heads::dropped(adapter, checkpoints), heads::REASON);
        let mut targets = Targets::new(&adapter.config, &contents, checkpoints);
        vocabulary::fit(&mut targets, &comparer.pairing.pairs);
        let mut planned = plan::plan_pairs(&comparer.pairing.pairs, &mut targets, vouched, &mut comparer.planner);

        let has_lost_modules = targets.has_lost_modules;
        let variant = adapter.config.variant();
        for (name, target) in std::mem::take(&mut targets.by_name) {
            match (target.saved, &target.product) {
                (Some(copy), None) if variant.is_none() && !has_lost_modules && target.tokens.is_none() => {
                    let own = plan::plan_saved(&name, copy, checkpoints, &mut comparer.planner);
                    planned.push(PlannedPair { uses: target.uses, ..own });
                }
                _ => targets.leave(&target.uses, "what it should give is not computed"),
            }
        }
        let excuse = match &variant {
            Some(_) if contents.loras.is_empty() => Excuse::All,
            _ if has_lost_modules => Excuse::Matrices,
            _ => Excuse::None,
        };
        let Targets { unplaced, mut findings, renamed, .. } = targets;
        let not_computed = |variant| format!("the adapter uses {variant}, so what it should give is not computed");
        findings.extend(variant.map(not_computed).map(Finding::not_checked));
        findings.extend(adapter.findings(&contents));
        Self { comparer, adapter, planned, unplaced, findings, renamed, excuse }
    }

    /// `judged` has the plan of each row, and how its values compare with what they should be.
    fn report(
        &self,
        mut rows: Vec<Row<'a>>,
        judged: &[(&PlannedPair, Option<Judgement>)],
        is_smoothed: bool,
        results: Results,
        checked_at: String,
    ) -> Report {
        let mut inventory = self.inventory();
        let (mut targets, mut explained) = (Vec::new(), HashSet::new());
        let (mut target_count, mut fitting) = (0, 0);
        for (row, (planned, judgement)) in rows.iter().zip(judged) {
            for &id in &planned.uses {
                inventory.record_with(id, row.tensor.id, row.state());
            }
            if planned.duty != Duty::Stay {
                target_count += 1;
                fitting += usize::from(row.state() == State::Passed);
                if let Some(judgement) = judgement {
                    targets.push((row.tensor.name(), judgement.clone()));
                    explained.insert(row.tensor.id);
                }
            }
        }

        let mut findings = self.findings.clone();
        findings.extend(judgement::of_renamed(&self.renamed, &targets));
        findings.extend(judgement::of_strength(&targets, self.adapter.config.strength));
        findings.extend(judgement::of_targets(&targets));
        findings.extend(compare::by_family(&rows, |row| {
            row.standing == Standing::Fault && !explained.contains(&row.tensor.id)
        }));
        findings.extend(casts(&rows));
        findings.extend(self.comparer.activation_scales.judge(&mut rows, results, |_, _| false));

        let proofs = proof::count_proofs(&mut rows);
        findings.extend(proof::explain_close(proofs));
        // The first comparison of a smoothed weight says nothing of its delta.
        let right = rows.iter().zip(judged).filter(|(row, _)| row.standing == Standing::Allowed && !is_smoothed);
        let delta =
            quantized::survival(right.filter_map(|(_, (it, _))| results.total(it.against_expected.as_ref()?).ok()));
        let of_quantizing = delta.map(|delta| format!(" Right weights: {proofs}. {delta}.")).unwrap_or_default();

        let (targets, tensors) = (human::count(target_count, "target"), human::count(rows.len(), "tensor"));
        let (verdict, details) = self.comparer.finish(inventory, rows, findings, results, |status, counts, _| {
            let conclusion = match status {
                Status::Passed => "The merge is what the adapter should give",
                Status::Failed => "The merge is not what the adapter should give",
                Status::Incomplete => "No fault was found, but not all of the merge could be checked",
            };
            format!("{conclusion}. {fitting} of {targets} as expected. Of {tensors}: {counts}.{of_quantizing}")
        });
        let adapter = Some(self.adapter.checkpoint.name().to_owned());
        let details = DiffDetails { adapter, proof: Some(proofs), delta, ..details };
        Report { kind: Kind::CheckMerge, ..Report::new(verdict, Details::Comparison(details), checked_at) }
    }

    /// Lists both checkpoints and the adapter, whose every tensor has to be accounted for too.
    fn inventory(&self) -> Inventory<'a> {
        let mut inventory = self.comparer.inventory();
        headers::list(&mut inventory, Side::Adapter, &self.adapter.checkpoint);
        CheckedHeaders::new(&self.adapter.checkpoint).record_files(&mut inventory, Side::Adapter);
        for (id, state) in &self.unplaced {
            inventory.record(*id, state.clone());
        }
        inventory
    }

    /// Gives `row` the standing that its duty calls for.
    fn judge(&self, mut row: Row<'a>, planned: &PlannedPair, results: Results) -> (Row<'a>, Option<Judgement>) {
        let found = match planned.against_expected.as_ref().map(|units| results.total(units)) {
            _ if row.compared.change == Change::NotChecked => return (row, None),
            Some(Err(why)) => return (row.not_checked(why), None),
            Some(Ok(found)) => found,
            None => return (self.judge_against_base(row, planned.duty), None),
        };
        let (judgement, proof) = match (found.fit.as_deref().copied(), planned.quantized) {
            (Some(fit), _) => (Judgement::new(fit, &row), Proof::Equal),
            (None, Some(standard)) => match quantized::judge(&row, planned.duty, standard, &found) {
                Outcome::Fits(proof) => (Judgement::of_quantized(None), proof),
                Outcome::Fault(fault) => (Judgement::of_quantized(Some(fault)), Proof::Close),
                Outcome::Unknown(why) => return (row.not_checked(why), None),
            },
            (None, None) => return (self.judge_against_base(row, planned.duty), None),
        };
        if let Some(Fault::Quantized(Flaw::Damage(damage))) = &judgement.fault {
            row.compared.damage = Some(damage.spots.extent.clone().into());
        }
        let (standing, remark) = match (&judgement.fault, planned.duty) {
            (None, Duty::Stay) if planned.quantized.is_some() => (Standing::Same, "only quantized".to_owned()),
            (None, Duty::Stay) => (Standing::Same, "only rounded to another dtype".to_owned()),
            (None, Duty::Replace) => (Standing::Allowed, "the adapter's own copy".to_owned()),
            (None, Duty::Adapt) => (Standing::Allowed, "as the adapter should give".to_owned()),
            (Some(fault @ Fault::Quantized(Flaw::Damage(_))), _) => (Standing::Fault, fault.to_string()),
            (Some(_), Duty::Stay) => return (self.judge_against_base(row, Duty::Stay), None),
            (Some(fault), _) => (Standing::Fault, fault.to_string()),
        };
        row.compared.proof = (standing != Standing::Fault).then_some(proof);
        (Row { standing, ..row.with_remark(remark) }, Some(judgement))
    }

    /// For a weight of which only the difference from the base is known.
    fn judge_against_base(&self, row: Row<'a>, duty: Duty) -> Row<'a> {
        let is_excused = self.excuse == Excuse::All || self.excuse == Excuse::Matrices && row.tensor.shape.len() > 1;
        let has_other_cause = row.compared.remark.is_some();
        match row.compared.change {
            Change::Identical if duty != Duty::Stay && row.tensor.id.side != Side::Adapter => {
                row.not_checked("the adapter changes it, but the merge has no weight in which to look for that")
            }
            Change::Changed if has_other_cause => row,
            Change::Changed if is_excused => {
                row.not_checked("it changed, perhaps by a part of the adapter that could not be placed")
            }
            Change::Changed => row.with_remark("the adapter does not touch it"),
            _ => row,
        }
    }
}

/// A merge should keep its base's dtypes, even if a cast is no fault.
fn casts(rows: &[Row]) -> Option<Finding> {
    let is_cast = |row: &&Row| row.compared.format_change().is_some() && row.standing != Standing::Fault;
    // To quantize is no slip, and its converter also casts what it leaves unquantized.
    if rows.iter().filter(is_cast).any(|row| row.tensor_of(Side::Other).is_some_and(|merged| merged.is_quantized())) {
        return None;
    }
    let names: Vec<&str> = rows.iter().filter(is_cast).map(|row| row.tensor.name()).collect();
    let message =
        format!("{} saved in another dtype: {}", human::count(names.len(), "tensor"), human::short_list(&names));
    (!names.is_empty()).then(|| Finding::warning(Code::FormatChanged, message))
}
