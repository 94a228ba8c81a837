//! The checks from end to end, on checkpoints in memory.

mod compat;
mod diff;
mod merge;
mod mutations;
mod scan;
mod support;
mod verify;
