//! MosaicML streaming indexes. A shard is a raw file, perhaps stored compressed.

use serde_json::Value;

use super::{Claim, Count, CountKind, Family, Manifest, generic, whole_number};

pub(super) fn read(root: &Value) -> Option<Manifest> {
    let shards = root["shards"].as_array().filter(|shards| shards.iter().any(|shard| shard["raw_data"].is_object()))?;
    let mut files = Vec::new();
    for shard in shards {
        // The writer leaves only the compressed file, and a reader only what it unpacked from that.
        let stored = |zipped: &str, raw: &str| match (file(&shard[zipped]), file(&shard[raw])) {
            (Some(zipped), raw) => Some(Claim { instead: raw.map(Box::new), ..zipped }),
            (None, raw) => raw,
        };
        let count = whole_number(&shard["samples"]).map(|value| Count { kind: CountKind::Rows, value });
        files.extend(stored("zip_data", "raw_data").map(|claim| Claim { count, ..claim }));
        files.extend(stored("zip_meta", "raw_meta"));
    }
    let columns = [
        ("shards[].raw_data", "name, size and digests; zip_data instead, where the shard is compressed"),
        ("shards[].samples", "number of rows"),
    ];
    Some(Manifest::new(Family::Mds, files, &columns))
}

fn file(info: &Value) -> Option<Claim> {
    let mut claim = Claim::named(info["basename"].as_str()?);
    generic::add_size(&mut claim, &info["bytes"]);
    generic::add_digests(&mut claim, &info["hashes"], None);
    Some(claim)
}
