//! `--rename OLD=NEW`: the user says what the other side calls the base's weights.

use foldhash::HashMap;

use super::{Match, Pair, Pairing};
use crate::human;
use crate::ids::Side;
use crate::model::TensorRef;
use crate::verdict::{Code, Finding};

pub fn apply(pairing: &mut Pairing) {
    let renames = &pairing.options.rename;
    if renames.is_empty() {
        return;
    }
    let others: HashMap<&str, TensorRef> =
        pairing.unpaired(Side::Other).into_iter().map(|other| (other.name(), other)).collect();
    let mut counts = vec![0usize; renames.len()];
    for base in pairing.unpaired(Side::Base) {
        // Each rename works on what the ones before it have made.
        let (mut name, mut used) = (base.name().to_owned(), Vec::new());
        for (position, (old, new)) in renames.iter().enumerate() {
            if name.contains(old.as_str()) {
                name = name.replacen(old.as_str(), new, 1);
                used.push(position);
            }
        }
        let partner = others.get(name.as_str()).filter(|_| !used.is_empty());
        if partner.is_some_and(|&other| pairing.add(Pair::Matched(Match::new(base, other)))) {
            used.into_iter().for_each(|position| counts[position] += 1);
        }
    }
    for ((old, new), count) in renames.iter().zip(counts) {
        pairing.findings.push(match count {
            0 => Finding::warning(Code::UnusedPattern, format!("renaming {old:?} to {new:?} pairs no tensor")),
            _ => Finding::note(
                Code::Renamed,
                format!("{old:?} was renamed to {new:?} in {}, as asked", human::count(count, "name")),
            ),
        });
    }
}
