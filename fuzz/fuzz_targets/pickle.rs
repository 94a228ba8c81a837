//! A pickle, as the object in a legacy PyTorch file and as the metadata of a distributed checkpoint.
#![no_main]

use futures::executor::block_on;
use shardlens_shared::checkpoint::{Input, PathMapping, Scope};
use shardlens_shared::model::Checkpoint;
use shardlens_shared::source::Location;
use shardlens_shared::source::memory::Memory;

/// The three pickles before the object. No CRC covers this format, so every input is parsed.
const LEGACY_START: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.M\xe9\x03.}.";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let legacy = [LEGACY_START, bytes, b"].", &[0; 4096]].concat();
    let files = [("m/legacy.pt", legacy), ("m/.metadata", bytes.to_vec()), ("m/__0_0.distcp", vec![0; 64])];
    let input = Input::At(Location::Dropped("m".to_owned()));
    block_on(Checkpoint::open(&Memory::from_iter(files), &input, &PathMapping::default(), Scope::Training, |_, _, _| ())).unwrap();
});
