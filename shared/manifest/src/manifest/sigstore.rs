//! Sigstore model bundles, whose file list is an in-toto statement in base64.
//!
//! This reads one as a list like any other. The `signature` crate tests who made it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::{Claim, Family, Manifest, generic};
use crate::verdict::{Code, Finding};
use crate::{human, json};

/// What a folder's signature is called.
pub const FILE_NAME: &str = "model.sig";

pub const NOT_TESTED: &str = "the signature is not checked: matching files show what the bundle lists, not who made it";
pub const IN_PIECES: &str = "its digests are of pieces of files, which cannot be verified";

/// Whether `name` is relative, and has no part that could lead out of its folder.
pub fn is_plain_path(name: &str) -> bool {
    !name.split(['/', '\\']).any(|part| matches!(part, "" | "." | ".."))
}

/// The name of one `resource` of `statement`. A model that is one file is listed as `.`, and the subject names it.
pub fn name_of<'a>(resource: &'a Value, statement: &'a Value) -> Result<&'a str, String> {
    let name = if resource["name"] == "." { &statement["subject"][0]["name"] } else { &resource["name"] };
    let name = name.as_str().unwrap_or_default();
    if is_plain_path(name) {
        return Ok(name);
    }
    Err(format!("it lists {:?}, which is no name within a folder", human::clip(name, 200)))
}

pub(super) fn owns(key: &str, _: &Value) -> bool {
    matches!(key, "dsseEnvelope" | "verificationMaterial" | "payload" | "payloadType" | "signatures")
}

fn envelope(root: &Value) -> Option<&Value> {
    root.get("dsseEnvelope").or(root.get("payloadType").map(|_| root))
}

fn statement(envelope: &Value) -> Option<Value> {
    let payload = STANDARD.decode(envelope["payload"].as_str()?).ok()?;
    json::read(&payload).ok()
}

/// The bundle with its statement, decoded, in place of the envelope and the signature.
pub(super) fn opened(mut root: Value) -> Value {
    let mut statement = envelope(&root).and_then(statement);
    // Beside resources, the subject's digest is only that of their digests.
    if let Some(statement) = statement.as_mut().filter(|it| it["predicate"]["resources"].is_array()) {
        statement["subject"].take();
    }
    if let Some(fields) = root.as_object_mut() {
        fields.retain(|key, value| !owns(key, value));
        fields.insert("payload".to_owned(), statement.into());
    }
    root
}

pub(super) fn read(root: &Value) -> Option<Manifest> {
    let envelope = envelope(root)?;
    let columns = [("payload: resources[].name", "name"), ("payload: resources[].digest", "digest")];
    let mut manifest = Manifest::new(Family::Sigstore, Vec::new(), &columns);
    manifest.findings.push(Finding::note(Code::NotChecked, NOT_TESTED));

    let Some(statement) = statement(envelope) else {
        manifest.findings.push(Finding::unusable("the envelope's payload is not JSON in base64"));
        return Some(manifest);
    };
    let predicate = &statement["predicate"];
    // Before version 1 the subjects were the files; since, the one subject is the whole model.
    let resources = predicate["resources"].as_array().or(statement["subject"].as_array());
    let in_pieces = predicate["serialization"]["method"] == "shards";
    for resource in resources.into_iter().flatten() {
        match name_of(resource, &statement) {
            Ok(name) => manifest.files.push(file(name, resource, in_pieces)),
            Err(why) => manifest.findings.push(Finding::unusable(why)),
        }
    }
    if in_pieces {
        manifest.findings.push(Finding::unusable(IN_PIECES));
    }
    Some(manifest)
}

fn file(name: &str, resource: &Value, in_pieces: bool) -> Claim {
    if in_pieces {
        // A piece is named `file:start:end`.
        return Claim::named(name.rsplitn(3, ':').last().unwrap_or(name));
    }
    let mut claim = Claim::named(name);
    generic::add_digests(&mut claim, &resource["digest"], resource["algorithm"].as_str());
    claim
}
