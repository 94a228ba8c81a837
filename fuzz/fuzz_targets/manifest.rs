//! Text decoding, paste clean-up, JSON, YAML, tables, checksum lists, every manifest family and the audit.
#![no_main]

use futures::executor::block_on;
use shardlens_shared::checkpoint::{ExpectedFiles, Input, PathMapping};
use shardlens_shared::redact::Choices;
use shardlens_shared::share::{Bundle, Outgoing};
use shardlens_shared::source::memory::Memory;
use shardlens_shared::text;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = text::decode(bytes) else { return };
    let input = Input::Text { name: "m".to_owned(), text };
    if let Ok(expected) = block_on(ExpectedFiles::open(&Memory::default(), &input, &PathMapping::default())) {
        let document = expected.document().unwrap();
        _ = (document.manifest.figures(), document.manifest.remarks());
        _ = Outgoing::new(Bundle::of_manifest("m", document, String::new()), &Choices::default()).html();
    }
});
