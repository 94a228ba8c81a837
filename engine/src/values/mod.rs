//! Decodes and reduces weights, on the processor's cores or on a GPU.

mod crew;
mod device;
mod gpu;
mod preview;

pub use device::{Choice, Device};
pub use preview::{open, preview, write_values};
