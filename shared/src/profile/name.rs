//! A name for a model that states none, from where it lies.

use crate::checkpoint::{Content, ExpectedFiles, FileLookup, has_usual_name, unsharded};
use crate::source::{Location, split_name};

/// A file's name without its folder, shard number and extension.
fn stem(file: &FileLookup) -> String {
    let name = unsharded(split_name(&file.entry.name).1);
    name.rsplit_once('.').map_or(name.as_str(), |(stem, _)| stem).to_owned()
}

pub(super) fn of_source(subject: &ExpectedFiles, first_file: &FileLookup) -> String {
    let folder = match &subject.content {
        Content::Folder => subject.at.clone(),
        _ if has_usual_name(&first_file.entry.name) => first_file.sighting.as_ref().ok().map(|found| found.at.parent()),
        _ => None,
    };
    folder.as_ref().and_then(of_folder).unwrap_or_else(|| stem(first_file))
}

fn of_folder(folder: &Location) -> Option<String> {
    if let Location::Hub(hub) = folder {
        return Some(format!("{}/{}", hub.repo, hub.path).trim_end_matches('/').to_owned());
    }
    // The Hub's cache keeps a repository in `models--org--name/snapshots/COMMIT`.
    let above = folder.parent();
    if above.file_name() == "snapshots"
        && let Some(repository) = above.parent().file_name().strip_prefix("models--")
    {
        return Some(repository.replace("--", "/"));
    }
    Some(folder.file_name()).filter(|name| !matches!(name.as_str(), "" | "." | ".."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repositories_are_named_wherever_they_lie() {
        let name = |folder: &str| of_folder(&folder.parse().unwrap());
        assert_eq!(name("hf://org/tiny@main").as_deref(), Some("org/tiny"));
        assert_eq!(name("/cache/models--org--tiny/snapshots/0a1b").as_deref(), Some("org/tiny"));
        assert_eq!(name("/runs/tiny/").as_deref(), Some("tiny"));
        assert_eq!(name("."), None);
    }
}
