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
            Self::Integer(integer) => integer.into(),
            Self::Real(real) | Self::Share(real) | Self::Cosine(real) => real.into(),
            _ => self.in_full().into(),
        }
    }

    fn csv(&self) -> String {
        match self.value() {
            Value::Null => String::new(),
            Value::String(text) if looks_like_formula(&text) || self.is_numeric_name() => format!("'{text}"),
            Value::String(text) => text,
            number => number.to_string(),
        }
    }

    /// A spreadsheet would make 7 of the name `007`, with or without quotes.
    fn is_numeric_name(&self) -> bool {
        matches!(self, Self::Name(name) if name.trim().parse::<f64>().is_ok_and(f64::is_finite))
    }

    fn markdown(&self) -> String {
        markdown_text(&self.in_full())
    }
}

/// `text` as Markdown that shows just that, on one line.
pub fn markdown_text(text: &str) -> String {
    let text = crate::human::printable(text);
    let (mut markdown, mut is_in_word) = (String::new(), false);
    for (place, c) in text.char_indices() {
        if "\\`*_[]<>|&~$".contains(c) {
            markdown.push('\\');
        }
        markdown.push(c);
        // GitHub finds `@name` and `#12` in the rendered text, so no escape stops it. A comment between the two does.
        let next = &text[place + c.len_utf8()..];
        let is_mention = c == '@' && !is_in_word && next.starts_with(char::is_alphanumeric);
        if is_mention || c == '#' && next.starts_with(char::is_numeric) {
            markdown += "<!-- -->";
        }
        is_in_word = c.is_alphanumeric();
    }
    markdown
}

/// Whether a file that begins with `start` is a command's table, in any of the formats.
pub fn is_export(start: &str) -> bool {
    const FIRST_TITLES: [&str; 6] = ["file", "shard", "tensor", "weight", "statistic", "status"];
    let is_first = |title: &&str| {
        let is_csv = start.starts_with(&format!("\"{title}\"")) && start.contains("\r\n");
        is_csv || start.starts_with(&format!("[\n  {{\"{title}\":")) || start.starts_with(&format!("| {title} |"))
    };
    let has_no_rows = ["\"\"\r\n", "[\n]\n", "|  |\n|  |\n"].contains(&start);
    has_no_rows || FIRST_TITLES.iter().any(is_first)
}

/// Whether a spreadsheet would run a cell with this text.
fn looks_like_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r'])
}

impl Table {
    pub fn export(&self, kind: Export) -> String {
        match kind {
            Export::Csv => self.to_csv(),
            Export::Json => self.to_json(),
            Export::Markdown => self.to_markdown(),
        }
    }

    fn titles(&self) -> Vec<Cell> {
        self.columns.iter().map(|column| Cell::of_text(&column.title)).collect()
    }

    fn to_csv(&self) -> String {
        // All text is quoted, so that a spreadsheet which splits at semicolons finds no formula after one.
        let mut writer = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::NonNumeric)
            .terminator(csv::Terminator::CRLF)
            .flexible(true)
            .from_writer(Vec::new());
        for row in [&self.titles()].into_iter().chain(&self.rows) {
            writer.write_record(row.iter().map(Cell::csv)).expect("writing to memory cannot fail");
        }
        let bytes = writer.into_inner().expect("writing to memory cannot fail");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// A row to a line, which also tells our table from a list that a script wrote.
    fn to_json(&self) -> String {
        let object = |row: &Vec<Cell>| {
            Value::from_iter(self.columns.iter().zip(row).map(|(column, cell)| (&column.title, cell.value())))
        };
        let lines: Vec<String> = self.rows.iter().map(|row| format!("\n  {}", object(row))).collect();
        format!("[{}\n]\n", lines.join(","))
    }

    fn to_markdown(&self) -> String {
        let alignments = self.columns.iter().map(|column| if column.is_numeric { "---:" } else { "---" });
        let rule: Vec<Cell> = alignments.map(Cell::of_text).collect();
        let line =
            |row: &Vec<Cell>| format!("| {} |\n", row.iter().map(Cell::markdown).collect::<Vec<_>>().join(" | "));
        [&self.titles(), &rule].into_iter().chain(&self.rows).map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_becomes_a_number_a_mention_or_a_reference() {
        let table = Table::new(["name"], ["007", "1e5", "inf"].map(|name| [Cell::of_name(name)]));
        assert!(table.export(Export::Csv).contains("\"'007\"\r\n\"'1e5\"\r\n"));
        assert_eq!(markdown_text("@ann #12 o/r@v1 #a"), "@<!-- -->ann #<!-- -->12 o/r@v1 #a");
    }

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
