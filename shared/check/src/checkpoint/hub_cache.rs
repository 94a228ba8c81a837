//! What the Hub's clients leave on disk, which lets a download be verified offline.

use futures::StreamExt;
use indexmap::IndexMap;
use serde::Deserialize;

use crate::digest::Digest;
use crate::manifest::Claim;
use crate::source::{Fault, Listed, Located, Location, Source, SourceError, read_all};
use crate::verdict::Finding;
use crate::{json, limits};

/// Where `hf download --local-dir` keeps a `{file}.metadata` for each file.
const RECORDS: &str = ".cache/huggingface/download/";

/// Where it keeps the repository's listing, as `{commit}.json`.
const LISTINGS: &str = ".cache/huggingface/trees/";

/// Whether `name` belongs to the Hub's client and not to the checkpoint.
pub fn is_bookkeeping(name: &str) -> bool {
    let Some((above, own)) = name.split_once(".cache/huggingface/") else { return false };
    let is_own = match own.split_once('/') {
        None => matches!(own, ".gitignore" | ".gitignore.lock" | "CACHEDIR.TAG"),
        Some(("download" | "upload", file)) => {
            [".metadata", ".lock", ".incomplete"].iter().any(|end| file.ends_with(end))
        }
        Some((folder, file)) => folder == "trees" && file.ends_with(".json"),
    };
    is_own && (above.is_empty() || above.ends_with('/'))
}

/// What a listing claims of a file. In a snapshot, the name of the blob it links to is its digest.
pub(super) fn claim_of(listed: &Listed) -> Claim {
    let blob = listed.link.as_deref().and_then(|target| Digest::of_hub_blob(target.rsplit_once("blobs/")?.1));
    let digests = listed.digests.iter().cloned().chain(blob).collect();
    Claim { size: listed.size, digests, ..Claim::named(&listed.name) }
}

/// The snapshot that a folder is, or lies in.
struct Snapshot {
    repository: Location,
    commit: String,
    /// The way from the snapshot down to the folder: empty, or ending in a slash.
    subfolder: String,
}

impl Snapshot {
    fn around(folder: &Location) -> Option<Self> {
        const DEEPEST: usize = 4;
        let (mut at, mut subfolder) = (folder.clone(), String::new());
        for _ in 0..=DEEPEST {
            let (name, parent) = (at.file_name(), at.parent());
            let is_commit = name.bytes().all(|byte| byte.is_ascii_hexdigit());
            if is_commit && parent.file_name() == "snapshots" {
                return Some(Self { repository: parent.parent(), commit: name, subfolder });
            }
            (at, subfolder) = (parent, format!("{name}/{subfolder}"));
        }
        None
    }
}

/// What `hf download --local-dir` noted when it fetched one file.
struct Record {
    /// The folder that was downloaded into: empty, or ending in a slash.
    download: String,
    /// The file's name in the whole folder.
    name: String,
    commit: String,
    digest: Digest,
    time: f64,
}

/// Only newer clients write a listing.
#[derive(Deserialize)]
struct Listing {
    format_version: u32,
    files: IndexMap<String, ListedFile>,
}

#[derive(Deserialize)]
struct ListedFile {
    size: Option<u64>,
    blob_id: Option<String>,
    lfs_sha256: Option<String>,
    lfs_size: Option<u64>,
}

/// What the cache shows beside its claims.
#[derive(Default)]
pub(super) struct Outcome {
    pub findings: Vec<Finding>,
    /// The folder came from the Hub, and nothing on disk says which files the Hub has.
    pub is_unlisted_download: bool,
}

/// Adds what the client's records and listings claim, of absent files too.
pub(super) async fn add_claims(
    source: &dyn Source,
    folder: &Location,
    files: &[Listed],
    claims: &mut IndexMap<String, Claim>,
) -> Outcome {
    let mut outcome = Outcome::default();
    let records = read_records(source, folder, files).await;
    for record in &records {
        claims.entry(record.name.clone()).or_insert_with(|| Claim::named(&record.name)).add(record.digest.clone());
    }
    let snapshot = Snapshot::around(folder);
    outcome.is_unlisted_download = snapshot.is_some() || !records.is_empty();

    // Each listing, with the start of its names that the folder lacks, and the start that it adds.
    let mut listings: Vec<(Location, &str, &str)> = Vec::new();
    if let Some(Snapshot { repository, commit, subfolder }) = &snapshot {
        listings.push((repository.join(&format!("trees/{commit}.json")), subfolder, ""));
    }
    listings.extend(local_listings(files, &records).map(|(name, download)| (folder.join(name), "", download)));
    for (at, subfolder, download) in listings {
        let listed = match read_listing(source, &at).await {
            Ok(listed) => listed,
            Err(error) if matches!(error.fault, Fault::Missing | Fault::Outside) => continue,
            Err(error) => {
                let message = format!("the Hub's listing cannot be used, so absent files may go unnoticed: {error}");
                outcome.findings.push(Finding::unusable(message).about(&at.to_string()));
                continue;
            }
        };
        outcome.is_unlisted_download = false;
        for (name, file) in listed {
            if let Some(name) = name.strip_prefix(subfolder) {
                add_listed(claims, format!("{download}{name}"), file, snapshot.is_some());
            }
        }
    }
    outcome
}

