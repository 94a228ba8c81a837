//! OCI image manifests, which Ollama also writes. Blobs are named by their digests.

use serde_json::Value;

use super::{Claim, Family, Manifest, generic};

/// The fields that hold descriptors: `config` has one, and the others have lists.
pub(super) const FIELDS: [&str; 4] = ["config", "layers", "blobs", "manifests"];

pub(super) fn read(root: &Value) -> Option<Manifest> {
    let listed = FIELDS.iter().filter_map(|key| root[key].as_array()).flatten();
    let descriptors: Vec<&Value> = root.get("config").into_iter().chain(listed).collect();
    descriptors.iter().find_map(|descriptor| descriptor.get("mediaType"))?;
    let files: Vec<Claim> = descriptors.into_iter().filter_map(blob).collect();
    let columns = [("layers[].digest", "name and digest"), ("layers[].size", "size"), ("config", "one more blob")];
    (!files.is_empty()).then(|| Manifest::new(Family::Oci, files, &columns))
}

fn blob(descriptor: &Value) -> Option<Claim> {
    let digest = descriptor["digest"].as_str()?;
    let mut claim = Claim::named(digest);
    claim.add_digest(digest, None);
    generic::add_size(&mut claim, &descriptor["size"]);
    let (ollama, layout) = (digest.replace(':', "-"), digest.replace(':', "/"));
    claim.aliases = vec![
        // Ollama keeps a manifest at manifests/registry/owner/model/tag, and blobs beside `manifests`.
        format!("../../../../blobs/{ollama}"),
        format!("blobs/{ollama}"),
        format!("blobs/{layout}"),
        format!("../{layout}"),
        ollama,
    ];
    claim.aliases.extend(descriptor["annotations"]["org.opencontainers.image.title"].as_str().map(str::to_owned));
    Some(claim)
}
