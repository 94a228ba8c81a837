//! Self-contained links, the page that is made of one, and sharing one again.
#![no_main]

use shardlens_shared::redact::Choices;
use shardlens_shared::share::{Bundle, Outgoing};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(bundle) = Bundle::unpack(text.trim()) else { return };
    let outgoing = Outgoing::new(bundle, &Choices::default());
    _ = outgoing.html();
    if let Ok(packed) = outgoing.pack() {
        let unpacked = Bundle::unpack(&packed).expect("what was packed unpacks");
        assert_eq!((unpacked.status(), unpacked.manifest()), (outgoing.status(), outgoing.manifest()));
    }
});
