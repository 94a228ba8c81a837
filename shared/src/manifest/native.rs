//! The manifest that `shardlens manifest` writes.

use serde::Serialize;
use serde_json::Value;

use super::{Family, Manifest, generic};
use crate::finding::Finding;

const FORMAT: &str = "shardlens-manifest";
const VERSION: u64 = 1;

/// The name under which a folder's own manifest is found.
pub const FILE_NAME: &str = "shardlens-manifest.json";

#[derive(Serialize)]
pub struct File {
    pub path: String,
    pub size: u64,
    pub sha256: String,
}

/// The text of a manifest of `files`. It has no date, so equal folders give equal manifests.
pub fn write(files: &[File]) -> String {
    format!("{:#}\n", document(files))
}

pub fn document(files: &[File]) -> Value {
    serde_json::json!({
        "format": FORMAT,
        "version": VERSION,
        "file_count": files.len(),
        "total_bytes": files.iter().map(|file| file.size).sum::<u64>(),
        "files": files,
    })
}

pub(super) fn read(root: &Value) -> Option<Manifest> {
    if root["format"] != FORMAT {
        return None;
    }
    let mut manifest = Manifest { family: Family::Shardlens, ..generic::read(root) };
    if root["version"] != VERSION {
        let message =
            format!("it has format version {}, and this release reads {VERSION}; upgrade Shardlens", root["version"]);
        manifest.findings.push(Finding::unusable(message));
    }
    Some(manifest)
}
