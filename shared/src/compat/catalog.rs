//! Sorting and filtering of items that a callback supplies. [`crate::catalog::Listing`] does this faster.

use crate::catalog::{Filter, Item, sort};
use crate::family::is_number;
use crate::table::Cell;

/// The positions of `count` items, in the order of one of their columns.
pub fn sorted<'a>(count: usize, item: &dyn Fn(usize) -> Item<'a>, column: usize, is_descending: bool) -> Vec<usize> {
    // Shapes sort by their number of elements.
    let column = if matches!(column, 2 | 7..) { 4 } else { column };
    let cells: Vec<Cell> = (0..count).map(|n| item(n).cells()[column].clone()).collect();
    let mut positions: Vec<usize> = (0..count).collect();
    sort(&mut positions, is_descending, &|a, b| cells[a].order(&cells[b]));
    positions
}

/// Of the `positions` of all items, those that have `format`, if one is given, and pass `filter`.
pub fn filtered<'a>(
    positions: &[usize],
    item: &dyn Fn(usize) -> Item<'a>,
    format: &str,
    filter: &Filter,
) -> Vec<usize> {
    let passes = |item: Item| (format.is_empty() || item.format == format) && filter.matches(item.name, item.format);
    positions.iter().copied().filter(|&n| passes(item(n))).collect()
}

/// The formats that `count` items have, in order.
pub fn formats<'a>(count: usize, item: &dyn Fn(usize) -> Item<'a>) -> Vec<String> {
    let mut formats: Vec<&str> = sorted(count, item, 1, false).into_iter().map(|n| item(n).format).collect();
    formats.dedup();
    formats.into_iter().map(str::to_owned).collect()
}

/// A filter that finds the family of `name`. The family's own name now does that.
pub fn words(name: &str) -> String {
    let segments = name.split('.').map(|segment| if is_number(segment) { " " } else { segment });
    segments.collect::<Vec<_>>().join(".").trim().to_owned()
}
