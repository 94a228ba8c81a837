//! An ONNX model that is also its own external data: listed, and then scanned.
#![no_main]

use futures::executor::block_on;
use shardlens_shared::api::{ScanRequest, Task};
use shardlens_shared::check;
use shardlens_shared::checkpoint::{Input, PathMapping};
use shardlens_shared::source::Location;
use shardlens_shared::source::memory::Memory;
use shardlens_shared::work::InTurn;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let files = Memory::from_iter(["model.onnx", "model.onnx_data"].map(|name| (name, bytes.to_vec())));
    let source = Input::At(Location::Dropped("model.onnx".to_owned()));
    let task = Task::Scan(ScanRequest { source, placement: PathMapping::default() });
    block_on(check::run(&task, &InTurn(&files))).unwrap();
});
