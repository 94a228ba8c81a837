//! Accounts for the digests and sizes in a manifest that belong to no file.

use crate::human;
use crate::manifest::UnusedClaim;
use crate::verdict::{Code, Finding, Inventory, State};

/// Lists and records each of `claims`, and gives their findings. One that may be of a file leaves
/// the check incomplete, unless it is a digest and the check `ignores_digests` anyway.
pub(super) fn record(inventory: &mut Inventory, claims: &[UnusedClaim], ignores_digests: bool) -> Vec<Finding> {
    let (mut findings, mut of_other_things) = (Vec::new(), Vec::new());
    for claim in claims {
        let reason = claim.reason().to_owned();
        let state = if !claim.may_be_of_file() {
            of_other_things.push(claim);
            State::Excluded(reason)
        } else if ignores_digests && claim.is_digest() {
            findings.push(Finding::note(Code::UnusedClaim, claim.message()));
            State::Excluded(reason)
        } else {
            findings.push(Finding::warning(Code::UnusedClaim, claim.message()));
            State::NotChecked(reason)
        };
        for _ in 0..claim.count {
            let id = inventory.list_claim();
            inventory.record(id, state.clone());
        }
    }
    findings.extend(note_on_other_things(&of_other_things));
    findings
}

/// Reports are full of commits and hashes of settings, so all of those share one note.
fn note_on_other_things(claims: &[&UnusedClaim]) -> Option<Finding> {
    let message = match claims {
        [] => return None,
        [claim] => claim.message(),
        _ => {
            let count: usize = claims.iter().map(|claim| claim.count).sum();
            let fields: Vec<&str> = claims.iter().map(|claim| claim.field.as_str()).collect();
            let (count, fields) = (human::number(count as u64), human::short_list(&fields));
            format!("{count} digests and sizes are of things other than files, and are not checked: {fields}")
        }
    };
    Some(Finding::note(Code::UnusedClaim, message))
}