fn add_listed(claims: &mut IndexMap<String, Claim>, name: String, file: ListedFile, is_snapshot: bool) {
    let claim = claims.entry(name).or_insert_with_key(|name| Claim::named(name));
    let digest = file.lfs_sha256.or(file.blob_id).as_deref().and_then(Digest::of_hub_blob);
    // A plain folder may mix files of several commits, so a file's own record counts for more.
    let is_of_other_commit =
        !claim.digests.is_empty() && digest.as_ref().is_some_and(|digest| !claim.digests.contains(digest));
    if is_snapshot || !is_of_other_commit {
        claim.size = file.lfs_size.or(file.size);
        digest.into_iter().for_each(|digest| claim.add(digest));
    }
}

/// A record that cannot be read leaves its file without a digest, which `verify` reports.
async fn read_records(source: &dyn Source, folder: &Location, files: &[Listed]) -> Vec<Record> {
    let read = async |file: &Listed| {
        let (download, name) = file.name.strip_suffix(".metadata")?.split_once(RECORDS)?;
        let text = String::from_utf8(read_all(source, &folder.join(&file.name), 4096).await.ok()?).ok()?;
        let mut lines = text.lines().map(str::trim);
        let (commit, digest) = (lines.next()?.to_owned(), Digest::of_hub_blob(lines.next()?)?);
        let time = lines.next().and_then(|time| time.parse().ok()).unwrap_or_default();
        Some(Record { download: download.to_owned(), name: format!("{download}{name}"), commit, digest, time })
    };
    let records: Vec<Option<Record>> = futures::stream::iter(files).map(read).buffered(16).collect().await;
    records.into_iter().flatten().collect()
}

/// The name of the listing of each plain folder that was downloaded into, and that folder. Of
/// several listings it is that of the commit fetched last.
fn local_listings<'a>(files: &'a [Listed], records: &[Record]) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
    let mut latest: IndexMap<&str, (f64, &str)> = IndexMap::new();
    for file in files {
        let Some((download, listing)) = file.name.split_once(LISTINGS) else { continue };
        let Some(commit) = listing.strip_suffix(".json") else { continue };
        let own_records = records.iter().filter(|record| record.download == download && record.commit == commit);
        let time = own_records.map(|record| record.time).fold(f64::MIN, f64::max);
        if latest.get(download).is_none_or(|&(other_time, _)| time > other_time) {
            latest.insert(download, (time, &file.name));
        }
    }
    latest.into_iter().map(|(download, (_, name))| (name, download))
}

async fn read_listing(source: &dyn Source, at: &Location) -> Result<IndexMap<String, ListedFile>, SourceError> {
    let bytes = read_all(source, at, limits::MANIFEST_BYTES).await?;
    let listing: Listing = json::read(&bytes).map_err(|error| SourceError::other(error.to_string()))?;
    match listing.format_version {
        1 if listing.files.len() > limits::FILES => Err(SourceError::too_many_files()),
        1 => Ok(listing.files),
        version => Err(SourceError::other(format!("it has format version {version}, and Shardlens reads 1"))),
    }
}

/// The names in the blob folder behind a snapshot, where its unfinished downloads lie.
pub(super) async fn blobs(source: &dyn Source, folder: &Location) -> Vec<String> {
    let Some(snapshot) = Snapshot::around(folder) else { return Vec::new() };
    match source.locate(&snapshot.repository.join("blobs")).await {
        Ok(Located::Folder { files, .. }) => files.into_iter().map(|file| format!("blobs/{}", file.name)).collect(),
        // Without symbolic links, the client keeps no blobs.
        _ => Vec::new(),
    }
}
