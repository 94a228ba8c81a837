//! The verdict of a conversion in a few sentences.

use super::wrong::OtherSource;
use crate::check::compare::{Row, Standing};
use crate::check::proof::how_far;
use crate::human;
use crate::report::ProofCounts;
use crate::verdict::Status;

pub fn conclusion(status: Status, proofs: ProofCounts, wrong_weights: usize, other: Option<&OtherSource>) -> String {
    match (status, other) {
        (Status::Passed, _) if proofs.close > 0 => {
            "Every weight is there, and some are only shown to be close".to_owned()
        }
        (Status::Passed, _) => "Every weight is there, and differs only as its new format explains".to_owned(),
        (Status::Incomplete, _) => "No wrong weight was found, but not all could be checked".to_owned(),
        (Status::Failed, Some(other)) => {
            format!("The conversion was made from another checkpoint{}", how_far(other.distance))
        }
        (Status::Failed, None) if wrong_weights == 0 => "The conversion is wrong".to_owned(),
        (Status::Failed, None) => format!("The conversion has {}", human::count(wrong_weights, "wrong weight")),
    }
}

/// Of the source and of the conversion, over the weights that both have.
pub fn bits_per_weight(rows: &[Row]) -> Option<[f64; 2]> {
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

/// What was proved, the size of the conversion, and the worst error among its right weights. The distance of a weight
/// that `is_smoothed` from its source is no error.
pub fn figures(rows: &[Row], proofs: ProofCounts, is_smoothed: impl Fn(usize) -> bool) -> String {
    let proved = if proofs == ProofCounts::default() { String::new() } else { format!(" Right weights: {proofs}.") };
    let Some([before, after]) = bits_per_weight(rows) else { return proved };
    let right =
        (0..rows.len()).filter(|&position| rows[position].standing == Standing::Allowed && !is_smoothed(position));
    let worst = right.filter_map(|position| rows[position].compared.metrics?.relative_l2).reduce(f64::max);
    // Beside a wrong weight, the error of the others would be taken for that of all.
    let worst = worst.filter(|_| rows.iter().all(|row| row.standing != Standing::Fault));
    let error = worst.map(|worst| format!(", with relative errors up to {}", human::real(worst))).unwrap_or_default();
    format!("{proved} From {before:.2} to {after:.2} bits per weight{error}.")
}
