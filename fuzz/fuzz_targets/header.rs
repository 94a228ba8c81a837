//! The safetensors, npy and GGUF headers, and what a wrong file really is.
#![no_main]

use futures::executor::block_on;
use shardlens_shared::container::inspect;
use shardlens_shared::source::Location;
use shardlens_shared::source::memory::Memory;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let source = Memory::from_iter([("m", bytes.to_vec())]);
    for name in ["m.safetensors", "m.npy", "m.gguf"] {
        block_on(inspect(&source, &Location::Dropped("m".to_owned()), name, None)).unwrap();
    }
});
