//! The manifest that `shardlens manifest` writes. Version 1 lists files. Version 2, a receipt, adds their tensors.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Family, Manifest, generic};
use crate::receipt::Receipt;
use crate::verdict::{Code, Finding};
use crate::{human, json};

const FORMAT: &str = "shardlens-manifest";

/// A manifest without tensors keeps the first version, so that earlier releases can still verify it.
const OF_FILES: u64 = 1;
const WITH_TENSORS: u64 = 2;

/// The name under which a folder's own manifest is found.
pub const FILE_NAME: &str = "shardlens-manifest.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "HashedFile")]
pub struct File {
    pub path: String,
    pub size: u64,
    pub sha256: String,
}

/// The text of a manifest's `document`, or why it is too long to be read again. Only a short one is indented.
pub fn to_text(document: &Value, most_bytes: u64) -> Result<String, String> {
    let mut text = format!("{document:#}\n");
    if text.len() as u64 > most_bytes {
        text = format!("{document}\n");
    }
    if text.len() as u64 > most_bytes {
        let [length, limit] = [text.len() as u64, most_bytes].map(human::bytes);
        return Err(format!(
            "its manifest would take {length}, and none over {limit} is read; write one for each subfolder"
        ));
    }
    if crate::text::ensure_json_fits(&text).is_err() {
        return Err("its manifest would have more entries than are read; write one for each subfolder".to_owned());
    }
    Ok(text)
}

/// A manifest of `files`. It has no date, so equal folders give equal manifests.
pub fn document(files: &[File]) -> Value {
    serde_json::json!({
        "format": FORMAT,
        "version": OF_FILES,
        "file_count": files.len(),
        "total_bytes": files.iter().map(|file| file.size).sum::<u64>(),
        "files": files,
    })
}

/// The same, with the tensors that are in those files.
pub fn document_with_tensors(files: &[File], receipt: &Receipt) -> Value {
    let mut document = document(files);
    document["version"] = WITH_TENSORS.into();
    if let (Value::Object(fields), Value::Object(more)) = (&mut document, serde_json::json!(receipt)) {
        fields.extend(more);
    }
    document
}

fn has_tensors(root: &Value) -> bool {
    root["format"] == FORMAT && root["version"] == WITH_TENSORS
}

/// `None` unless `root` is a receipt. The error says why it cannot be relied on.
pub(super) fn receipt(root: &Value) -> Option<Result<Receipt, String>> {
    has_tensors(root).then(|| {
        let text = serde_json::to_vec(root).map_err(|error| error.to_string())?;
        let receipt: Receipt = json::read(&text).map_err(|error| format!("its tensors cannot be read: {error}"))?;
        receipt.contradiction().map_or(Ok(receipt), Err)
    })
}

/// What a receipt says of files. Its other digests are of tensors, and [`receipt`] accounts for them.
pub(super) fn about_files(root: &Value) -> Value {
    let is_kept = |(key, _): &(&String, &Value)| !has_tensors(root) || !Receipt::FIELDS.contains(&key.as_str());
    root.as_object().into_iter().flatten().filter(is_kept).map(|(key, value)| (key.clone(), value.clone())).collect()
}

pub(super) fn read(root: &Value) -> Option<Manifest> {
    if root["format"] != FORMAT {
        return None;
    }
    let mut manifest = Manifest { family: Family::Shardlens, ..generic::read(&about_files(root)) };
    if let Some(Err(why)) = receipt(root) {
        let message = format!("{why}; the receipt was edited or damaged, so get it again");
        manifest.findings.push(Finding::error(Code::TotalMismatch, message));
    }
    if root["version"] != OF_FILES && !has_tensors(root) {
        manifest.findings.push(Finding::unusable(unknown_version(&root["version"])));
    }
    Some(manifest)
}

fn unknown_version(version: &Value) -> String {
    if version.as_u64().is_some_and(|number| number > WITH_TENSORS) {
        return format!(
            "it has format version {version}, and this release reads up to {WITH_TENSORS}; upgrade Shardlens"
        );
    }
    format!(
        "it has format version {version}, where Shardlens writes {OF_FILES} or {WITH_TENSORS}; \
         another program has rewritten it, so use the original"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_manifest_is_longer_than_can_be_read() {
        let document = document(&[File { path: "a".to_owned(), size: 1, sha256: "0".repeat(64) }]);
        let indented = to_text(&document, 1000).unwrap();
        let compact = to_text(&document, indented.len() as u64 - 1).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&compact).unwrap(), document);
        assert!(to_text(&document, compact.len() as u64 - 1).unwrap_err().contains("subfolder"));
    }

    #[test]
    fn no_manifest_has_more_values_than_can_be_read() {
        let document = serde_json::json!({ "shapes": vec![[1]; 700_000] });
        assert!(to_text(&document, 3_000_000).unwrap_err().contains("more entries"));
    }
}
