//! Sigstore model bundles, whose file list is an in-toto statement in base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::{Claim, Family, Manifest, generic};
use crate::json;
use crate::verdict::{Code, Finding};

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
    let statement = envelope(&root).and_then(statement);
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
    let message = "the signature is not checked: matching files show what the bundle lists, not who made it";
    manifest.findings.push(Finding::note(Code::NotChecked, message));

    let Some(statement) = statement(envelope) else {
        manifest.findings.push(Finding::unusable("the envelope's payload is not JSON in base64"));
        return Some(manifest);
    };
    let predicate = &statement["predicate"];
    // Before version 1 the subjects were the files; since, the one subject is the whole model.
    let resources = predicate["resources"].as_array().or(statement["subject"].as_array());
    let in_pieces = predicate["serialization"]["method"] == "shards";
    manifest.files = resources.into_iter().flatten().filter_map(|resource| file(resource, in_pieces)).collect();
    if in_pieces {
        manifest.findings.push(Finding::unusable("its digests are of pieces of files, which cannot be verified"));
    }
    Some(manifest)
}

fn file(resource: &Value, in_pieces: bool) -> Option<Claim> {
    let name = resource["name"].as_str()?;
    if in_pieces {
        // A piece is named `file:start:end`.
        return name.rsplitn(3, ':').last().map(Claim::named);
    }
    let mut claim = Claim::named(name);
    generic::add_digests(&mut claim, &resource["digest"], resource["algorithm"].as_str());
    Some(claim)
}
