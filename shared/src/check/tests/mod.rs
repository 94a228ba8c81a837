//! The checks from end to end, on checkpoints in memory.

mod compat;
mod diff;
mod formats;
mod merge;
mod merge_rounding;
mod mutations;
mod scan;
mod support;
mod verify;
