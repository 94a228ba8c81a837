//! Finding one's way among very many tensors: their list, its filter and order, and their tree.

mod tree;

use std::cmp::Ordering;

use indexmap::IndexSet;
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
        let is_format = |word: &str| {
            let first =
                format.get(..word.len()).filter(|_| matches!(format.as_bytes().get(word.len()), None | Some(b' ')));
            first.is_some_and(|first| first.eq_ignore_ascii_case(word))
        };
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
pub fn sorted<'a>(count: usize, item: &dyn Fn(usize) -> Item<'a>, column: usize, is_descending: bool) -> Vec<usize> {
    let items = (0..count).map(item);
    let mut keyed: Vec<(u64, usize)> = match column {
        0 => return by_name(items.map(|item| item.name).collect(), is_descending),
        1 => ranks(items.map(|item| item.format)),
        6 => ranks(items.map(|item| item.file)),
        3 => items.map(|item| item.bytes).zip(0..).collect(),
        // The bits of positive floats order as the floats do.
        5 => items.map(|item| item.offset.or(item.bits().map(f64::to_bits)).unwrap_or(0)).zip(0..).collect(),
        _ => items.map(|item| item.count().unwrap_or(0)).zip(0..).collect(),
    };
    keyed.iter_mut().filter(|_| is_descending).for_each(|(key, _)| *key = !*key);
    keyed.sort_by_key(|&(key, _)| key);
    keyed.into_iter().map(|(_, position)| position).collect()
}

/// For each of many `texts` of few kinds, the rank of its kind, and its position.
fn ranks<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<(u64, usize)> {
    let mut kinds: IndexSet<&str, foldhash::fast::RandomState> = IndexSet::default();
    let of_text: Vec<usize> = texts.map(|text| kinds.insert_full(text).0).collect();
    let mut rank = vec![0; kinds.len()];
    by_name(kinds.into_iter().collect(), false).into_iter().zip(0..).for_each(|(kind, place)| rank[kind] = place);
    of_text.into_iter().map(|kind| rank[kind]).zip(0..).collect()
}

fn by_name(names: Vec<&str>, is_descending: bool) -> Vec<usize> {
    let mut named: Vec<(&str, usize)> = names.into_iter().zip(0..).collect();
    named.sort_by(|a, b| human::natural_order(a.0, b.0));
    let mut positions: Vec<usize> = named.into_iter().map(|(_, position)| position).collect();
    if is_descending {
        positions.reverse();
    }
    positions
}

/// Of the `positions` of all items, those that have `format`, if one is given, and pass `filter`.
pub fn filtered<'a>(
    positions: &[usize],
    item: &dyn Fn(usize) -> Item<'a>,
    format: &str,
    filter: &Filter,
) -> Vec<usize> {
    if format.is_empty() && filter.0.is_empty() {
        return positions.to_vec();
    }
    // Tested in the order that they lie in memory, which is much the quickest.
    let passes = |item: Item| (format.is_empty() || item.format == format) && filter.matches(item.name, item.format);
    let passing: Vec<bool> = (0..positions.len()).map(item).map(passes).collect();
    positions.iter().copied().filter(|&n| passing[n]).collect()
}

/// The formats that `count` items have, in order.
pub fn formats<'a>(count: usize, item: &dyn Fn(usize) -> Item<'a>) -> Vec<String> {
    let all: foldhash::HashSet<&str> = (0..count).map(|n| item(n).format).collect();
    let all = Vec::from_iter(all);
    by_name(all.clone(), false).into_iter().map(|n| all[n].to_owned()).collect()
}
