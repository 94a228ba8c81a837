//! Finding one's way among very many tensors: their list, its filter and order, and their tree.

mod tree;

use std::cmp::Ordering;

pub use tree::{Rectangle, Tree};

use crate::header::{Header, Tensor};
use crate::human;
use crate::quant::Weight;
use crate::table::Cell;

/// Words, each of which must be in a name, or be the first of a format in any case.
pub struct Filter(Vec<String>);

impl Filter {
    pub fn new(words: &str) -> Self {
        Self(words.split_whitespace().map(str::to_owned).collect())
    }

    pub fn matches(&self, name: &str, format: &str) -> bool {
        let is_format = |word: &str| format.split(' ').next().is_some_and(|first| first.eq_ignore_ascii_case(word));
        self.0.iter().all(|word| name.contains(word.as_str()) || is_format(word))
    }
}

/// A row of the list: a stored tensor, or a logical weight.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub name: &'a str,
    pub format: &'a str,
    shape: &'a [u64],
    bytes: u64,
    /// A weight has parameters, unless its packing is unknown; a stored tensor has elements.
    count: Option<u64>,
    /// Only a stored tensor has one.
    offset: Option<u64>,
    file: &'a str,
}

impl<'a> Item<'a> {
    /// The positions of the columns that hold numbers.
    pub const NUMERIC: [usize; 3] = [3, 4, 5];

    pub fn stored(file: &'a str, header: &Header, tensor: &'a Tensor) -> Self {
        let (Tensor { name, dtype, shape, start, .. }, bytes) = (tensor, tensor.bytes());
        Self {
            name,
            format: dtype,
            shape,
            bytes,
            count: None,
            offset: Some(header.data_start.saturating_add(*start)),
            file,
        }
    }

    pub fn logical(weight: &'a Weight) -> Self {
        let Weight { name, format, shape, bytes, parameters, file, .. } = weight;
        Self { name, format, shape, bytes: *bytes, count: *parameters, offset: None, file }
    }

    pub fn titles(are_logical: bool) -> [&'static str; 7] {
        match are_logical {
            true => ["weight", "format", "shape", "size", "parameters", "bits per weight", "file"],
            false => ["tensor", "dtype", "shape", "size", "elements", "offset", "file"],
        }
    }

    fn count(&self) -> Option<u64> {
        self.count.or_else(|| {
            self.shape.iter().try_fold(self.offset.map(|_| 1u64)?, |product, &size| product.checked_mul(size))
        })
    }

    fn bits(&self) -> Option<f64> {
        self.count.filter(|&count| count > 0).map(|count| self.bytes as f64 * 8.0 / count as f64)
    }

    pub fn cells(&self) -> [Cell; 7] {
        [
            Cell::of_name(self.name),
            Cell::of_text(self.format),
            Cell::Text(human::shape(self.shape)),
            Cell::Bytes(self.bytes),
            self.count().map(Cell::Number).into(),
            self.offset.map(Cell::Number).or(self.bits().map(Cell::Real)).into(),
            Cell::of_text(self.file),
        ]
    }
}

/// Sorts positions. One copy of the sort serves all callers, which keeps the viewer small.
pub fn sort(positions: &mut [usize], is_descending: bool, order: &dyn Fn(usize, usize) -> Ordering) {
    positions.sort_by(|&a, &b| if is_descending { order(b, a) } else { order(a, b) });
}

/// The positions of `count` items, in the order of one of their columns.
pub fn sorted<'a>(count: usize, item: impl Fn(usize) -> Item<'a>, column: usize, is_descending: bool) -> Vec<usize> {
    let (mut positions, items): (Vec<usize>, _) = ((0..count).collect(), (0..count).map(item));
    if let 0 | 1 | 6 = column {
        let texts: Vec<&str> = items.map(|item| [item.name, item.format, item.file][column.min(2)]).collect();
        sort(&mut positions, is_descending, &|a, b| human::natural_order(texts[a], texts[b]));
    } else {
        // The bits of positive floats order as the floats do.
        let number = |item: Item| match column {
            3 => Some(item.bytes),
            5 => item.offset.or(item.bits().map(f64::to_bits)),
            _ => item.count(),
        };
        let numbers: Vec<u64> = items.map(|item| number(item).unwrap_or(0)).collect();
        sort(&mut positions, is_descending, &|a, b| numbers[a].cmp(&numbers[b]));
    }
    positions
}
