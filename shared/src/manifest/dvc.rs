//! `dvc.lock` and `.dvc` files: the dependencies and outputs of each stage.

use serde_json::Value;

use super::{Claim, Family, Manifest, Role, generic};

pub(super) fn read(root: &Value) -> Option<Manifest> {
    // A `.dvc` file is one stage, and the first lock format had no `stages` around them.
    let staged = root.get("stages").unwrap_or(root).as_object()?.values();
    let stages = std::iter::once(root).chain(staged).filter_map(Value::as_object);
    let lists = stages.flatten().filter(|(key, _)| matches!(key.as_str(), "deps" | "outs"));
    let mut files: Vec<Claim> = lists.filter_map(|(_, list)| list.as_array()).flatten().filter_map(entry).collect();
    for claim in &mut files {
        claim.aliases.extend(root["wdir"].as_str().map(|folder| format!("{folder}/{}", claim.label())));
    }
    let columns = [("deps[].path, outs[].path", "name"), ("size", "size"), ("md5", "MD5; ending in .dir, a folder")];
    (!files.is_empty()).then(|| Manifest::new(Family::Dvc, files, &columns))
}

fn entry(entry: &Value) -> Option<Claim> {
    let mut claim = Claim::named(entry["path"].as_str()?);
    generic::add_size(&mut claim, &entry["size"]);
    match entry["md5"].as_str() {
        Some(md5) if !md5.ends_with(".dir") => claim.add_digest(md5, Some("md5")),
        Some(_) => claim.role = Role::Folder,
        None if entry["files"].is_array() => claim.role = Role::Folder,
        None => {}
    }
    Some(claim)
}
