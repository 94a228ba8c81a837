//! Decodes and reduces weights, on the processor's cores or on a GPU.

mod device;
mod gpu;
mod preview;
mod workers;

pub use device::{Device, DeviceChoice};
pub use preview::{open, preview, write_values};
