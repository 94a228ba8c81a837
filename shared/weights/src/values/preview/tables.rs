//! The tables of a preview.

use crate::table::{Cell, Column, Table};
use crate::values::{Preview, Stats};
use crate::{human, quant};

/// A window of at most this many rows and columns is also given as numbers.
const LARGEST_GRID: [u64; 2] = [32, 32];

impl Preview {
    /// Its statistics.
    pub fn table(&self) -> Table {
        let Stats { zeros, nan, inf, first_bad, .. } = self.stats;
        let moments = ["min", "max", "mean", "deviation"].into_iter().zip(self.stats.summary().into_iter().flatten());
        let counts = [("values", self.stats.count()), ("zeros", zeros), ("NaN", nan), ("infinite", inf)];
        let rows = moments
            .map(|(name, value)| (name, Cell::Real(value)))
            .chain(counts.map(|(name, count)| (name, Cell::Number(count))));
        let others = [
            first_bad.map(|position| {
                ("first not finite", Cell::Text(human::shape(&quant::index_of(&self.shape, position))))
            }),
            self.saturated.map(|share| ("saturated codes", Cell::Text(human::percent(share)))),
            self.bits_per_weight.map(|bits| ("bits per weight", Cell::Real(bits))),
        ];
        Table::new(
            ["statistic", "value"],
            rows.chain(others.into_iter().flatten()).map(|(name, value)| [Cell::of_text(name), value]),
        )
    }

    /// The values under their row and column numbers, if they are few enough to read.
    pub fn grid(&self) -> Option<Table> {
        let window = self.window_in_slice();
        let values =
            self.exact_values().filter(|_| window.height() <= LARGEST_GRID[0] && window.width() <= LARGEST_GRID[1])?;
        let titles = ["row".to_owned()].into_iter().chain(window.columns.map(|column| column.to_string()));
        let row = |(index, values): (u64, &[f32])| {
            [Cell::Number(index)].into_iter().chain(values.iter().map(|&value| Cell::Real(value.into()))).collect()
        };
        Some(Table {
            columns: titles.map(|title| Column { title, is_numeric: true }).collect(),
            rows: window.rows.zip(values.chunks(self.picture.width)).map(row).collect(),
        })
    }
}
