//! Recognising formats from a weights file and its config, and decoding what was recognised.
#![no_main]

use futures::executor::block_on;
use shardlens_shared::check::PeekCheck;
use shardlens_shared::checkpoint::{Input, PathMapping, Scope};
use shardlens_shared::model::Checkpoint;
use shardlens_shared::quant::Fetcher;
use shardlens_shared::source::Location;
use shardlens_shared::source::memory::Memory;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let split = bytes.windows(4).rposition(|window| window == b"\n--\n");
    let (model, config) = split.map_or((bytes, &[][..]), |at| (&bytes[..at], &bytes[at + 4..]));
    let source = Memory::from_iter([("m", model.to_vec()), ("config.json", config.to_vec())]);
    let input = Input::At(Location::Dropped("m".to_owned()));
    let opened = block_on(Checkpoint::open(&source, &input, &PathMapping::default(), Scope::Training, |_, _, _| ()));
    let Ok(checkpoint) = opened else { return };
    _ = PeekCheck::new(&checkpoint).summary();
    for view in checkpoint.weights.all.iter().filter_map(|weight| weight.values().ok()) {
        let corner = view.whole().cut(3, 300).last();
        _ = corner.map(|window| block_on(view.read(&mut Fetcher::new(&source), &window)));
    }
});
