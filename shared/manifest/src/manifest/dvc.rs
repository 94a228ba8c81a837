//! `dvc.lock` and `.dvc` files: the dependencies and outputs of each stage.

use serde_json::Value;

use super::{Claim, Family, Manifest, Role, generic};

const LISTS: [&str; 2] = ["deps", "outs"];

/// A `.dvc` file is one stage, and the first lock format had no `stages` around them.
pub(super) fn owns(key: &str, value: &Value) -> bool {
    let is_stage = |value: &Value| LISTS.iter().any(|list| value[list].is_array());
    let holds_stages = || key == "stages" && value.as_object().is_some_and(|stages| stages.values().any(is_stage));
    LISTS.contains(&key) || is_stage(value) || holds_stages()
}

pub(super) fn read(root: &Value) -> Option<Manifest> {
    let staged = root.get("stages").unwrap_or(root).as_object()?.values();
    let stages = std::iter::once(root).chain(staged).filter_map(Value::as_object);
    let lists = stages.flatten().filter(|(key, _)| LISTS.contains(&key.as_str()));
    let entries = lists.filter_map(|(_, list)| list.as_array()).flatten();
    let mut files: Vec<Claim> = entries.filter_map(claims).flatten().collect();
    for claim in &mut files {
        claim.aliases.extend(root["wdir"].as_str().map(|folder| format!("{folder}/{}", claim.label())));
    }
    let columns = [("deps[].path, outs[].path", "name"), ("size", "size"), ("md5", "MD5; ending in .dir, a folder")];
    (!files.is_empty()).then(|| Manifest::new(Family::Dvc, files, &columns))
}

/// An entry is a file, a folder with one digest, or a folder that lists its files.
fn claims(entry: &Value) -> Option<Vec<Claim>> {
    let path = entry["path"].as_str()?;
    if let Some(members) = entry["files"].as_array().filter(|members| !members.is_empty()) {
        let claim = |member: &Value| Some(file(format!("{path}/{}", member["relpath"].as_str()?), member));
        return Some(members.iter().filter_map(claim).collect());
    }
    if entry["files"].is_array() || entry["md5"].as_str().is_some_and(|md5| md5.ends_with(".dir")) {
        let mut folder = Claim { role: Role::Folder, ..Claim::named(path) };
        generic::add_size(&mut folder, &entry["size"]);
        return Some(vec![folder]);
    }
    Some(vec![file(path.to_owned(), entry)])
}

fn file(name: String, record: &Value) -> Claim {
    generic::with_facts(Claim::named(name), record)
}
