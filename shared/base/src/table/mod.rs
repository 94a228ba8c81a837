//! Tables, made once and drawn by the terminal, the page and the exports.

mod export;
mod scale;
mod tone;

use std::borrow::Cow;

pub use export::Export;
pub use export::{is_export, markdown_text};
pub use scale::RankScale;
pub use tone::Tone;

use crate::human;

/// A value that keeps its type, so that it can be shown rounded and exported exactly.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Cell {
    #[default]
    Empty,
    Text(String),
    /// A name or path.
    Name(String),
    /// A digest, shown short.
    Digest(String),
    /// A word such as `passed`, with how good that is.
    Verdict(Tone, String),
    Number(u64),
    /// A whole number that may be negative.
    Integer(i64),
    Bytes(u64),
    Real(f64),
    /// Between zero and one.
    Share(f64),
    /// Near one, where the late digits matter.
    Cosine(f64),
}

impl Cell {
    pub fn of_text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub fn of_name(name: impl Into<String>) -> Self {
        Self::Name(name.into())
    }

    /// As people should see it.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Empty => "".into(),
            Self::Text(text) | Self::Name(text) | Self::Verdict(_, text) => text.into(),
            Self::Digest(digest) => human::clip(digest, 12),
            Self::Number(number) => human::number(*number).into(),
            Self::Integer(integer) => {
                format!("{}{}", if *integer < 0 { "-" } else { "" }, human::number(integer.unsigned_abs())).into()
            }
            Self::Bytes(bytes) => human::bytes(*bytes).into(),
            Self::Real(real) => human::real(*real).into(),
            Self::Share(share) => human::percent(*share).into(),
            Self::Cosine(cosine) => format!("{cosine:.6}").into(),
        }
    }

    /// The same, but with a digest whole.
    pub fn in_full(&self) -> Cow<'_, str> {
        if let Self::Digest(digest) = self { digest.into() } else { self.text() }
    }

    pub fn tone(&self) -> Tone {
        if let Self::Verdict(tone, _) = self { *tone } else { Tone::Neutral }
    }

    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Number(whole) | Self::Bytes(whole) => Some(whole as f64),
            Self::Integer(integer) => Some(integer as f64),
            Self::Real(real) | Self::Share(real) | Self::Cosine(real) => Some(real),
            _ => None,
        }
    }

    /// Numbers by size, verdicts by gravity, and names as people count.
    pub fn order(&self, other: &Self) -> std::cmp::Ordering {
        match (self.number(), other.number()) {
            (None, None) => {
                self.tone().cmp(&other.tone()).then_with(|| human::natural_order(&self.text(), &other.text()))
            }
            (a, b) => a.unwrap_or(f64::MIN).total_cmp(&b.unwrap_or(f64::MIN)),
        }
    }
}

impl From<Option<Self>> for Cell {
    fn from(cell: Option<Self>) -> Self {
        cell.unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub title: String,
    pub is_numeric: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    /// Columns that are empty in every row are left out.
    pub fn new<const N: usize>(titles: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>) -> Self {
        let rows: Vec<[Cell; N]> = rows.into_iter().collect();
        let is_used: [bool; N] = std::array::from_fn(|n| rows.iter().any(|row| row[n] != Cell::Empty));
        let column = |n: usize| Column {
            title: titles[n].to_owned(),
            is_numeric: rows.iter().any(|row| row[n].number().is_some()),
        };
        let columns = (0..N).filter(|&n| is_used[n]).map(column).collect();
        let used =
            |row: [Cell; N]| row.into_iter().zip(is_used).filter_map(|(cell, used)| used.then_some(cell)).collect();
        Self { columns, rows: rows.into_iter().map(used).collect() }
    }

    /// These `rows`, in this order.
    pub fn select(&self, rows: &[usize]) -> Self {
        Self { columns: self.columns.clone(), rows: rows.iter().map(|&row| self.rows[row].clone()).collect() }
    }
}
