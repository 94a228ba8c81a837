//! Text decoding, paste clean-up, JSON, YAML, checksum lists and every manifest family.
#![no_main]

use futures::executor::block_on;
use shardlens_shared::checkpoint::{Input, Placement, Subject};
use shardlens_shared::share::Shared;
use shardlens_shared::source::memory::Memory;
use shardlens_shared::text;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = text::decode(bytes) else { return };
    let input = Input::Text { name: "m".to_owned(), text: text.clone() };
    if let Ok(subject) = block_on(Subject::open(&Memory::default(), &input, &Placement::default())) {
        let manifest = &subject.document().unwrap().manifest;
        _ = (manifest.figures(), manifest.remarks(), Shared::of_manifest(String::new(), text, String::new()).html());
    }
});
