//! A merge may have been smoothed or rotated on its way to a quantizer, which is no fault of the merge.

use foldhash::HashMap;

use super::plan::Duty;
use crate::check::causes::intent::{Declared, Deviation, Intent};
use crate::check::causes::{self, Matches};
use crate::check::compare::{CheckpointPair, Row};
use crate::ids::TensorId;
use crate::report::{Cause, Change};
use crate::source::Source;

/// Why each of the `faults` that such a transform may explain is not checked. `duties` has one for each.
pub async fn excuses<'a>(
    source: &dyn Source,
    checkpoints: &CheckpointPair,
    matches: &Matches<'_, 'a>,
    faults: &[Row<'a>],
    duties: &[Duty],
) -> HashMap<TensorId, &'static str> {
    let is_adapted = |position: usize| duties[position] == Duty::Adapt;
    let declared = Declared::between(checkpoints.sides());
    // These transforms change norms or the embedding too. Faults in adapted weights alone are the merge's.
    if !declared.rotation && !declared.smoothing && (0..faults.len()).all(is_adapted) {
        return HashMap::default();
    }
    let diagnoses = causes::diagnose(source, faults, matches).await;
    let deviations: Vec<Deviation> =
        diagnoses.iter().map(|(position, diagnosis)| faults[*position].deviation(diagnosis.cause)).collect();
    let intent = Intent::gather(source, declared, matches, &deviations).await;

    let excuse = |((position, _), deviation): (&(usize, _), Deviation<'a>)| {
        let row = &faults[*position];
        let cause = match (row.compared.change, deviation.cause) {
            (Change::Identical, _) => return None,
            // A rotation unties the head, and some exports store their factors.
            (Change::Added, _) => Cause::ChannelsScaled,
            // Mild factors keep a weight near its base, and yet hide its delta.
            (_, Cause::Damaged) if is_adapted(*position) => Cause::Noisy,
            (_, cause) => cause,
        };
        Some((row.tensor.id, intent.excuse(Deviation { cause, ..deviation })?))
    };
    diagnoses.iter().zip(deviations).filter_map(excuse).collect()
}
