//! Sources, mappings, digests, patterns and views, as users type them.
#![no_main]

use shardlens_shared::digest::Digest;
use shardlens_shared::name::family::matches_start;
use shardlens_shared::source::Location;
use shardlens_shared::view::ViewState;

libfuzzer_sys::fuzz_target!(|text: &str| {
    _ = text.parse::<Location>().map(|at| at.parent().join(text).file_name());
    _ = (Digest::parse(text, None), text.split_once(' ').map(|(pattern, name)| matches_start(pattern, name)));
    let view = ViewState::parse(text);
    assert_eq!(ViewState::parse(&view.fragment()), view);
    _ = view.placement();
});
