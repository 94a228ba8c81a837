//! Sigstore model bundles, whose file list is an in-toto statement in base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::{Claim, Family, Manifest, generic};
use crate::finding::{Code, Finding};

pub(super) fn read(root: &Value) -> Option<Manifest> {
    let envelope = root.get("dsseEnvelope").or(root.get("payloadType").map(|_| root))?;
    let columns = [("payload: resources[].name", "name"), ("payload: resources[].digest", "digest")];
    let mut manifest = Manifest::new(Family::Sigstore, Vec::new(), &columns);
    let message = "the signature is not checked: matching files show what the bundle lists, not who made it";
    manifest.findings.push(Finding::note(Code::NotChecked, message));

    let payload = envelope["payload"].as_str().and_then(|payload| STANDARD.decode(payload).ok());
    let Some(statement) = payload.and_then(|payload| serde_json::from_slice::<Value>(&payload).ok()) else {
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
