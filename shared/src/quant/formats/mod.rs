//! One file for each family of formats. To add one, write its `recognise` and list it here.

mod awq;
mod bnb_int8;
pub(super) mod gguf;
mod gptq;
mod mlx;
mod mxfp4;
mod nf4;
mod nvfp4;
mod packed_int;
mod scaled_bytes;

use super::module::{Module, Recognised};

/// The first to answer wins.
pub(super) const ALL: [fn(&Module) -> Option<Recognised>; 10] = [
    gguf::recognise,
    nf4::recognise,
    nvfp4::recognise,
    mxfp4::recognise,
    packed_int::recognise,
    scaled_bytes::recognise,
    bnb_int8::recognise,
    awq::recognise,
    gptq::recognise,
    mlx::recognise,
];

/// Whether a stored tensor's data, and not its header, gives a weight's shape or layout.
pub(super) fn holds_shape(name: &str) -> bool {
    name.ends_with("weight_shape") || name.ends_with(bnb_int8::ORDER) || name.contains(nf4::STATE)
}
