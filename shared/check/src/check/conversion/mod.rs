//! `check-conversion`: whether every weight is there, and differs only as its new format explains.

mod additions;

use indexmap::IndexMap;

use self::additions::Additions;
use super::causes::intent::{self, Declared, Deviation, Intent};
use super::causes::{self, Diagnosis, Matches, Tolerance};
use super::compare::{self, CheckpointPair, Comparer, PairPlan, Row, Standing};
use crate::checkpoint::Input;
use crate::human;
use crate::ids::Side;
use crate::name::family;
use crate::pairing::{Match, Pair};
use crate::report::{Cause, Change, ConversionDetails, Details, DiffDetails, Report, WrongWeight};
use crate::request::{ConversionRequest, Kind};
use crate::source::SourceError;
use crate::verdict::{self, Code, Finding, Status};
use crate::work::Runner;

pub async fn run(request: &ConversionRequest, runner: &impl Runner) -> Result<Report, SourceError> {
    let inputs = [&request.source, &request.converted].map(|at| Input::At(at.clone()));
    let checkpoints = CheckpointPair::open(runner, inputs.each_ref(), &request.placement, &request.pairing).await?;
    let mut comparer = Comparer::for_proof(&checkpoints);
    let Comparer { pairing, planner, .. } = &mut comparer;
    let pairs: Vec<Pair> =
        pairing.pairs.iter().map(|pair| against_source(pair, &pairing.pairs).unwrap_or_else(|| pair.clone())).collect();
    let plans: Vec<PairPlan> = pairs.iter().map(|pair| PairPlan::by(pair, planner, Tolerance::plan)).collect();
    let additions = Additions::plan(&pairs, planner);

    let outcomes = comparer.complete(runner).await?;
    let results = comparer.planner.results(&outcomes);
    let matches = Matches::of(pairs.iter());
    let is_right = |row: &Row| {
        row.found().zip(matches.behind(row)).is_some_and(|(found, both)| Tolerance::of(both).admits(&found))
    };
    let mut rows = Vec::new();
    for (pair, plan) in pairs.iter().zip(plans) {
        rows.extend(plan.rows_proved_by(pair, results, is_right).into_iter().map(|row| judge(is_right(&row), row)));
    }
    let diagnoses = causes::diagnose(runner.source(), &rows, &matches).await;
    let deviations: Vec<Deviation> =
        diagnoses.iter().map(|(row, diagnosis)| rows[*row].deviation(diagnosis.cause)).collect();
    let intent = Intent::gather(runner.source(), Declared::between(checkpoints.sides()), &matches, &deviations).await;
    let wrong = excuse_intended(&mut rows, &matches, &intent, diagnoses);

    let mut findings = explain(&rows, &wrong);
    findings.extend(compare::by_family(&rows, |row| row.compared.change == Change::Added));
    let mut inventory = comparer.inventory();
    findings.extend(additions.judge(&mut rows, &mut inventory, results));
    // A conversion may calibrate again, but a loader of the same format needs every scale.
    findings.extend(comparer.activation_scales.judge(&mut rows, results, |_, scale| !scale.is_lost));

    let conversion = ConversionDetails { wrong: wrong_weights(&rows, &wrong), bits_per_weight: bits_per_weight(&rows) };
    let figures = figures(&rows);
    let summary = |status, _, _| format!("{}.{figures}", conclusion(status, conversion.wrong.len()));
    let (verdict, comparison) = comparer.finish(inventory, rows, findings, results, summary);
    let details = Details::Comparison(DiffDetails { conversion: Some(conversion), ..comparison });
    Ok(Report { kind: Kind::CheckConversion, ..Report::new(verdict, details, runner.now()) })
}

fn conclusion(status: Status, wrong_weights: usize) -> String {
    match (status, wrong_weights) {
        (Status::Passed, _) => "Every weight is there, and differs only as its new format explains".to_owned(),
        (Status::Incomplete, _) => "No wrong weight was found, but not all could be checked".to_owned(),
        (Status::Failed, 0) => "The conversion is wrong".to_owned(),
        (Status::Failed, count) => format!("The conversion has {}", human::count(count, "wrong weight")),
    }
}

