//! A table as CSV, JSON or Markdown.

use std::str::FromStr;

use serde_json::Value;

use super::{Cell, Table};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Export {
    Csv,
    Json,
    Markdown,
}

impl Export {
    pub const ALL: [Self; 3] = [Self::Csv, Self::Json, Self::Markdown];

    pub fn extension(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Markdown => "md",
        }
    }
}

impl FromStr for Export {
    type Err = &'static str;

    fn from_str(extension: &str) -> Result<Self, Self::Err> {
        Self::ALL
            .into_iter()
            .find(|kind| kind.extension() == extension)
            .ok_or("its name must end in .csv, .json or .md")
    }
}

impl Cell {
    /// Numbers are exact, and have no units or separators.
    fn value(&self) -> Value {
        match *self {
            Self::Empty => Value::Null,
            Self::Number(whole) | Self::Bytes(whole) => whole.into(),
            Self::Real(real) | Self::Share(real) | Self::Cosine(real) => real.into(),
            _ => self.in_full().into(),
        }
    }

    fn csv(&self) -> String {
        match self.value() {
            Value::Null => String::new(),
            Value::String(text) => {
                // A spreadsheet takes a cell that starts like this for a formula.
                let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']) {
                    "'"
                } else {
                    ""
                };
                format!("\"{guard}{}\"", text.replace('"', "\"\""))
            }
            number => number.to_string(),
        }
    }

    fn markdown(&self) -> String {
        let escape = |c: char| "\\`*_[]<>|&~$".contains(c).then_some('\\').into_iter().chain([c]);
        crate::human::printable(&self.in_full()).chars().flat_map(escape).collect()
    }
}

impl Table {
    pub fn export(&self, kind: Export) -> String {
        let titles: Vec<Cell> = self.columns.iter().map(|column| Cell::of_text(&column.title)).collect();
        let line =
            |row: &[Cell], cell: fn(&Cell) -> String, between| row.iter().map(cell).collect::<Vec<_>>().join(between);
        match kind {
            Export::Csv => {
                [&titles].into_iter().chain(&self.rows).map(|row| line(row, Cell::csv, ",") + "\r\n").collect()
            }
            Export::Json => {
                let object = |row: &Vec<Cell>| {
                    Value::from_iter(self.columns.iter().zip(row).map(|(column, cell)| (&column.title, cell.value())))
                };
                format!("{:#}\n", Value::from_iter(self.rows.iter().map(object)))
            }
            Export::Markdown => {
                let rule: Vec<Cell> = self
                    .columns
                    .iter()
                    .map(|column| Cell::of_text(if column.is_numeric { "---:" } else { "---" }))
                    .collect();
                [&titles, &rule]
                    .into_iter()
                    .chain(&self.rows)
                    .map(|row| format!("| {} |\n", line(row, Cell::markdown, " | ")))
                    .collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text_and_numbers_stay_exact() {
        let table = Table::new(
            ["name", "size"],
            [[Cell::of_name("=cmd|\"x\""), Cell::Bytes(1_234_567)], [Cell::of_name("<b>"), Cell::Real(-0.5)]],
        );
        assert_eq!(table.export(Export::Csv), "\"name\",\"size\"\r\n\"'=cmd|\"\"x\"\"\",1234567\r\n\"<b>\",-0.5\r\n");
        assert_eq!(
            table.export(Export::Markdown),
            "| name | size |\n| --- | ---: |\n| =cmd\\|\"x\" | 1.2 MB |\n| \\<b\\> | -0.5000 |\n"
        );
        assert_eq!(serde_json::from_str::<Value>(&table.export(Export::Json)).unwrap()[0]["size"], 1_234_567);
    }
}
