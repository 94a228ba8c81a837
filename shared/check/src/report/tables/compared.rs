//! The tables and the map of a comparison.

use foldhash::HashMap;

use super::{real, tally};
use crate::name::family;
use crate::report::{Cause, Change, Compared, Counts, DiffDetails, Map, Metrics, ProofCounts};
use crate::table::{Cell, Table, Tone};

/// Up to this many changed tensors are always marked on a map.
const FEW_FAULTS: usize = 8;

fn formats(tensor: &Compared) -> String {
    match tensor.format_change() {
        Some((base, other)) => format!("{base} → {other}"),
        None => tensor.base.as_ref().or(tensor.other.as_ref()).map(|form| form.format.to_string()).unwrap_or_default(),
    }
}

pub(super) fn tensors(details: &DiffDetails) -> Table {
    let wrong = details.conversion.iter().flat_map(|conversion| &conversion.wrong);
    let causes: HashMap<&str, Cause> = wrong.map(|weight| (weight.name.as_str(), weight.cause)).collect();
    let row = |tensor: &Compared| {
        let metrics = tensor.metrics;
        let [result, how] = if details.is_judged() {
            let (tone, word) = tensor.judgement();
            let how = causes.get(tensor.name.as_str()).map_or_else(|| tensor.how(), Cause::to_string);
            [Cell::Verdict(tone, word.to_owned()), (how != word).then_some(Cell::Text(how)).into()]
        } else {
            [Cell::Verdict(tensor.tone, tensor.how()), Cell::Empty]
        };
        [
            Cell::of_name(tensor.name.as_str()),
            result,
            how,
            Cell::Text(formats(tensor)),
            metrics.map(|metrics| Cell::Share(metrics.changed_share)).into(),
            real(metrics.and_then(|metrics| metrics.max_abs)),
            real(metrics.and_then(|metrics| metrics.relative_l2)),
            metrics.and_then(|metrics| metrics.cosine).map(Cell::Cosine).into(),
            tensor.remark.as_ref().map(Cell::of_text).into(),
        ]
    };
    let titles = ["tensor", "result", "how", "format", "changed", "largest", "relative L2", "cosine", "remark"];
    Table::new(titles, details.tensors.iter().map(row))
}

pub(super) fn families(details: &DiffDetails) -> Table {
    let row = |(family, members): (String, Vec<&Compared>)| {
        let result = if details.is_judged() { judged_family(&members) } else { changed_family(&members) };
        let all_formats: Vec<String> = members.iter().map(|tensor| formats(tensor)).collect();
        let changed = members.iter().filter(|tensor| tensor.change == Change::Changed);
        let metrics: Vec<Metrics> = changed.filter_map(|tensor| tensor.metrics).collect();
        [
            Cell::Name(family),
            result,
            Cell::Text(tally(all_formats.iter().map(String::as_str))),
            real(metrics.iter().filter_map(|metrics| metrics.max_abs).reduce(f64::max)),
            real(metrics.iter().filter_map(|metrics| metrics.relative_l2).reduce(f64::max)),
            metrics.iter().filter_map(|metrics| metrics.cosine).reduce(f64::min).map(Cell::Cosine).into(),
        ]
    };
    let families = family::by_family(&details.tensors, |tensor| &tensor.name);
    let titles = ["family", "result", "format", "largest", "worst relative L2", "worst cosine"];
    Table::new(titles, families.into_iter().map(row))
}

/// `2 of 32 changed`. Identical members are mentioned only if all are.
fn changed_family(members: &[&Compared]) -> Cell {
    let changes = Counts::of(members.iter().copied()).listed();
    let telling = changes.filter(|&(count, change)| change != Change::Identical || count == members.len());
    let parts: Vec<String> = telling.map(|(count, change)| format!("{count} of {} {change}", members.len())).collect();
    Cell::Verdict(members.iter().map(|tensor| tensor.tone).max().unwrap_or(Tone::Neutral), parts.join(", "))
}

/// `1 of 32 wrong`, or `right: 32 rounded`.
fn judged_family(members: &[&Compared]) -> Cell {
    let judgements = || members.iter().map(|tensor| tensor.judgement());
    let (tone, word) = judgements().max().unwrap_or((Tone::Neutral, ""));
    let proofs: ProofCounts = members.iter().filter_map(|tensor| tensor.proof).collect();
    let words = match tone {
        Tone::Good if proofs == ProofCounts::default() => word.to_owned(),
        Tone::Good => format!("{word}: {proofs}"),
        _ => format!("{} of {} {word}", judgements().filter(|(_, own)| *own == word).count(), members.len()),
    };
    Cell::Verdict(tone, words)
}

/// Of each tensor's relative error.
pub(super) fn error_map(tensors: &[Compared]) -> Map {
    let error = |tensor: &Compared| tensor.metrics.and_then(|metrics| metrics.relative_l2).unwrap_or(0.0);
    // Where every change is a fault, as when a quantization is compared with its source, marking
    // each one would say nothing and hide the colours.
    let all_are_faults = tensors.iter().filter(|tensor| error(tensor) > 0.0).all(|tensor| tensor.tone == Tone::Bad);
    let is_crowded = all_are_faults && tensors.iter().filter(|tensor| error(tensor) > 0.0).count() > FEW_FAULTS;
    let tone = |tensor: &Compared| if is_crowded && error(tensor) > 0.0 { Tone::Neutral } else { tensor.tone };
    Map::new(tensors.iter().map(|tensor| (tensor.name.as_str(), tone(tensor), error(tensor))))
}
