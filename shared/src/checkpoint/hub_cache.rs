//! The digests that the Hub's clients leave on disk, which let a download be verified offline.

use std::collections::HashMap;

use futures::StreamExt;
use indexmap::IndexMap;
use serde::Deserialize;

use crate::digest::Digest;
use crate::limits;
use crate::manifest::Claim;
use crate::source::{Listed, Located, Location, Source, read_all};

/// Where `hf download --local-dir` keeps a `{file}.metadata` for each file.
const DOWNLOADS: &str = ".cache/huggingface/download/";

/// Whether `name` belongs to the Hub's client and not to the checkpoint.
pub fn is_bookkeeping(name: &str) -> bool {
    name.starts_with(".cache/huggingface/") || name.contains("/.cache/huggingface/")
}

/// What a listing claims of a file. In a snapshot, the name of the blob it links to is its digest.
pub(super) fn claim_of(listed: &Listed) -> Claim {
    let blob = listed.link.as_deref().and_then(|target| Digest::of_hub_blob(target.rsplit_once("blobs/")?.1));
    let digests = listed.digests.iter().cloned().chain(blob).collect();
    Claim { size: listed.size, digests, ..Claim::named(&listed.name) }
}

/// The cache folder of the repository, if `folder` is one of its snapshots.
fn repository_of(folder: &Location) -> Option<Location> {
    let snapshots = folder.parent();
    (snapshots.file_name() == "snapshots").then(|| snapshots.parent())
}

/// Adds the digests in metadata files, and in the tree listing of a snapshot.
pub(super) async fn add_digests(
    source: &dyn Source,
    folder: &Location,
    files: &[Listed],
    claims: &mut IndexMap<String, Claim>,
) {
    let records = files.iter().filter_map(|file| {
        let (above, name) = file.name.strip_suffix(".metadata")?.split_once(DOWNLOADS)?;
        Some((format!("{above}{name}"), folder.join(&file.name)))
    });
    let read = async |(name, at): (String, Location)| {
        let bytes = read_all(source, &at, 4096).await.ok()?;
        // Three lines: commit, ETag, time.
        Some((name, Digest::of_hub_blob(str::from_utf8(&bytes).ok()?.lines().nth(1)?)?))
    };
    let digests: Vec<_> = futures::stream::iter(records).map(read).buffered(16).collect().await;
    for (name, digest) in digests.into_iter().flatten() {
        claims.entry(name).and_modify(|claim| claim.add(digest));
    }
    for (name, file) in tree(source, folder).await.unwrap_or_default() {
        let Some(claim) = claims.get_mut(&name) else { continue };
        claim.size = file.lfs_size.or(file.size);
        if let Some(digest) = file.lfs_sha256.or(file.blob_id).as_deref().and_then(Digest::of_hub_blob) {
            claim.add(digest);
        }
    }
}

#[derive(Deserialize)]
struct Tree {
    format_version: u32,
    files: HashMap<String, TreeFile>,
}

#[derive(Deserialize)]
struct TreeFile {
    size: Option<u64>,
    blob_id: Option<String>,
    lfs_sha256: Option<String>,
    lfs_size: Option<u64>,
}

/// Only newer clients write this, so its absence is no fault.
async fn tree(source: &dyn Source, snapshot: &Location) -> Option<HashMap<String, TreeFile>> {
    let at = repository_of(snapshot)?.join(&format!("trees/{}.json", snapshot.file_name()));
    let tree: Tree = serde_json::from_slice(&read_all(source, &at, limits::MANIFEST_BYTES).await.ok()?).ok()?;
    (tree.format_version == 1).then_some(tree.files)
}

/// The names in the blob folder behind a snapshot, where its unfinished downloads lie.
pub(super) async fn blobs(source: &dyn Source, snapshot: &Location) -> Vec<String> {
    let Some(repository) = repository_of(snapshot) else { return Vec::new() };
    match source.locate(&repository.join("blobs")).await {
        Ok(Located::Folder { files, .. }) => files.into_iter().map(|file| format!("blobs/{}", file.name)).collect(),
        _ => Vec::new(),
    }
}
