//! TensorFlow.js weights manifests, alone or inside a `model.json`.

use serde_json::Value;

use super::{Claim, Family, Manifest};

pub(super) fn read(root: &Value) -> Option<Manifest> {
    let groups = root.get("weightsManifest").unwrap_or(root).as_array()?;
    let paths = groups.iter().filter(|group| group["weights"].is_array()).filter_map(|group| group["paths"].as_array());
    let files: Vec<Claim> = paths.flatten().filter_map(Value::as_str).map(Claim::named).collect();
    (!files.is_empty()).then(|| Manifest::new(Family::Tfjs, files, &[("[].paths[]", "name")]))
}
