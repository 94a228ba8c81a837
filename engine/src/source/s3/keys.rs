//! Gets the keys of a listing past `object_store` just as they are.
//!
//! It takes the slash off a folder's marker, and refuses a whole listing for one key with `//`. So each
//! key is put in hex on its way in, which leaves signing and paging to the library.

use object_store::path::Path;

/// A key's own angle brackets are escaped, so the tags are certain.
pub fn with_keys_in_hex(listing: &str) -> String {
    let in_hex = |after_tag: &str| match after_tag.split_once("</Key>") {
        Some((key, rest)) => format!("{}</Key>{rest}", hex::encode(&*html_escape::decode_html_entities(key))),
        None => after_tag.to_owned(),
    };
    listing.split("<Key>").map(in_hex).collect::<Vec<_>>().join("<Key>")
}

/// The key of an object that was listed as `path`.
pub fn key_of(path: &Path) -> Option<String> {
    String::from_utf8(hex::decode(path.as_ref()).ok()?).ok()
}
