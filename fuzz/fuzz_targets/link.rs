//! Self-contained links, and the clean-up of what goes into them.
#![no_main]

use shardlens_shared::share::{Bundle, Shared};

libfuzzer_sys::fuzz_target!(|text: &str| {
    _ = Bundle::unpack(text.trim()).map(|bundle| bundle.html());
    let shared = Shared::of_manifest(String::new(), text.chars().take(2000).collect(), String::new()).redacted(true);
    assert_eq!(Shared::unpack(&shared.pack().unwrap()), Ok(shared));
});
