//! Some exports change weights on purpose, and stay the same model. Those changes are never faults.
//!
//! AWQ and SmoothQuant move a factor for each channel between a norm or projection and the next
//! matrix. Rotated exports mix the hidden dimension, and fold the norms into the matrices. Neither
//! is undone here, so the weights concerned are not checked.

use super::Diagnosis;
use crate::check::compare::{CheckpointPair, Row};
use crate::pairing::Doubt;
use crate::report::Cause;

const SMOOTHED: &str = "it was rescaled channel by channel, as AWQ and SmoothQuant do on purpose, which is not undone";
const ROTATED: &str =
    "it was rotated, or had a norm folded into it, as some quantizers do on purpose, which is not undone";

/// A weight that differs by more than its format explains.
#[derive(Clone, Copy)]
pub struct Deviation {
    pub cause: Cause,
    pub is_matrix: bool,
}

impl Deviation {
    pub fn of(row: &Row, diagnosis: &Diagnosis) -> Self {
        Self { cause: diagnosis.cause, is_matrix: row.tensor.shape.len() > 1 }
    }
}

/// What the wrong weights of a conversion show together.
pub struct Intent {
    is_smoothed: bool,
    is_rotated: bool,
}

impl Intent {
    pub fn of(deviations: &[Deviation], checkpoints: &CheckpointPair) -> Self {
        let is_quantized = checkpoints.other.weights.all.iter().any(|weight| weight.is_quantized());
        let count = |is_so: &dyn Fn(&Deviation) -> bool| deviations.iter().filter(|deviation| is_so(deviation)).count();
        // Smoothing always touches two weights, since one takes the factor that the other gives up.
        let rescaled = count(&|deviation| deviation.cause == Cause::ChannelsScaled);
        let rescaled_matrices = count(&|deviation| deviation.cause == Cause::ChannelsScaled && deviation.is_matrix);
        // A rotation shows as such in the embedding. In matrices with a norm folded in, it looks unrelated.
        let rotated = count(&|deviation| deviation.cause == Cause::Rotated);
        let mixed =
            count(&|deviation| deviation.is_matrix && matches!(deviation.cause, Cause::Rotated | Cause::Unrelated));
        Self {
            is_smoothed: rescaled >= 2 && (is_quantized || rescaled_matrices > 0),
            is_rotated: checkpoints.declares_transforms() || rotated > 0 && mixed >= 4,
        }
    }

    /// Why `deviation` may be meant, if it may.
    pub fn excuse(&self, deviation: Deviation) -> Option<&'static str> {
        let may_be_factors = match deviation.cause {
            Cause::ChannelsScaled | Cause::Scaled | Cause::Noisy | Cause::Unexplained => true,
            // Gemma's norms are stored less one, so factors change even their signs.
            Cause::Unrelated | Cause::Offset => !deviation.is_matrix,
            _ => false,
        };
        if self.is_rotated && (may_be_factors || matches!(deviation.cause, Cause::Rotated | Cause::Unrelated)) {
            return Some(ROTATED);
        }
        (self.is_smoothed && may_be_factors).then_some(SMOOTHED)
    }
}

/// Why a weight that was paired with `doubt` is not known to be wrong, if its `diagnosis` leaves room for that.
pub fn excuse_by_doubt(doubt: Doubt, diagnosis: &Diagnosis) -> Option<String> {
    match (doubt, diagnosis.cause) {
        (_, Cause::Zeroed | Cause::NonFinite | Cause::Damaged) | (Doubt::UnknownConverter, Cause::Unrelated) => None,
        (Doubt::UnknownConverter, _) => {
            Some(format!("the converter for this architecture may intend this: {}", diagnosis.words))
        }
        (Doubt::GuessedName, _) => Some(doubt.reason().to_owned()),
    }
}
