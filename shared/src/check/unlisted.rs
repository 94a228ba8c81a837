//! A Shardlens manifest lists a whole folder, so any other file there came later, and may change what loads.

use foldhash::HashSet;

use crate::checkpoint::{ExpectedFiles, PathMapping, Survey, is_bookkeeping, is_list};
use crate::human;
use crate::manifest::Family;
use crate::source::{Located, Location, Source};
use crate::verdict::{Code, Finding};

/// The files that the opened manifest lacks. `None` for other sources, and where no folder can be listed.
pub async fn find(
    source: &dyn Source,
    expected: &ExpectedFiles,
    mapping: &PathMapping,
    survey: &Survey,
) -> Option<Vec<String>> {
    expected.document().filter(|document| document.manifest.family == Family::Shardlens)?;
    // A manifest that lies apart from its files says nothing of its neighbours.
    let is_with_its_files = survey.files.iter().any(|file| file.sighting.is_ok());
    let home = expected.at.as_ref().filter(|_| is_with_its_files).map(Location::parent);
    let folder = mapping.root.clone().or(home)?;
    let Located::Folder { files, .. } = source.locate(&folder).await.ok()? else { return None };

    let listed: HashSet<&str> = expected.entries.iter().map(|entry| entry.name.as_str()).collect();
    let is_manifest = |name: &str| is_list(name) || expected.at.as_ref() == Some(&folder.join(name));
    let is_unlisted = |name: &String| !listed.contains(name.as_str()) && !is_bookkeeping(name) && !is_manifest(name);
    Some(files.into_iter().map(|file| file.name).filter(is_unlisted).collect())
}

pub fn warning(files: Vec<String>) -> Option<Finding> {
    let message = format!(
        "the folder has {} that the manifest does not list: {}; remove what does not belong, or write it again",
        human::count(files.len(), "file"),
        human::short_list(&files),
    );
    (!files.is_empty()).then(|| Finding { files, ..Finding::warning(Code::UnlistedFile, message) })
}
