//! Released items that the product itself no longer uses.
//!
//! Their types could not grow, so each has a successor. Everything here converts and calls that
//! successor. Nothing imports this folder but the `pub use` lines that keep the released paths.

pub mod catalog;
pub mod checks;
pub mod job;
mod names;
pub mod opened;
pub mod preview;
pub mod reports;
pub mod request;
pub mod shared;
pub mod units;
pub mod view;
