//! Croissant dataset descriptions, whose files are the `FileObject`s of `distribution`.

use serde_json::Value;

use super::{Claim, Family, Manifest, Role, generic};

pub(super) fn read(root: &Value) -> Option<Manifest> {
    root.get("@context").or(root.get("@type"))?;
    let files = root["distribution"].as_array()?.iter().filter_map(file).collect();
    let columns = [
        ("distribution[].contentUrl", "name"),
        ("distribution[].contentSize", "size, where given in bytes"),
        ("distribution[].sha256", "SHA-256"),
    ];
    Some(Manifest::new(Family::Croissant, files, &columns))
}

fn file(object: &Value) -> Option<Claim> {
    // JSON-LD may put a prefix such as `sc:` before any field.
    let field = |name: &str| {
        object
            .as_object()
            .into_iter()
            .flatten()
            .find(|(key, _)| key.rsplit(':').next() == Some(name))
            .map_or(&Value::Null, |(_, value)| value)
    };
    let mut claim = Claim::named(field("contentUrl").as_str()?);
    generic::add_size(&mut claim, field("contentSize"));
    for algorithm in ["sha256", "md5"] {
        // The field is required, so repositories and live files fill it with a word or a URL.
        let is_digest = |text: &&str| text.len() >= 22 && !text.contains("://");
        if let Some(text) = field(algorithm).as_str().filter(is_digest) {
            claim.add_digest(text, Some(algorithm));
        }
    }
    // A member of an archive is on disk only if someone unpacked it.
    if object.get("containedIn").is_some() {
        claim.role = Role::Pinned;
    }
    if field("encodingFormat") == "git+https" {
        claim.role = Role::Folder;
    }
    Some(claim)
}
