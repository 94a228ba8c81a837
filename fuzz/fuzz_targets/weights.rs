//! Recognising formats from a weights file and its config, and decoding what was recognised.
#![no_main]

use futures::executor::block_on;
use shardlens_shared::check::{Opened, PeekReport};
use shardlens_shared::checkpoint::{Input, Placement};
use shardlens_shared::quant::Fetcher;
use shardlens_shared::source::Location;
use shardlens_shared::source::memory::Memory;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let split = bytes.windows(4).rposition(|window| window == b"\n--\n");
    let (model, config) = split.map_or((bytes, &[][..]), |at| (&bytes[..at], &bytes[at + 4..]));
    let source = Memory::from_iter([("m", model.to_vec()), ("config.json", config.to_vec())]);
    let input = Input::At(Location::Dropped("m".to_owned()));
    let Ok(opened) = block_on(Opened::read(&source, &input, &Placement::default(), |_, _, _| ())) else { return };
    _ = PeekReport::new(&opened).format_table();
    for recipe in opened.weights.all.iter().filter_map(|weight| weight.recipe().ok()) {
        let corner = recipe.whole().cut(3, 300).last();
        _ = corner.map(|window| block_on(Fetcher::new(&source).values(recipe, window)));
    }
});
