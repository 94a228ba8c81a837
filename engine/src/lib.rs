//! Runs the checks of `shardlens-shared` on a real machine.

#![allow(clippy::new_without_default)]

pub mod env;
pub mod error;
pub mod hash;
pub mod jobs;
pub mod reports;
pub mod source;
pub mod state;
pub mod values;
pub mod work;

use std::io::Write;

/// A line on stderr, which may hold text from files.
pub fn say(message: impl AsRef<str>) {
    _ = writeln!(std::io::stderr(), "shardlens: {}", shardlens_shared::human::printable(message.as_ref()));
}