/// Leaves the rows whose change may be meant not checked, and returns the `diagnoses` of the others.
fn excuse_intended(
    rows: &mut [Row],
    matches: &Matches,
    intent: &Intent,
    mut diagnoses: Vec<(usize, Diagnosis)>,
) -> Vec<(usize, Diagnosis)> {
    diagnoses.retain(|(position, diagnosis)| {
        let row = &mut rows[*position];
        let by_evidence = intent.excuse(row.deviation(diagnosis.cause)).map(str::to_owned);
        let by_doubt = || intent::excuse_by_doubt(matches.behind(row)?.doubt?, diagnosis);
        match by_evidence.or_else(by_doubt) {
            Some(excuse) => row.leave_unchecked(excuse),
            None => row.compared.remark = Some(diagnosis.words.clone()),
        }
        row.standing == Standing::Fault
    });
    diagnoses
}

/// One for each name in the source, though several rows may compare parts of that weight.
fn wrong_weights(rows: &[Row], wrong: &[(usize, Diagnosis)]) -> Vec<WrongWeight> {
    let by_name: IndexMap<&str, Cause> =
        wrong.iter().map(|(row, diagnosis)| (source_name(&rows[*row]), diagnosis.cause)).collect();
    by_name.into_iter().map(|(name, cause)| WrongWeight { name: name.to_owned(), cause }).collect()
}

/// A head that only the conversion has is quantized by itself, so it is held against the source's
/// embedding and not against the conversion's.
fn against_source<'a>(pair: &Pair<'a>, all: &[Pair<'a>]) -> Option<Pair<'a>> {
    let Pair::Tied { copy, twin, doubt: None } = pair else { return None };
    let of_twin = all.iter().flat_map(Pair::matches).find(|both| both.other.tensor.id == twin.id)?;
    Some(Pair::Matched(Match::new(of_twin.base.clone(), *copy).laid_out("the head repeats it")))
}

/// Gives `row` its standing before any diagnosis: every weight that is a fault here gets one.
fn judge(is_right: bool, mut row: Row) -> Row {
    // A doubt about the pair is weighed again once the cause is known.
    if matches!(row.standing, Standing::Doubted(_)) {
        row.compared.change = Change::Changed;
        row.compared.remark = None;
        row.standing = Standing::Fault;
    }
    match row.compared.change {
        Change::Changed if row.is_of_bytes => {
            return row.not_checked("its bytes differ, and its values cannot be decoded");
        }
        Change::Changed if is_right => row.standing = Standing::Allowed,
        Change::Added => row.standing = Standing::Suspect,
        _ => {}
    }
    row
}

fn source_name<'a>(row: &Row<'a>) -> &'a str {
    row.tensor_of(Side::Base).unwrap_or(row.tensor).name()
}

/// One finding for the weights of a family that share a cause.
fn explain(rows: &[Row], wrong: &[(usize, Diagnosis)]) -> Vec<Finding> {
    let mut groups: IndexMap<(String, Cause), Vec<(&str, &Diagnosis)>> = IndexMap::new();
    for (position, diagnosis) in wrong {
        let name = source_name(&rows[*position]);
        groups.entry((family::family(name), diagnosis.cause)).or_default().push((name, diagnosis));
    }
    let finding = |((family, _), members): ((String, Cause), Vec<(&str, &Diagnosis)>)| {
        let (name, first) = members[0];
        let likewise = match members.len() - 1 {
            0 => String::new(),
            more => format!(". Likewise {} more of {family}", human::number(more as u64)),
        };
        Finding::error(Code::ConversionMismatch, format!("{}{likewise}", first.words)).about_tensor(name)
    };
    verdict::fold_tensors(groups.into_iter().map(finding).collect())
}

/// Of the source and of the conversion, over the weights that both have.
fn bits_per_weight(rows: &[Row]) -> Option<[f64; 2]> {
    let (mut values, mut bytes) = (0.0, [0.0; 2]);
    for row in rows {
        if let (Some(base), Some(other), Some(metrics)) =
            (&row.compared.base, &row.compared.other, row.compared.metrics)
        {
            values += metrics.compared as f64;
            bytes = [bytes[0] + base.bytes as f64, bytes[1] + other.bytes as f64];
        }
    }
    (values > 0.0).then(|| bytes.map(|bytes| bytes * 8.0 / values))
}

/// The size of the conversion and the worst error among its right weights, as a sentence.
fn figures(rows: &[Row]) -> String {
    let Some([before, after]) = bits_per_weight(rows) else { return String::new() };
    let right = rows.iter().filter(|row| row.standing == Standing::Allowed);
    let worst = right.filter_map(|row| row.compared.metrics?.relative_l2).reduce(f64::max);
    let error = worst.map(|worst| format!(", with relative errors up to {}", human::real(worst))).unwrap_or_default();
    format!(" From {before:.2} to {after:.2} bits per weight{error}.")
}
