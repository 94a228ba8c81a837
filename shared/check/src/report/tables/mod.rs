//! The tables and layer maps of reports.

mod compared;

use indexmap::IndexMap;

use super::{FileResult, Map, Outcome, Report, Rows, Scanned, ScannedWeights};
use crate::human;
use crate::name::family;
use crate::table::{Cell, Table, Tone};

/// Up to this many files that passed are listed one by one.
const MOST_PASSED_FILES: usize = 200;

impl Report {
    /// A row for each file or tensor.
    pub fn table(&self) -> Table {
        match self.details.rows() {
            Rows::Files(details) => verified_files(&details.files),
            Rows::Scanned(details) => scanned_tensors(&details.tensors),
            Rows::Compared(details) => compared::tensors(details),
            Rows::Digests(details) => details.receipt.tensor_table(),
        }
    }

    /// A table that stays short: a row for each family of tensors, and one for many files that ended alike.
    pub fn folded_table(&self) -> Table {
        match self.details.rows() {
            Rows::Files(details) => folded_files(&details.files),
            Rows::Scanned(ScannedWeights { run: Some(run), .. }) => run.table(),
            Rows::Scanned(details) => scanned_families(&details.tensors),
            Rows::Compared(details) => compared::families(details),
            Rows::Digests(details) => details.receipt.model_table(),
        }
    }

    /// For reports on tensors, a row for each family, and their map by layer.
    pub fn families(&self) -> Option<(Table, Map)> {
        match self.details.rows() {
            Rows::Files(_) | Rows::Digests(_) => None,
            Rows::Scanned(details) => Some((scanned_families(&details.tensors), scan_map(&details.tensors))),
            Rows::Compared(details) => Some((compared::families(details), compared::error_map(&details.tensors))),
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
