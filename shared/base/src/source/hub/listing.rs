//! What the Hub's API says is in a repository or bucket, and what its errors mean.

use std::time::Duration;

use futures::StreamExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::HubPath;
use crate::digest::Digest;

use crate::source::{
    Fault, Listed, Located, Location, Remote, Request, Response, SourceError, Transport, persist, split_name,
};
use crate::{json, limits};

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
struct TreeEntry {
    #[serde(rename = "type")]
    kind: String,
    path: String,
    size: Option<u64>,
    oid: Option<String>,
    lfs: Option<LfsEntry>,
}

#[derive(Deserialize)]
struct LfsEntry {
    oid: Option<String>,
}

impl TreeEntry {
    fn listed(self, folder: &str) -> Listed {
        // The outer id of an LFS file is its pointer's, which says nothing new about the content.
        let id = self.lfs.map_or(self.oid, |lfs| lfs.oid);
        let name = self.path.strip_prefix(folder).unwrap_or(&self.path).trim_start_matches('/');
        let digests = id.as_deref().and_then(Digest::of_hub_blob).into_iter().collect();
        Listed { size: self.size, digests, ..Listed::named(name) }
    }
}

/// Pins the revision to a commit, and lists what `path` names in it.
pub(in crate::source) async fn locate<T: Transport>(
    remote: &Remote<T>,
    path: &HubPath,
) -> Result<Located, SourceError> {
    if path.is_in_bucket() {
        return locate_in_bucket(remote, path).await;
    }
    let mut path = path.clone();
    if !path.is_pinned() {
        let (revision, _) = get_json::<Revision, T>(remote, &path.api_url(&remote.endpoint, "revision", "")).await?;
        path.revision = revision.sha;
    }
    let at = Location::Hub(path.clone());
    if !path.path.is_empty() {
        let parent = path.path.rsplit_once('/').map_or("", |(parent, _)| parent);
        let siblings = tree(remote, path.api_url(&remote.endpoint, "tree", parent)).await?;
        let entry = siblings.into_iter().find(|entry| entry.path == path.path).ok_or_else(SourceError::missing)?;
        if entry.kind == "file" {
            return Ok(Located::File { at, listed: entry.listed(parent) });
        }
    }
    let mut url = path.api_url(&remote.endpoint, "tree", &path.path);
    url.set_query(Some("recursive=true"));
    let entries = tree(remote, url).await?.into_iter().filter(|entry| entry.kind == "file");
    Ok(Located::Folder { at, files: entries.map(|entry| entry.listed(&path.path)).collect() })
}

/// A bucket is listed by a prefix, which may also begin the names of other files and folders.
async fn locate_in_bucket<T: Transport>(remote: &Remote<T>, path: &HubPath) -> Result<Located, SourceError> {
    let (at, mut url) = (Location::Hub(path.clone()), path.api_url(&remote.endpoint, "tree", &path.path));
    url.set_query(Some("recursive=true"));
    let mut files = Vec::new();
    for entry in tree(remote, url).await?.into_iter().filter(|entry| entry.kind == "file") {
        match entry.path.strip_prefix(&path.path) {
            Some("") => return Ok(Located::File { at, listed: entry.listed(split_name(&path.path).0) }),
            Some(below) if path.path.is_empty() || below.starts_with('/') => files.push(entry.listed(&path.path)),
            _ => {}
        }
    }
    if files.is_empty() && !path.path.is_empty() {
        Err(SourceError::missing())
    } else {
        Ok(Located::Folder { at, files })
    }
}

async fn tree<T: Transport>(remote: &Remote<T>, first_page: Url) -> Result<Vec<TreeEntry>, SourceError> {
    let mut entries = Vec::new();
    let mut next = Some(first_page);
    while let Some(url) = next {
        let (page, following) = get_json::<Vec<TreeEntry>, T>(remote, &url).await?;
        next = following.filter(|_| !page.is_empty());
        entries.extend(page);
        if entries.len() > limits::FILES {
            return Err(SourceError::too_many_files());
        }
    }
    Ok(entries)
}

/// An API answer, and the address of its next page.
async fn get_json<A: DeserializeOwned, T: Transport>(
    remote: &Remote<T>,
    url: &Url,
) -> Result<(A, Option<Url>), SourceError> {
    // This is for a page that breaks off. A Hub that is in trouble is waited for before its page begins.
    let pause = async |duration| remote.transport.pause(duration).await;
    let (body, next) = persist(Duration::ZERO, pause, async || get_page(remote, url).await).await?;
    let answer = json::read(&body)
        .map_err(|error| SourceError::other(format!("the Hub's answer cannot be read ({error}); check HF_ENDPOINT")))?;
    Ok((answer, next))
}

async fn get_page<T: Transport>(remote: &Remote<T>, url: &Url) -> Result<(Vec<u8>, Option<Url>), SourceError> {
    let (mut response, _) = remote.send(&Request { url, range: None, head: false }).await?;
    if response.status != 200 {
        return Err(Remote::<T>::refusal(&response, true));
    }
    let mut body = Vec::new();
    while body.len() as u64 <= limits::MANIFEST_BYTES
        && let Some(piece) = response.body.next().await
    {
        body.extend_from_slice(&piece?);
    }
    let next = response.header("link").and_then(|links| {
        let link = links.split('<').find(|link| link.contains("rel=\"next\""))?;
        url.join(link.split_once('>')?.0).ok()
    });
    Ok((body, next))
}

/// What the Hub means by an error answer.
pub(in crate::source) fn explain(response: &Response) -> Option<SourceError> {
    let bad_token = response.header("x-error-message").is_some_and(|text| text.contains("Invalid credentials"));
    let (fault, message) = match (response.header("x-error-code"), response.status) {
        (Some("GatedRepo"), 401) => {
            (Fault::Denied, "the repository is gated; accept its terms on the Hub and set HF_TOKEN")
        }
        (Some("GatedRepo"), _) => {
            (Fault::Denied, "the repository is gated and this token has no access; ask for it on the Hub")
        }
        (Some("RevisionNotFound"), _) => (Fault::Other, "the repository has no such branch, tag or commit"),
        (_, 401) if bad_token => (Fault::Denied, "the Hub rejects the token; check HF_TOKEN or log in again"),
        (Some("RepoNotFound"), _) | (_, 401) => {
            (Fault::Denied, "the repository does not exist or is private; check its name, or set HF_TOKEN")
        }
        _ => return None,
    };
    Some(SourceError::new(fault, message))
}
