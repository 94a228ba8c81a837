//! The tables and layer maps of reports.

use indexmap::IndexMap;

use super::{Change, Compared, Counts, FileResult, Map, Metrics, Outcome, ProofCounts, Report, Rows, Scanned};
use crate::human;
use crate::name::family;
use crate::table::{Cell, Table, Tone};

/// Up to this many changed tensors are always marked on a map.
const FEW_FAULTS: usize = 8;

/// Up to this many files that passed are listed one by one.
const MOST_PASSED_FILES: usize = 200;

impl Report {
    /// A row for each file or tensor.
    pub fn table(&self) -> Table {
        match self.details.rows() {
            Rows::Files(details) => verified_files(&details.files),
            Rows::Scanned(details) => scanned_tensors(&details.tensors),
            Rows::Compared(details) => compared_tensors(&details.tensors),
            Rows::Digests(details) => details.receipt.tensor_table(),
        }
    }

    /// A table that stays short: a row for each family of tensors, and one for many files that ended alike.
    pub fn folded_table(&self) -> Table {
        match self.details.rows() {
            Rows::Files(details) => folded_files(&details.files),
            Rows::Scanned(details) => scanned_families(&details.tensors),
            Rows::Compared(details) => compared_families(&details.tensors),
            Rows::Digests(details) => details.receipt.model_table(),
        }
    }

    /// For reports on tensors, a row for each family, and their map by layer.
    pub fn families(&self) -> Option<(Table, Map)> {
        match self.details.rows() {
            Rows::Files(_) | Rows::Digests(_) => None,
            Rows::Scanned(details) => Some((scanned_families(&details.tensors), scan_map(&details.tensors))),
            Rows::Compared(details) => Some((compared_families(&details.tensors), error_map(&details.tensors))),
        }
    }
}

impl FileResult {
    pub fn verdict(&self) -> Cell {
        Cell::Verdict(self.status.tone(), self.status.to_string())
    }
}

const FILE_TITLES: [&str; 3] = ["file", "status", "checked"];

fn file_row(name: &str, file: &FileResult) -> [Cell; 3] {
    [Cell::of_name(name), file.verdict(), Cell::Text(file.detail())]
}

fn verified_files(files: &[FileResult]) -> Table {
    Table::new(FILE_TITLES, files.iter().map(|file| file_row(&file.name, file)))
}

fn folded_files(files: &[FileResult]) -> Table {
    let (passed, others): (Vec<&FileResult>, Vec<&FileResult>) =
        files.iter().partition(|file| file.status == Outcome::Passed);
    if passed.len() <= MOST_PASSED_FILES {
        return verified_files(files);
    }
    let mut alike: IndexMap<String, (FileResult, usize)> = IndexMap::new();
    for file in passed {
        let file = FileResult { found_at: None, ..file.clone() };
        alike.entry(file.detail()).or_insert((file, 0)).1 += 1;
    }
    let folded = alike.values().map(|(first, count)| match count - 1 {
        0 => file_row(&first.name, first),
        more => file_row(&format!("{} and {} more", first.name, human::number(more as u64)), first),
    });
    Table::new(FILE_TITLES, folded.chain(others.into_iter().map(|file| file_row(&file.name, file))))
}

impl Scanned {
    pub fn verdict(&self) -> Cell {
        let has_warning = self.status == Outcome::Passed && self.remark.is_some();
        let tone = if has_warning { Tone::Doubtful } else { self.status.tone() };
        Cell::Verdict(tone, self.remark.clone().unwrap_or(self.status.to_string()))
    }
}

fn real(value: Option<f64>) -> Cell {
    value.map(Cell::Real).into()
}

fn scanned_tensors(tensors: &[Scanned]) -> Table {
    let row = |tensor: &Scanned| {
        [
            Cell::of_name(tensor.name.as_str()),
            tensor.verdict(),
            Cell::of_text(&tensor.format),
            Cell::Text(human::shape(&tensor.shape)),
            real(tensor.min),
            real(tensor.max),
            real(tensor.mean),
            real(tensor.std),
            tensor.nan.map(Cell::Number).into(),
            tensor.inf.map(Cell::Number).into(),
        ]
    };
    let titles = ["tensor", "status", "format", "shape", "min", "max", "mean", "std", "NaN", "inf"];
    Table::new(titles, tensors.iter().map(row))
}

fn scanned_families(tensors: &[Scanned]) -> Table {
    let row = |(family, members): (String, Vec<&Scanned>)| {
        [
            Cell::Name(family),
            Cell::Number(members.len() as u64),
            Cell::Text(tally(members.iter().map(|tensor| tensor.format.as_str()))),
            real(members.iter().filter_map(|tensor| tensor.min).reduce(f64::min)),
            real(members.iter().filter_map(|tensor| tensor.max).reduce(f64::max)),
            real(members.iter().filter_map(|tensor| tensor.std).reduce(f64::max)),
            members.iter().map(|tensor| tensor.verdict()).max_by_key(Cell::tone).into(),
        ]
    };
    let families = family::by_family(tensors, |tensor| &tensor.name);
    Table::new(["family", "tensors", "format", "min", "max", "largest std", "worst"], families.into_iter().map(row))
}

