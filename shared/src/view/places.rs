//! Where the files that a manifest names are: among dropped files, under a mapping, or in a served folder.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::checkpoint::{Mapping, PathMapping};
use crate::manifest::{Detail, Manifest, Role};
use crate::source::Location;

/// More mappings than this would make an address too long to use.
const MOST_MAPPINGS: usize = 100;

fn parts(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split(['/', '\\']).filter(|part| !matches!(*part, "" | "."))
}

/// How many parts at the end of two paths are the same.
fn common_tail(one: &str, other: &str) -> usize {
    parts(one).rev().zip(parts(other).rev()).take_while(|(one, other)| one == other).count()
}

/// The paths that a manifest only refers to, and that therefore do not move with its own files.
fn references(manifest: &Manifest) -> Vec<&str> {
    let pins = manifest.files.iter().filter(|claim| claim.role == Role::Pinned).map(|claim| claim.label());
    let merge_folders = match &manifest.detail {
        Detail::Merge(merge) => vec![&merge.base, &merge.out, &merge.adapter],
        _ => Vec::new(),
    };
    pins.chain(merge_folders.into_iter().filter_map(|folder| folder.as_deref())).collect()
}

fn own_files(manifest: &Manifest) -> impl Iterator<Item = &str> {
    manifest.files.iter().filter(|claim| claim.role != Role::Pinned).map(|claim| claim.label())
}

/// Finds the files of `manifest` among the dropped `paths`. The root is `None` if none of its own
/// files is there. Names only say where to look: sizes and digests then prove each file.
pub fn place_among_dropped(manifest: &Manifest, paths: &[&str]) -> PathMapping {
    let files_and_folders: HashSet<&str> =
        paths.iter().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]).chain([*path])).collect();
    let mut found: Vec<(&str, &str)> = Vec::new();
    for reference in references(manifest).into_iter().filter(|path| !path.contains([';', '='])).take(MOST_MAPPINGS) {
        // A pinned input that shares its name with a shard is not that shard.
        let is_own = |path: &str| own_files(manifest).any(|own| common_tail(own, path) >= common_tail(reference, path));
        let place = closest(reference, &files_and_folders).filter(|path| !is_own(path) && !path.contains(';'));
        found.extend(place.map(|place| (reference, place)));
    }
    let is_referred_to = |path: &str| found.iter().any(|(_, place)| is_within(path, place));
    let others: Vec<&str> = paths.iter().copied().filter(|path| !is_referred_to(path)).collect();
    let dropped = |path: &str| Location::Dropped(path.to_owned());
    PathMapping {
        root: likeliest_root(manifest, &others).map(|root| dropped(&root)),
        maps: found.iter().map(|(old, new)| Mapping { old: (*old).to_owned(), new: dropped(new) }).collect(),
    }
}

fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|below| below.is_empty() || below.starts_with('/'))
}

/// The one of `paths` that ends most like `wanted`; `None` if two do so equally.
fn closest<'a>(wanted: &str, paths: &HashSet<&'a str>) -> Option<&'a str> {
    let longest = paths.iter().map(|path| common_tail(wanted, path)).max().filter(|&length| length > 0)?;
    let mut best = paths.iter().filter(|path| common_tail(wanted, path) == longest);
    best.next().copied().filter(|_| best.next().is_none())
}

/// The folder under which most of the manifest's own files lie.
fn likeliest_root(manifest: &Manifest, paths: &[&str]) -> Option<String> {
    let by_name: HashMap<_, &str> = own_files(manifest).map(|listed| (parts(listed).next_back(), listed)).collect();
    let mut votes: BTreeMap<String, usize> = BTreeMap::new();
    for path in paths {
        let Some(listed) = by_name.get(&parts(path).next_back()) else { continue };
        let all: Vec<&str> = parts(path).collect();
        // The first part names the drop itself, so it always stays.
        let kept = (all.len() - common_tail(listed, path)).max(1);
        *votes.entry(all[..kept].join("/")).or_default() += 1;
    }
    // Of folders with equal votes, the first in order is the outermost.
    votes.into_iter().rev().max_by_key(|(_, count)| *count).map(|(root, _)| root)
}

/// How many of the paths in `manifest` a `mapping` moves.
pub fn paths_moved_by(mapping: &Mapping, manifest: &Manifest) -> usize {
    let alone = PathMapping { root: None, maps: vec![mapping.clone()] };
    own_files(manifest).chain(references(manifest)).filter(|path| alone.mapped(path).is_some()).count()
}

/// What the `relative` path may mean on a server of these `folders`: a path below one of them, or
/// one that starts with the last parts of one.
pub fn served_paths(relative: &str, folders: &[String]) -> Vec<String> {
    let mut paths = Vec::new();
    for folder in folders {
        let ancestors = folder.rmatch_indices('/').map(|(end, _)| &folder[..end]);
        let bases = [folder.trim_end_matches('/')].into_iter().chain(ancestors);
        let joined = bases.map(|base| format!("{base}/{}", relative.trim_start_matches("./").trim_end_matches('/')));
        paths.extend(joined.filter(|path| is_within(path, folder.trim_end_matches('/'))));
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(manifest: &str, paths: &[&str]) -> (Option<String>, Vec<String>) {
        let PathMapping { root, maps } = place_among_dropped(&crate::manifest::read(manifest).unwrap(), paths);
        (root.map(|root| root.address()), maps.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn the_root_is_where_most_listed_files_are() {
        let manifest = r#"[{"path": "sub/a.bin", "size": 1}, {"path": "b.bin", "size": 1}]"#;
        let paths = ["1/all/m/sub/a.bin", "1/all/m/b.bin", "1/all/old/b.bin"];
        assert_eq!(placed(manifest, &paths), (Some("dropped://1/all/m".to_owned()), Vec::new()));
        assert_eq!(placed(manifest, &["1/c.bin"]), (None, Vec::new()));
    }

    #[test]
    fn a_pinned_input_is_found_by_the_end_of_its_path_unless_that_is_ambiguous() {
        let digest = "0".repeat(64);
        let manifest = format!(
            r#"{{"encoder": {{"path": "/far/inputs/e.bin", "sha256": "{digest}"}}, "nshard": 1,
            "latents_pattern": "l{{shard}}.npy", "shards": [{{"shard": 0, "rows": 1, "sha256": "{digest}"}}]}}"#
        );
        let (root, maps) = placed(&manifest, &["1/c/l0.npy", "1/c/inputs/e.bin", "1/c/old/e.bin"]);
        assert_eq!(
            (root.unwrap().as_str(), &maps[..]),
            ("dropped://1/c", &["/far/inputs/e.bin=dropped://1/c/inputs/e.bin".to_owned()][..])
        );
        assert_eq!(placed(&manifest, &["1/a/e.bin", "1/b/e.bin"]), (None, Vec::new()));
    }

    #[test]
    fn a_relative_path_stays_inside_the_served_folders() {
        let folders = ["/work/out/run".to_owned()];
        assert_eq!(served_paths("out/run", &folders), ["/work/out/run/out/run", "/work/out/run"]);
        assert_eq!(served_paths("org/repo", &folders), ["/work/out/run/org/repo"]);
    }
}
