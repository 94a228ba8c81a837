//! A merge may have been smoothed or rotated on its way to a quantizer, which is no fault of the merge.

use foldhash::HashMap;

use super::judgement::{Fault, Judgement};
use super::plan::{Duty, PlannedPair};
use super::quantized::{self, Outcome};
use crate::check::causes::intent::{Declared, Deviation, Intent};
use crate::check::causes::{self, Matches};
use crate::check::compare::{CheckpointPair, Planner, Row, Standing};
use crate::check::proof::smoothing::{self, FirstLook};
use crate::check::proof::{Flaw, Ruling};
use crate::report::{Cause, Change, Proof};
use crate::source::{Source, SourceError};
use crate::work::Runner;

/// The outcome of each row of the layers whose smoothing can be undone, by its position.
pub async fn undo_smoothing<'a>(
    runner: &impl Runner,
    checkpoints: &CheckpointPair,
    matches: &Matches<'_, 'a>,
    rows: &[Row<'a>],
    judged: &[(&PlannedPair<'a>, Option<Judgement>)],
    vouched: bool,
) -> Result<HashMap<usize, Outcome>, SourceError> {
    let rulings: Vec<Option<Ruling>> =
        rows.iter().zip(judged).map(|(row, (_, it))| first_ruling(row, it.as_ref())).collect();
    let plan_merged = |position: usize, planner: &mut Planner| {
        let (planned, _) = judged[position];
        let plan = || planned.expected.as_ref().ok_or("it is not quantized")?.plan(planned.quantized, planner);
        (planned.duty != Duty::Stay).then(plan)
    };
    let declared = Declared::between(checkpoints.sides());
    let first = FirstLook { rows, matches, rulings: &rulings, declared, vouched, plan_merged: &plan_merged };
    let outcome = |(position, ruling): (usize, Ruling)| match ruling {
        Ruling::Right(Proof::Close, _) if judged[position].0.duty == Duty::Adapt => {
            (position, Outcome::Unknown("it was smoothed and calibrated, which hides its delta".to_owned()))
        }
        ruling => (position, quantized::from_ruling(ruling)),
    };
    let is_new = |(position, ruling): &(usize, Ruling)| rulings[*position].as_ref() != Some(ruling);
    let of_layers = smoothing::judge(runner, &first).await?;
    Ok(of_layers.into_iter().filter(is_new).map(outcome).collect())
}

/// What the first comparison showed of `row`, if it compared values.
fn first_ruling(row: &Row, judgement: Option<&Judgement>) -> Option<Ruling> {
    row.found()?;
    Some(match (&row.standing, judgement.and_then(|it| it.fault.as_ref())) {
        (Standing::Same | Standing::Allowed, _) => Ruling::Right(row.compared.proof.unwrap_or(Proof::Equal), None),
        (_, Some(Fault::Quantized(flaw))) => Ruling::Wrong(flaw.clone()),
        (standing, _) => standing.doubt().map_or(Ruling::Wrong(Flaw::TooFar), |why| Ruling::Unproved(why.to_owned())),
    })
}

/// The positions of the faulty `rows` that such a transform may explain, each with the reason.
pub async fn excuses<'a>(
    source: &dyn Source,
    checkpoints: &CheckpointPair,
    matches: &Matches<'_, 'a>,
    rows: &[Row<'a>],
    is_adapted: impl Fn(usize) -> bool,
) -> Vec<(usize, &'static str)> {
    let declared = Declared::between(checkpoints.sides());
    // These transforms change norms or the embedding too. Faults in adapted weights alone are the merge's.
    let mut faults = (0..rows.len()).filter(|&position| rows[position].standing == Standing::Fault);
    if !declared.rotation && !declared.smoothing && faults.all(&is_adapted) {
        return Vec::new();
    }
    let diagnoses = causes::diagnose(source, rows, matches, |_| None).await;
    let deviations: Vec<Deviation> =
        diagnoses.iter().map(|(position, diagnosis)| rows[*position].deviation(diagnosis.cause)).collect();
    let intent = Intent::gather(source, declared, matches, &deviations).await;

    let excuse = |(&(position, _), deviation): (&(usize, _), Deviation)| {
        let cause = match (rows[position].compared.change, deviation.cause) {
            (Change::Identical, _) => return None,
            // A rotation unties the head, and some exports store their factors.
            (Change::Added, _) => Cause::ChannelsScaled,
            // Mild factors keep a weight near its base, and yet hide its delta.
            (_, Cause::Damaged) if is_adapted(position) => Cause::Noisy,
            (_, cause) => cause,
        };
        Some((position, intent.excuse(Deviation { cause, ..deviation })?))
    };
    diagnoses.iter().zip(deviations).filter_map(excuse).collect()
}
