//! Manifests and reports that have no address of their own, and so are carried in the page's.

use std::cell::RefCell;
use std::collections::HashMap;

use shardlens_shared::checkpoint::Document;
use shardlens_shared::redact::Choices;
use shardlens_shared::report::Report;
use shardlens_shared::share::{Bundle, LinkError, Outgoing};

use crate::io::page;

thread_local! {
    /// The originals, by the packed text that stands for them.
    static ORIGINALS: RefCell<HashMap<String, Bundle>> = RefCell::default();
}

pub fn pack_manifest(name: &str, document: &Document) -> Result<String, LinkError> {
    pack(Bundle::of_manifest(name, document, page::now()))
}

pub fn pack_report(report: &Report) -> Result<String, LinkError> {
    let mut bundle = Bundle::new(report.name());
    bundle.add_report(report.clone().into());
    pack(bundle)
}

/// The text for the address. People copy addresses and browsers keep them, so it holds only what a link would.
/// The page may need more, such as the signature of a URL, and so keeps the original while it is open.
fn pack(original: Bundle) -> Result<String, LinkError> {
    let packed = Outgoing::new(original.clone(), &Choices::default()).pack()?;
    ORIGINALS.with_borrow_mut(|originals| originals.insert(packed.clone(), original));
    Ok(packed)
}

/// What the `packed` text of an address stands for.
pub fn unpack(packed: &str) -> Result<Bundle, LinkError> {
    ORIGINALS.with_borrow(|originals| originals.get(packed).cloned()).map_or_else(|| Bundle::unpack(packed), Ok)
}
