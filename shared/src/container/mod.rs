//! The kinds of file that hold tensors.

pub(crate) mod archive;
pub(crate) mod distributed;
mod gguf;
pub mod header;
mod npy;
mod npz;
mod pickle;
mod safetensors;
mod torch;
