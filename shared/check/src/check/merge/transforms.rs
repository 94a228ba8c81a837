//! A merge may have been smoothed or rotated on its way to a quantizer, which is no fault of the merge.

use crate::check::causes::intent::{Declared, Deviation, Intent};
use crate::check::causes::{self, Matches};
use crate::check::compare::{CheckpointPair, Row, Standing};
use crate::report::{Cause, Change};
use crate::source::Source;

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
