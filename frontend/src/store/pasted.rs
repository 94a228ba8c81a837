//! Manifests that have no address of their own, and so are carried in the page's.

use std::cell::RefCell;
use std::collections::HashMap;

use shardlens_shared::checkpoint::Document;
use shardlens_shared::redact::Choices;
use shardlens_shared::share::{Bundle, LinkError, Outgoing};

use crate::io::page;

thread_local! {
    /// The manifests as written, by the packed text that stands for them.
    static ORIGINALS: RefCell<HashMap<String, Bundle>> = RefCell::default();
}

/// The text for the address. People copy addresses and browsers keep them, so it holds only what a link would.
/// The page may need more, such as the signature of a URL, and so keeps the original while it is open.
pub fn pack_manifest(name: &str, document: &Document) -> Result<String, LinkError> {
    let original = Bundle::of_manifest(name, document, page::now());
    let packed = Outgoing::new(original.clone(), &Choices::default()).pack()?;
    ORIGINALS.with_borrow_mut(|originals| originals.insert(packed.clone(), original));
    Ok(packed)
}

/// What the `packed` text of an address stands for.
pub fn unpack(packed: &str) -> Result<Bundle, LinkError> {
    ORIGINALS.with_borrow(|originals| originals.get(packed).cloned()).map_or_else(|| Bundle::unpack(packed), Ok)
}
