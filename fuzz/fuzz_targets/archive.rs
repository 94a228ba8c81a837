//! Zip archives, as npz and as PyTorch files, with their CRCs; and PyTorch's legacy format.
#![no_main]

use futures::executor::block_on;
use shardlens_shared::api::{Depth, VerifyRequest};
use shardlens_shared::check;
use shardlens_shared::checkpoint::{Input, PathMapping, Scope};
use shardlens_shared::model::Checkpoint;
use shardlens_shared::source::Location;
use shardlens_shared::source::memory::Memory;
use shardlens_shared::work::InTurn;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let source = Memory::from_iter([("m.pt", bytes.to_vec())]);
    let (input, placement) = (Input::At(Location::Dropped("m.pt".to_owned())), PathMapping::default());
    block_on(Checkpoint::open(&source, &input, &placement, Scope::Training, |_, _, _| ())).unwrap();
    let request = VerifyRequest::new(input, placement, Depth::Hash);
    block_on(check::verify(&request, &InTurn(&source))).unwrap();
});
