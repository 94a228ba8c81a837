//! How large a model is, and how its bytes divide among formats.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checkpoint::FileLookup;
use crate::human;
use crate::quant::Weight;
use crate::table::{Cell, Table};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    pub files: u64,
    /// As they are stored.
    pub tensors: u64,
    /// `None` if a header is unread, or weights are packed in an unknown way.
    pub parameters: Option<u64>,
    /// Of tensor data.
    pub bytes: u64,
    /// The largest first.
    pub formats: Vec<FormatShare>,
}

/// The weights of one format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FormatShare {
    pub format: String,
    pub weights: u64,
    pub parameters: Option<u64>,
    /// With their scales.
    pub bytes: u64,
}

pub(crate) fn bits_per_weight(bytes: u64, parameters: Option<u64>) -> Option<f64> {
    parameters.filter(|&count| count > 0).map(|count| bytes as f64 * 8.0 / count as f64)
}

fn add(sum: Option<u64>, more: Option<u64>) -> Option<u64> {
    sum?.checked_add(more?)
}

impl Totals {
    /// `weights` are those that `files` hold.
    pub fn of(files: &[&FileLookup], weights: &[Weight]) -> Self {
        let formats = FormatShare::all(weights.iter().map(|weight| (&*weight.format, weight.parameters, weight.bytes)));
        let headers: Vec<_> = files.iter().filter_map(|file| file.header()).collect();
        let parameters = formats.iter().map(|share| share.parameters).fold(Some(0), add);
        Self {
            files: files.len() as u64,
            tensors: headers.iter().map(|header| header.tensors.len() as u64).sum(),
            parameters: parameters.filter(|_| headers.len() == files.len()),
            bytes: headers.iter().map(|header| header.payload()).fold(0, u64::saturating_add),
            formats,
        }
    }

    pub fn bits_per_weight(&self) -> Option<f64> {
        bits_per_weight(self.bytes, self.parameters)
    }

    /// The parameters as models are spoken of: `82 M`, `8.03 B`.
    pub fn rounded_parameters(&self) -> Option<String> {
        self.parameters.map(rounded)
    }

    pub fn format_table(&self) -> Table {
        let cells = |share: &FormatShare| {
            [
                Cell::of_text(&share.format),
                Cell::Number(share.weights),
                share.parameters.map(Cell::Number).into(),
                share.bits_per_weight().map(Cell::Real).into(),
                Cell::Bytes(share.bytes),
            ]
        };
        Table::new(["format", "weights", "parameters", "bits per weight", "size"], self.formats.iter().map(cells))
    }
}

impl FormatShare {
    /// Of each weight's format, parameters and bytes. The largest share comes first.
    pub(crate) fn all<'a>(weights: impl Iterator<Item = (&'a str, Option<u64>, u64)>) -> Vec<Self> {
        let mut shares: IndexMap<&str, Self, RandomState> = IndexMap::default();
        for (format, parameters, bytes) in weights {
            let empty = || Self { format: format.to_owned(), weights: 0, parameters: Some(0), bytes: 0 };
            let share = shares.entry(format).or_insert_with(empty);
            share.weights += 1;
            share.parameters = add(share.parameters, parameters);
            share.bytes = share.bytes.saturating_add(bytes);
        }
        let mut shares: Vec<Self> = shares.into_values().collect();
        shares.sort_by_key(|share| std::cmp::Reverse(share.bytes));
        shares
    }

    pub fn bits_per_weight(&self) -> Option<f64> {
        bits_per_weight(self.bytes, self.parameters)
    }
}

/// Three significant digits, from a million up.
fn rounded(count: u64) -> String {
    for (unit, letter) in [(1e12, 'T'), (1e9, 'B'), (1e6, 'M')] {
        let scaled = count as f64 / unit;
        let decimals = match scaled {
            ..0.9995 => continue,
            ..9.995 => 2,
            ..99.95 => 1,
            _ => 0,
        };
        return format!("{scaled:.decimals$} {letter}");
    }
    human::number(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_round_into_the_next_unit() {
        let shown = [12_345, 81_912_576, 999_600_000, 8_030_261_248, 671_026_419_200].map(rounded);
        assert_eq!(shown, ["12,345", "81.9 M", "1.00 B", "8.03 B", "671 B"]);
    }
}
