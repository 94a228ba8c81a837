//! Finding one's way in a checkpoint: the list of its tensors, their search, their families and
//! their tree, and its metadata.

mod contents;
mod families;
mod filter;
mod item;
mod listing;
mod metadata;
mod tree;

pub use contents::{Contents, FileRow};
pub use families::{Neighbours, family_table};
pub use filter::Filter;
pub use item::Item;
pub use listing::Listing;
pub use metadata::{LongArrays, MetadataEntry};
pub use tree::{Rectangle, Tree};