/// Of each tensor's deviation.
fn scan_map(tensors: &[Scanned]) -> Map {
    Map::new(tensors.iter().map(|tensor| (tensor.name.as_str(), tensor.verdict().tone(), tensor.std.unwrap_or(0.0))))
}

/// Each format among the members of a family, and how many have it.
fn tally<'a>(formats: impl Iterator<Item = &'a str>) -> String {
    let mut counts: IndexMap<&str, u64> = IndexMap::new();
    formats.for_each(|format| *counts.entry(format).or_default() += 1);
    human::tally(counts.into_iter())
}

fn formats(tensor: &Compared) -> String {
    match tensor.format_change() {
        Some((base, other)) => format!("{base} → {other}"),
        None => tensor.base.as_ref().or(tensor.other.as_ref()).map(|form| form.format.to_string()).unwrap_or_default(),
    }
}

fn compared_tensors(tensors: &[Compared]) -> Table {
    let row = |tensor: &Compared| {
        let metrics = tensor.metrics;
        [
            Cell::of_name(tensor.name.as_str()),
            Cell::Verdict(tensor.tone, tensor.result()),
            Cell::Text(formats(tensor)),
            metrics.map(|metrics| Cell::Share(metrics.changed_share)).into(),
            real(metrics.and_then(|metrics| metrics.max_abs)),
            real(metrics.and_then(|metrics| metrics.relative_l2)),
            metrics.and_then(|metrics| metrics.cosine).map(Cell::Cosine).into(),
            tensor.remark.as_ref().map(Cell::of_text).into(),
        ]
    };
    let titles = ["tensor", "result", "format", "changed", "largest", "relative L2", "cosine", "remark"];
    Table::new(titles, tensors.iter().map(row))
}

fn compared_families(tensors: &[Compared]) -> Table {
    let row = |(family, members): (String, Vec<&Compared>)| {
        let tone = members.iter().map(|tensor| tensor.tone).max().unwrap_or(Tone::Neutral);
        let all_formats: Vec<String> = members.iter().map(|tensor| formats(tensor)).collect();
        let changed = members.iter().filter(|tensor| tensor.change == Change::Changed);
        let metrics: Vec<Metrics> = changed.filter_map(|tensor| tensor.metrics).collect();
        [
            Cell::Name(family),
            Cell::Verdict(tone, family_result(&members)),
            Cell::Text(tally(all_formats.iter().map(String::as_str))),
            real(metrics.iter().filter_map(|metrics| metrics.max_abs).reduce(f64::max)),
            real(metrics.iter().filter_map(|metrics| metrics.relative_l2).reduce(f64::max)),
            metrics.iter().filter_map(|metrics| metrics.cosine).reduce(f64::min).map(Cell::Cosine).into(),
        ]
    };
    let families = family::by_family(tensors, |tensor| &tensor.name);
    let titles = ["family", "result", "format", "largest", "worst relative L2", "worst cosine"];
    Table::new(titles, families.into_iter().map(row))
}

/// `2 of 32 changed`, or what was proved. Identical members are mentioned only if all are.
fn family_result(members: &[&Compared]) -> String {
    let changes = Counts::of(members.iter().copied().filter(|tensor| tensor.proof.is_none())).listed();
    let telling = changes.filter(|&(count, change)| change != Change::Identical || count == members.len());
    let proofs: ProofCounts = members.iter().filter_map(|tensor| tensor.proof).collect();
    let mut parts: Vec<String> =
        telling.map(|(count, change)| format!("{count} of {} {change}", members.len())).collect();
    parts.extend(proofs.listed().map(|(count, proof)| format!("{count} of {} {proof}", members.len())));
    parts.join(", ")
}

/// Of each tensor's relative error.
fn error_map(tensors: &[Compared]) -> Map {
    let error = |tensor: &Compared| tensor.metrics.and_then(|metrics| metrics.relative_l2).unwrap_or(0.0);
    // Where every change is a fault, as when a quantization is compared with its source, marking
    // each one would say nothing and hide the colours.
    let all_are_faults = tensors.iter().filter(|tensor| error(tensor) > 0.0).all(|tensor| tensor.tone == Tone::Bad);
    let is_crowded = all_are_faults && tensors.iter().filter(|tensor| error(tensor) > 0.0).count() > FEW_FAULTS;
    let tone = |tensor: &Compared| if is_crowded && error(tensor) > 0.0 { Tone::Neutral } else { tensor.tone };
    Map::new(tensors.iter().map(|tensor| (tensor.name.as_str(), tone(tensor), error(tensor))))
}
