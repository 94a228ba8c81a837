//! Tensors that differ only in their layer or expert numbers, folded into one row each.

use std::collections::BTreeSet;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::Item;
use crate::human;
use crate::name::path::is_number;
use crate::table::{Cell, Table};

/// A row for each family among `items`, named like `layers.[0-31].attn.q.weight`.
pub fn family_table<'a>(items: impl IntoIterator<Item = Item<'a>>) -> Table {
    let mut families: IndexMap<String, Family, RandomState> = IndexMap::default();
    let (mut key, mut numbers) = (String::new(), Vec::new());
    for item in items {
        split_numbers(item.name, &mut key, &mut numbers);
        match families.get_mut(&key) {
            Some(family) => family.add(item, &numbers),
            None => families.entry(key.clone()).or_insert(Family::named(item.name)).add(item, &numbers),
        }
    }
    Table::new(["family", "tensors", "format", "shape", "size", "parameters"], families.values().map(Family::cells))
}

/// Writes `name` without its numbers into `key`, and those into `numbers`. Both are reused, as
/// this runs for every tensor.
fn split_numbers(name: &str, key: &mut String, numbers: &mut Vec<u64>) {
    key.clear();
    numbers.clear();
    for segment in name.split('.') {
        match number_of(segment) {
            Some(number) => {
                numbers.push(number);
                key.push('0');
            }
            None => key.push_str(segment),
        }
        key.push('.');
    }
}

pub(super) fn number_of(segment: &str) -> Option<u64> {
    if is_number(segment) { segment.parse().ok() } else { None }
}

#[derive(Default)]
struct Family<'a> {
    first_name: &'a str,
    /// For each numbered segment, the numbers that occur there.
    numbers: Vec<BTreeSet<u64>>,
    tensors: u64,
    formats: IndexMap<&'a str, u64, RandomState>,
    shapes: IndexMap<&'a [u64], u64, RandomState>,
    bytes: u64,
    parameters: Option<u64>,
}

impl<'a> Family<'a> {
    fn named(first_name: &'a str) -> Self {
        Self { first_name, parameters: Some(0), ..Self::default() }
    }

    fn add(&mut self, item: Item<'a>, numbers: &[u64]) {
        self.numbers.resize_with(numbers.len(), BTreeSet::new);
        for (seen, &number) in self.numbers.iter_mut().zip(numbers) {
            seen.insert(number);
        }
        self.tensors += 1;
        *self.formats.entry(item.format).or_default() += 1;
        *self.shapes.entry(item.shape).or_default() += 1;
        self.bytes = self.bytes.saturating_add(item.bytes);
        self.parameters = self.parameters.zip(item.count).and_then(|(sum, more)| sum.checked_add(more));
    }

    fn label(&self) -> String {
        let mut numbers = self.numbers.iter();
        let segment = |segment: &str| match number_of(segment).and_then(|_| numbers.next()) {
            Some(seen) if seen.len() > 1 => ranges(seen),
            _ => segment.to_owned(),
        };
        self.first_name.split('.').map(segment).collect::<Vec<_>>().join(".")
    }

    fn cells(&self) -> [Cell; 6] {
        let shapes: Vec<String> = self.shapes.keys().map(|shape| human::shape(shape)).collect();
        [
            Cell::Name(self.label()),
            Cell::Number(self.tensors),
            Cell::Text(human::tally(self.formats.iter().map(|(format, count)| (*format, *count)))),
            Cell::Text(human::short_list(&shapes)),
            Cell::Bytes(self.bytes),
            self.parameters.map(Cell::Number).into(),
        ]
    }
}

/// `7`, or `[0-3,5]`. Numbers too scattered to list are `*`, so that the result is always a search for them.
pub(super) fn ranges(numbers: &BTreeSet<u64>) -> String {
    const LONGEST: usize = 40;
    let numbers = Vec::from_iter(numbers.iter().copied());
    let spell = |run: &[u64]| if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() };
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(spell).collect::<Vec<_>>().join(",");
    match numbers.len() {
        1 => runs,
        _ if runs.len() > LONGEST => "*".to_owned(),
        _ => format!("[{runs}]"),
    }
}

/// Where a tensor stands among the same tensor of every layer.
#[derive(Debug, PartialEq)]
pub struct Neighbours<'a> {
    pub previous: Option<&'a str>,
    pub next: Option<&'a str>,
}

impl<'a> Neighbours<'a> {
    /// Among `names`, those that differ from `name` only in its first number. `None` if it has no number.
    pub fn of(name: &str, names: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let (before, layer, after) = split_at_layer(name)?;
        let layer_of = |other: &str| number_of(other.strip_prefix(before)?.strip_suffix(after)?);
        let siblings: Vec<(u64, &str)> =
            names.into_iter().filter_map(|other| Some((layer_of(other)?, other))).collect();
        Some(Self {
            previous: siblings.iter().filter(|(other, _)| *other < layer).max().map(|(_, name)| *name),
            next: siblings.iter().filter(|(other, _)| *other > layer).min().map(|(_, name)| *name),
        })
    }

    /// `name`, moved to the layer that `other` is in.
    pub fn in_layer_of(name: &str, other: &str) -> Option<String> {
        let ((before, _, after), (_, layer, _)) = (split_at_layer(name)?, split_at_layer(other)?);
        Some(format!("{before}{layer}{after}"))
    }
}

/// The first segment that is a number, and the text on either side of it.
fn split_at_layer(name: &str) -> Option<(&str, u64, &str)> {
    let mut start = 0;
    for segment in name.split('.') {
        if let Some(layer) = number_of(segment) {
            return Some((&name[..start], layer, &name[start + segment.len()..]));
        }
        start += segment.len() + 1;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Filter;
    use crate::catalog::listing::tests::listing_of;

    #[test]
    fn a_family_shows_all_its_formats_and_its_name_finds_its_members() {
        let listing = listing_of(&[
            ("blk.10.down", "Q6_K", 4, 0),
            ("blk.0.down", "Q4_K", 4, 0),
            ("blk.1.down", "Q4_K", 8, 0),
            ("blk.07.down_b", "F32", 1, 0),
        ]);
        let table = family_table(listing.items());
        let rows: Vec<Vec<_>> = table.rows.iter().map(|row| row.iter().map(Cell::text).collect()).collect();
        assert_eq!(rows[0], ["blk.[0-1,10].down", "3", "Q4_K ×2, Q6_K ×1", "[4], [8]", "32 B", "16"]);
        assert_eq!(rows[1], ["blk.07.down_b", "1", "F32", "[1]", "2 B", "1"]);
        assert_eq!(listing.matching(&Filter::new(&rows[0][0]), "").len(), 3);
    }

    #[test]
    fn neighbours_keep_the_expert_and_skip_absent_layers() {
        let names = ["h.10.e.1.w", "h.2.e.1.w", "h.3.e.0.w", "h.0.e.1.w", "h.9.e.1.w", "head"];
        let around = |name| Neighbours::of(name, names).map(|around| (around.previous, around.next));
        assert_eq!(around("h.2.e.1.w"), Some((Some("h.0.e.1.w"), Some("h.9.e.1.w"))));
        assert_eq!(around("h.10.e.1.w"), Some((Some("h.9.e.1.w"), None)));
        assert_eq!(around("head"), None);
        assert_eq!(Neighbours::in_layer_of("model.h.2.e.1.w", "h.10.e.1.w").as_deref(), Some("model.h.10.e.1.w"));
    }
}
