//! `check-conversion`: whether every weight is there, and differs only as its new format explains.

mod additions;
mod summary;
mod wrong;

use self::additions::Additions;
use super::causes::intent::Declared;
use super::causes::{Matches, Tolerance};
use super::compare::{self, CheckpointPair, Comparer, PairPlan, Row, Standing};
use super::proof::smoothing::{self, FirstLook};
use super::proof::{self, Ruling, Standard};
use crate::checkpoint::Input;
use crate::pairing::{Match, Pair};
use crate::report::{Change, ConversionDetails, Details, DiffDetails, Report};
use crate::request::{ConversionRequest, Kind};
use crate::source::SourceError;
use crate::work::Runner;

pub async fn run(request: &ConversionRequest, runner: &impl Runner) -> Result<Report, SourceError> {
    let inputs = [&request.source, &request.converted].map(|at| Input::At(at.clone()));
    let checkpoints = CheckpointPair::open(runner, inputs.each_ref(), &request.placement, &request.pairing).await?;
    let vouched = request.calibrated;
    let mut comparer = Comparer::for_proof(&checkpoints);
    let Comparer { pairing, planner, .. } = &mut comparer;
    let mut pairs: Vec<Pair> =
        pairing.pairs.iter().map(|pair| against_source(pair, &pairing.pairs).unwrap_or_else(|| pair.clone())).collect();
    pairs.extend(pairing.variants_against_source());
    let plan = |pair| PairPlan::by(pair, planner, |both, planner| Standard::new(both, vouched).plan(both, planner));
    let plans: Vec<PairPlan> = pairs.iter().map(plan).collect();
    let additions = Additions::plan(&pairs, planner);

    let outcomes = comparer.complete(runner).await?;
    let results = comparer.planner.results(&outcomes);
    let matches = Matches::of(pairs.iter());
    let proves_layout =
        |row: &Row| row.found().zip(matches.behind(row)).is_some_and(|(found, both)| Tolerance::of(both).admits(found));
    let mut rows = Vec::new();
    for (pair, plan) in pairs.iter().zip(plans) {
        rows.extend(plan.rows_proved_by(pair, results, proves_layout).into_iter().map(without_doubt));
    }

    let judge = |row: &Row| {
        let found = row.found().filter(|_| row.standing.doubt().is_none())?;
        Some(Standard::new(matches.behind(row)?, vouched).judge(found))
    };
    let mut rulings: Vec<Option<Ruling>> = rows.iter().map(judge).collect();
    let declared = Declared::between(checkpoints.sides());
    let first =
        FirstLook { rows: &rows, matches: &matches, rulings: &rulings, declared, vouched, plan_merged: &|_, _| None };
    let of_smoothed = smoothing::judge(runner, &first).await?;
    for (&position, ruling) in &of_smoothed {
        rulings[position] = Some(ruling.clone());
    }
    for (row, ruling) in rows.iter_mut().zip(&rulings) {
        let doubt = matches.behind(row).and_then(|both| both.doubt?.despite_agreement());
        match (ruling, doubt) {
            (Some(Ruling::Right(..)), Some(why)) => row.leave_unchecked(why.to_owned()),
            (Some(ruling), _) => follow(ruling, row),
            (None, _) => {}
        }
    }
    let is_smoothed = |position: usize| of_smoothed.contains_key(&position);
    let mut wrong = wrong::find(runner.source(), &mut rows, &matches, &rulings, declared, is_smoothed).await;

    let other_source = wrong::OtherSource::find(&rows, &rulings, &wrong);
    if let Some(other_source) = &other_source {
        other_source.adopt(&mut rows, &mut wrong);
    }
    let mut findings = wrong::explain(&rows, &wrong, other_source.as_ref());
    findings.extend(compare::by_family(&rows, |row| row.compared.change == Change::Added));
    findings.extend(super::quantization::check_output(runner, &checkpoints).await?);
    let mut inventory = comparer.inventory();
    findings.extend(additions.judge(&mut rows, &mut inventory, results));
    // A conversion may calibrate again, but a loader of the same format needs every scale.
    findings.extend(comparer.activation_scales.judge(&mut rows, results, |_, scale| !scale.is_lost));
    let proofs = proof::count_proofs(&mut rows);
    findings.extend(proof::explain_close(proofs));

    let bits_per_weight = summary::bits_per_weight(&rows);
    let conversion = ConversionDetails { wrong: wrong::by_name(&rows, &wrong), bits_per_weight };
    let figures = summary::figures(&rows, proofs, is_smoothed);
    let conclusion = |status| summary::conclusion(status, proofs, conversion.wrong.len(), other_source.as_ref());
    let (verdict, comparison) =
        comparer.finish(inventory, rows, findings, results, |status, _, _| format!("{}.{figures}", conclusion(status)));
    let details = Details::Comparison(DiffDetails { conversion: Some(conversion), proof: Some(proofs), ..comparison });
    Ok(Report { kind: Kind::CheckConversion, ..Report::new(verdict, details, runner.now()) })
}

/// A head that only the conversion has is quantized by itself, so it is held against the source's
/// embedding and not against the conversion's.
fn against_source<'a>(pair: &Pair<'a>, all: &[Pair<'a>]) -> Option<Pair<'a>> {
    let Pair::Tied { copy, twin, doubt: None } = pair else { return None };
    let of_twin = all.iter().flat_map(Pair::matches).find(|both| both.other.tensor.id == twin.id)?;
    Some(Pair::Matched(Match::new(of_twin.base.clone(), *copy).laid_out("the head repeats it")))
}

/// Gives `row` its standing before its values are judged.
fn without_doubt(mut row: Row) -> Row {
    // A doubt about the pair is weighed again once the cause is known.
    if matches!(row.standing, Standing::Doubted(_)) {
        row.compared.change = Change::Changed;
        row.compared.remark = None;
        row.standing = Standing::Fault;
    }
    match row.compared.change {
        Change::Changed if row.is_of_bytes => row.not_checked("its bytes differ, and its values cannot be decoded"),
        Change::Added => Row { standing: Standing::Suspect, ..row },
        _ => row,
    }
}

/// Gives `row` the standing of its `ruling`.
fn follow(ruling: &Ruling, row: &mut Row) {
    match ruling {
        Ruling::Right(proof, remark) => row.prove(*proof, *remark),
        Ruling::Unproved(why) => row.leave_unchecked(why.clone()),
        Ruling::Wrong(_) => row.standing = Standing::Fault,
    }
}
