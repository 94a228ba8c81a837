//! Rectangles of a matrix.

use std::fmt;
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Elements that are decoded at once, so that they stay in the processor's first cache.
const BATCH: u64 = 4096;

/// A long row is cut at multiples of this, which no block or group of any format crosses.
const BLOCK: u64 = 256;

/// The order in which the elements of a window follow one another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    ByRows,
    ByColumns,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    pub rows: Range<u64>,
    pub columns: Range<u64>,
}

impl Window {
    pub fn whole([rows, columns]: [u64; 2]) -> Self {
        Self { rows: 0..rows, columns: 0..columns }
    }

    pub fn height(&self) -> u64 {
        self.rows.end.saturating_sub(self.rows.start)
    }

    pub fn width(&self) -> u64 {
        self.columns.end.saturating_sub(self.columns.start)
    }

    pub fn elements(&self) -> u64 {
        self.height() * self.width()
    }

    /// The smallest window that holds both.
    pub fn joined(&self, other: &Self) -> Self {
        let join = |a: &Range<u64>, b: &Range<u64>| a.start.min(b.start)..a.end.max(b.end);
        Self { rows: join(&self.rows, &other.rows), columns: join(&self.columns, &other.columns) }
    }

    /// Pieces of at most this size. They go down before they go across.
    pub fn cut(&self, height: u64, width: u64) -> impl Iterator<Item = Self> + use<> {
        let rows = self.rows.clone();
        steps(self.columns.clone(), width).flat_map(move |columns| {
            steps(rows.clone(), height).map(move |rows| Self { rows, columns: columns.clone() })
        })
    }

    /// Pieces of about `elements` each, made of whole rows where those fit.
    pub fn split(&self, elements: u64) -> impl Iterator<Item = Self> + use<> {
        self.cut(elements / self.width().max(1), elements)
    }

    /// Pieces of at most `elements` each, whose values follow one another as those of the window do.
    pub fn in_reading_order(&self, elements: u64) -> impl Iterator<Item = Self> + use<> {
        self.cut(elements / self.width().max(1), self.width()).flat_map(move |rows| rows.split(elements))
    }

    /// Puts the values of a `part` of it in their places among its own `values`. Both go row by row.
    pub fn paste(&self, values: &mut [f32], part: &Self, of_part: &[f32]) {
        for (row, of_row) in part.rows.clone().zip(of_part.chunks(part.width() as usize)) {
            let start = (row - self.rows.start) * self.width() + part.columns.start - self.columns.start;
            values[start as usize..][..of_row.len()].copy_from_slice(of_row);
        }
    }

    /// The rows, a few at a time.
    pub fn batches(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        steps(self.rows.clone(), BATCH / self.width().max(1))
    }

    /// The same, but long rows are cut too. With [`Order::ByColumns`], columns take the place of rows.
    pub(crate) fn short_batches(&self, order: Order) -> impl Iterator<Item = Self> + use<> {
        let by_rows = self.oriented(order);
        let pieces_in_row = by_rows.width().div_ceil(BATCH).max(1);
        let width = by_rows.width().div_ceil(pieces_in_row).next_multiple_of(BLOCK);
        by_rows.batches().flat_map(move |rows| {
            steps(by_rows.columns.clone(), width)
                .map(move |columns| Self { rows: rows.clone(), columns }.oriented(order))
        })
    }

    /// Turned so that the lines of `order` are its rows. Doing that twice gives the window again.
    pub(crate) fn oriented(&self, order: Order) -> Self {
        match order {
            Order::ByRows => self.clone(),
            Order::ByColumns => Self { rows: self.columns.clone(), columns: self.rows.clone() },
        }
    }

    /// The row and column of its `n`th element.
    pub(crate) fn position_in(&self, order: Order, n: usize) -> [u64; 2] {
        let by_rows = self.oriented(order);
        let [line, along] = by_rows.position(by_rows.rows.start, n);
        if order == Order::ByRows { [line, along] } else { [along, line] }
    }

    /// The row and column of the `n`th element from the start of `row`.
    pub fn position(&self, row: u64, n: usize) -> [u64; 2] {
        [row + n as u64 / self.width(), self.columns.start + n as u64 % self.width()]
    }
}

/// `row 7, columns 0 to 31`.
impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let span = |indices: &Range<u64>, noun: &str| match (indices.start, indices.end.saturating_sub(1)) {
            (first, last) if first == last => format!("{noun} {first}"),
            (first, last) => format!("{noun}s {first} to {last}"),
        };
        write!(f, "{}, {}", span(&self.rows, "row"), span(&self.columns, "column"))
    }
}

fn steps(range: Range<u64>, step: u64) -> impl Iterator<Item = Range<u64>> {
    let (step, end) = (step.max(1), range.end);
    let starts = std::iter::successors(Some(range.start), move |start| start.checked_add(step));
    starts.take_while(move |&start| start < end).map(move |start| start..end.min(start.saturating_add(step)))
}

/// The rows and columns as which a tensor is seen. A stack of matrices is seen one below the
/// other, and a convolution with a row for each output.
pub fn matrix(shape: &[u64]) -> [u64; 2] {
    let product = |sizes: &[u64]| sizes.iter().fold(1u64, |product, &size| product.saturating_mul(size));
    match shape {
        _ if shape.contains(&0) => [0, 0],
        [outputs, rest @ ..] if rest.len() > 2 => [*outputs, product(rest)],
        [leading @ .., columns] => [product(leading), *columns],
        [] => [1, 1],
    }
}

/// The index, in a tensor of this `shape`, of a position in its [`matrix`].
pub fn index_of(shape: &[u64], [row, column]: [u64; 2]) -> Vec<u64> {
    let mut flat = row * matrix(shape)[1] + column;
    let mut index = vec![0; shape.len()];
    for (place, &size) in index.iter_mut().zip(shape).rev() {
        (*place, flat) = (flat % size.max(1), flat / size.max(1));
    }
    index
}
