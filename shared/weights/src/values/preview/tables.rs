//! The tables of a preview.

use crate::table::{Cell, Column, Table};
use crate::values::{Preview, Stats, WideType};
use crate::{human, quant};

/// A window of at most this many rows and columns is also given as numbers.
const LARGEST_GRID: [u64; 2] = [32, 32];

/// Beyond this, an `f64` does not hold every whole number.
const LARGEST_EXACT: f64 = (1u64 << 53) as f64;

impl Preview {
    /// The `n`th of its [`Preview::exact_values`], as it is stored even where `f32` would round it.
    pub fn value_cell(&self, n: usize) -> Cell {
        let code = self.cells.as_ref().and_then(|cells| cells.codes.get(n));
        match WideType::of(&self.format).zip(code) {
            Some((wide, &bits)) => wide.cell(bits),
            None => self.picture.values.get(n).map(|&value| Cell::Real(value.into())).into(),
        }
    }

    /// The least or the greatest value, in all its digits if it is of an integer type.
    fn extreme_cell(&self, value: f64) -> Cell {
        let is_of_integers = WideType::of(&self.format).is_some_and(|wide| wide != WideType::F64);
        if is_of_integers && value.abs() < LARGEST_EXACT { Cell::Integer(value as i64) } else { Cell::Real(value) }
    }

    /// Its statistics.
    pub fn table(&self) -> Table {
        let Stats { zeros, nan, inf, first_bad, .. } = self.stats;
        let moments = ["min", "max", "mean", "deviation"].into_iter().zip(self.stats.summary().into_iter().flatten());
        let counts = [("values", self.stats.count()), ("zeros", zeros), ("NaN", nan), ("infinite", inf)];
        let rows = moments
            .map(|(name, value)| {
                (name, if matches!(name, "min" | "max") { self.extreme_cell(value) } else { Cell::Real(value) })
            })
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
        self.exact_values().filter(|_| window.height() <= LARGEST_GRID[0] && window.width() <= LARGEST_GRID[1])?;
        let titles = ["row".to_owned()].into_iter().chain(window.columns.map(|column| column.to_string()));
        let width = self.picture.width;
        let row = |(place, index): (usize, u64)| {
            let values = (place * width..(place + 1) * width).map(|n| self.value_cell(n));
            [Cell::Number(index)].into_iter().chain(values).collect()
        };
        Some(Table {
            columns: titles.map(|title| Column { title, is_numeric: true }).collect(),
            rows: window.rows.enumerate().map(row).collect(),
        })
    }
}
