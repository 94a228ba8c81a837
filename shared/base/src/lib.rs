//! What all of Shardlens builds on. Nothing here knows what a manifest or a tensor is.
//!
//! A [`source::Source`] supplies bytes, and a [`work::Runner`] gets long reading done. A check ends in a
//! [`verdict::Verdict`], which follows from an inventory of its scope.

pub mod digest;
pub mod format;
pub mod human;
pub mod ids;
pub mod json;
pub mod lfs;
pub mod limits;
pub mod pool;
pub mod source;
pub mod table;
pub mod text;
pub mod verdict;
pub mod work;

/// The release that produced a report.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
