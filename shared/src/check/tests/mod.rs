//! The checks from end to end, on checkpoints in memory.

mod compat;
mod diff;
mod formats;
mod merge;
mod mutations;
mod scan;
mod support;
mod verify;
