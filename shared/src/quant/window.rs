//! Rectangles of a matrix.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Elements that are decoded at once, so that they stay in the processor's first cache.
const BATCH: u64 = 4096;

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

    /// The rows, a few at a time.
    pub fn batches(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        steps(self.rows.clone(), BATCH / self.width().max(1))
    }

    /// The row and column of the `n`th element from the start of `row`.
    pub fn position(&self, row: u64, n: usize) -> [u64; 2] {
        [row + n as u64 / self.width(), self.columns.start + n as u64 % self.width()]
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
