//! What can be proved of a weight that a conversion or a merge has written.
//!
//! A [`Standard`] is the strongest rule that the weight's format and its [`method::Method`] allow. It plans one
//! comparison, and turns the result into a [`Ruling`].

mod method;
mod ruling;
pub mod smoothing;
mod standard;

pub use ruling::{Flaw, Ruling, how_far};
pub use standard::Standard;

use super::compare::{Row, Standing};
use crate::human;
use crate::report::{Proof, ProofCounts};
use crate::verdict::{Code, Finding};

/// Of the `rows` that are right. Those that are not lose their proof.
pub fn count_proofs(rows: &mut [Row]) -> ProofCounts {
    for row in rows.iter_mut() {
        match row.standing {
            Standing::Same => _ = row.compared.proof.get_or_insert(Proof::Equal),
            Standing::Allowed => {}
            _ => row.compared.proof = None,
        }
    }
    rows.iter().filter_map(|row| row.compared.proof).collect()
}

/// Says what the weights that are only close may hide.
pub fn explain_close(counts: ProofCounts) -> Option<Finding> {
    let message = format!(
        "for {}, the type or the method gives no exact code for each value, so only the error is shown to be \
         plausible. A few wrong codes would not be seen, nor a source that differs by less than that error, unless \
         the scales identify it",
        human::count(counts.close, "weight")
    );
    (counts.close > 0).then(|| Finding::note(Code::OnlyClose, message))
}
