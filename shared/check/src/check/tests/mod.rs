//! The checks from end to end, on checkpoints in memory.

mod adapters;
mod conversion;
mod diff;
mod distributed;
mod formats;
mod gguf;
mod health;
mod large_zip;
mod layouts;
mod load;
mod merge;
mod merge_rounding;
mod moved;
mod mutations;
mod operands;
mod producers;
mod pytorch;
mod pytorch_files;
mod quantization;
mod scale_layouts;
mod scan;
mod settings;
mod support;
mod transformer;
mod verify;
