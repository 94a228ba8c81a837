//! Finding one's way in a checkpoint: the list of its tensors, their search, their families and
//! their tree, and its metadata.

mod contents;
mod families;
mod filter;
mod item;
mod listing;
mod metadata;
mod tree;

use std::cmp::Ordering;

pub use contents::{Contents, FileRow};
pub use families::{Neighbours, family_table};
pub use filter::Filter;
pub use item::Item;
pub use listing::Listing;
pub use metadata::{LongArrays, MetadataEntry};
pub use tree::{Rectangle, Tree};

pub use crate::compat::catalog::{filtered, formats, sorted};

/// Sorts positions, and keeps the order of ties. One copy of the sort serves all callers, which
/// keeps the viewer small.
pub fn sort(positions: &mut [usize], is_descending: bool, order: &dyn Fn(usize, usize) -> Ordering) {
    positions.sort_by(|&a, &b| if is_descending { order(b, a) } else { order(a, b) });
}
