//! A line of a checksum list as a script prints it: a name, a digest and perhaps a size, in any order.

use std::ops::Range;

use super::generic::spelling::{self, Meaning};
use super::{Claim, Column, Count, CountKind};
use crate::digest::Digest;

const SEPARATORS: [char; 6] = [' ', '\t', ',', ';', '|', '='];

/// `None` unless the line is a name, with one digest in hex and at most one number at its ends. The
/// number is a size, unless the list's title says what is `counted`.
pub(super) fn claim(line: &str, counted: Option<CountKind>) -> Option<(Claim, Column)> {
    let (mut digest, mut amount) = (None, None);
    let mut rest = line.trim_matches(SEPARATORS);
    // The name may hold separators itself, so the other columns are taken off its ends.
    let is_fact = |cell: &str| hex_digest(cell).is_some() || number(cell).is_some();
    while let Some(cell) = end_cells(rest).find(|cell| is_fact(&rest[cell.clone()])) {
        let text = &rest[cell.clone()];
        let is_second_of_its_kind = match hex_digest(text) {
            Some(found) => digest.replace(found).is_some(),
            None => amount.replace(number(text)?).is_some(),
        };
        if is_second_of_its_kind {
            return None;
        }
        rest = if cell.start == 0 { &rest[cell.end..] } else { &rest[..cell.start] }.trim_matches(SEPARATORS);
    }
    let (name, digest) = (rest.trim_matches(['"', '`']), digest?);
    // `name: digest` is YAML, and other colons and braces among words belong to some other syntax.
    let is_other_syntax = name.ends_with(':') || name.contains([':', '{']) && name.contains(' ');
    if is_other_syntax || name == "-" || is_fact(name) {
        return None;
    }
    let column = Column::new("the column of hex digits", digest.label());
    let count = counted.zip(amount).map(|(kind, value)| Count { kind, value });
    let size = amount.filter(|_| count.is_none());
    Some((Claim { size, count, digests: vec![digest], ..Claim::named(name) }, column))
}

/// What the numbers count, if `title` is like `file rows sha256`.
pub(super) fn counted_in(title: &str) -> Option<CountKind> {
    let mut kinds = Vec::new();
    for heading in title.split(SEPARATORS) {
        match spelling::meaning(heading) {
            Some(Meaning::Size(_)) => return None,
            Some(Meaning::Count(kind)) => kinds.push(kind),
            _ => {}
        }
    }
    kinds.first().copied()
}

/// Where the last and the first cell of `text` lie, if it has several.
fn end_cells(text: &str) -> impl Iterator<Item = Range<usize>> {
    let last = text.rfind(SEPARATORS).map(|separator| separator + 1..text.len());
    let first = text.find(SEPARATORS).map(|separator| 0..separator);
    last.into_iter().chain(first)
}

fn hex_digest(cell: &str) -> Option<Digest> {
    let cell = cell.trim_matches(['"', '`']);
    Digest::parse(cell, None)
        .ok()
        .filter(|digest| digest.is_whole() && cell.to_ascii_lowercase().ends_with(&digest.value))
}

/// A number with a leading zero is part of a name, such as `01 intro.wav`.
fn number(cell: &str) -> Option<u64> {
    cell.parse().ok().filter(|number: &u64| number.to_string() == cell)
}
