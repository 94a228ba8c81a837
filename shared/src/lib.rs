//! Everything Shardlens knows, with no I/O of its own, so that the browser and the command line
//! cannot disagree.
//!
//! Data flows one way. A [`source::Source`] supplies bytes; [`manifest`] and [`header`] read them;
//! [`checkpoint`] gathers what is claimed and what is there; [`check`] compares the two and
//! produces a report of [`verdict::Finding`]s.

pub mod api;
pub mod catalog;
pub mod check;
pub mod checkpoint;
pub mod container;
pub mod digest;
pub mod dtype;
pub mod format;
pub mod human;
mod ids;
pub mod json;
mod lfs;
pub mod limits;
pub mod manifest;
pub mod model;
pub mod name;
mod pairing;
mod pool;
pub mod preview;
pub mod profile;
pub mod quant;
pub mod receipt;
pub mod redact;
pub mod report;
mod request;
pub mod share;
pub mod source;
mod tab;
pub mod table;
pub mod tensor;
pub mod text;
pub mod values;
pub mod verdict;
pub mod view;
pub mod work;

/// The release that produced a report.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
