//! Self-contained links, and the page that is made of one.
#![no_main]

use shardlens_shared::share::Bundle;

libfuzzer_sys::fuzz_target!(|text: &str| {
    _ = Bundle::unpack(text.trim()).map(|bundle| bundle.html());
});
