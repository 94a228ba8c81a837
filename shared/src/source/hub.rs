//! The Hugging Face Hub: its addresses, listings and errors.

use std::fmt;

use futures::StreamExt;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::{Fault, Listed, Located, Location, Remote, Request, Response, SourceError, Transport};
use crate::digest::Digest;
use crate::json;
use crate::limits;

/// The Hub, unless `HF_ENDPOINT` names another.
pub const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RepoKind {
    Model,
    Dataset,
    Space,
}

impl RepoKind {
    /// The kind's name in API paths and in the cache's folder names.
    pub fn plural(self) -> &'static str {
        match self {
            Self::Model => "models",
            Self::Dataset => "datasets",
            Self::Space => "spaces",
        }
    }

    /// Splits a leading `datasets` or the like off `parts`.
    fn split<'a, 'b>(parts: &'a [&'b str]) -> (Self, &'a [&'b str]) {
        let named =
            [Self::Model, Self::Dataset, Self::Space].into_iter().find(|kind| parts.first() == Some(&kind.plural()));
        named.map_or((Self::Model, parts), |kind| (kind, &parts[1..]))
    }

    /// What precedes the repository in an address.
    fn prefix(self) -> Option<&'static str> {
        (self != Self::Model).then(|| self.plural())
    }
}

/// A file or folder in a revision of a repository.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HubPath {
    pub kind: RepoKind,
    pub repo: String,
    pub revision: String,
    /// Empty for the whole repository.
    pub path: String,
}

impl HubPath {
    /// Reads what follows `hf://`: `[datasets/]org/repo[@revision][/path]`.
    pub(super) fn parse(text: &str) -> Result<Self, SourceError> {
        let parts: Vec<&str> = text.split('/').filter(|part| !part.is_empty()).collect();
        let (kind, parts) = RepoKind::split(&parts);
        // The oldest repositories have no owner.
        let named = if parts.first().is_some_and(|first| first.contains('@')) { 1 } else { parts.len().min(2) };
        let name = parts[..named].join("/");
        let (repo, revision) = name.split_once('@').unwrap_or((&name, "main"));
        Self::new(kind, repo, revision, &parts[named..])
            .ok_or_else(|| SourceError::other("a Hub source is hf://org/repo[@revision][/path]"))
    }

    /// Reads the address of a page or file on the public Hub or at `endpoint`.
    pub fn of_page(url: &Url, endpoint: &Url) -> Option<Self> {
        let path = match url.host_str()? {
            _ if url.origin() == endpoint.origin() => url.path().strip_prefix(endpoint.path().trim_end_matches('/'))?,
            "huggingface.co" | "www.huggingface.co" | "hf.co" => url.path(),
            _ => return None,
        };
        let decoded: Vec<_> = path.split('/').map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
        let parts: Vec<&str> = decoded.iter().map(AsRef::as_ref).filter(|part| !part.is_empty()).collect();
        let (kind, parts) = RepoKind::split(&parts);
        let is_view = |part: &str| matches!(part, "tree" | "blob" | "resolve" | "raw");
        match parts {
            [owner, name, view, revision, path @ ..] if is_view(view) => {
                Self::new(kind, &format!("{owner}/{name}"), revision, path)
            }
            [name, view, revision, path @ ..] if is_view(view) => Self::new(kind, name, revision, path),
            [_] | [_, _] => Self::new(kind, &parts.join("/"), "main", &[]),
            _ => None,
        }
    }

    fn new(kind: RepoKind, repo: &str, revision: &str, path: &[&str]) -> Option<Self> {
        let (revision, path) = match (revision, path) {
            ("refs", [group @ ("pr" | "convert"), name, path @ ..]) => (format!("refs/{group}/{name}"), path),
            _ => (percent_decode_str(revision).decode_utf8_lossy().into_owned(), path),
        };
        let plain = |part: &str| !matches!(part, "" | "." | "..");
        let valid = repo.split('/').chain(revision.split('/')).chain(path.iter().copied()).all(plain);
        valid.then(|| Self { kind, repo: repo.to_owned(), revision, path: path.join("/") })
    }

    /// Whether the revision is a commit, which cannot move.
    pub fn is_pinned(&self) -> bool {
        self.revision.len() == 40 && self.revision.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    pub(super) fn resolve_url(&self, endpoint: &Url) -> Url {
        self.url(endpoint, self.kind.prefix().as_slice(), "resolve", &self.path)
    }

    fn api_url(&self, endpoint: &Url, action: &str, path: &str) -> Url {
        self.url(endpoint, &["api", self.kind.plural()], action, path)
    }

    fn url(&self, endpoint: &Url, before: &[&str], action: &str, path: &str) -> Url {
        let mut url = endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(before).extend(self.repo.split('/')).push(action).push(&self.revision);
            segments.extend(path.split('/').filter(|part| !part.is_empty()));
        }
        url
    }
}

impl fmt::Display for HubPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let prefix = self.kind.prefix().map(|prefix| format!("{prefix}/")).unwrap_or_default();
        let slash = if self.path.is_empty() { "" } else { "/" };
        let revision = self.revision.replace('%', "%25").replace('/', "%2F");
        write!(f, "hf://{prefix}{}@{revision}{slash}{}", self.repo, self.path)
    }
}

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
pub(super) async fn locate<T: Transport>(remote: &Remote<T>, path: &HubPath) -> Result<Located, SourceError> {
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
    let answer = json::read(&body)
        .map_err(|error| SourceError::other(format!("the Hub's answer cannot be read ({error}); check HF_ENDPOINT")))?;
    let next = response.header("link").and_then(|links| {
        let link = links.split('<').find(|link| link.contains("rel=\"next\""))?;
        url.join(link.split_once('>')?.0).ok()
    });
    Ok((answer, next))
}

/// What the Hub means by an error answer.
pub(super) fn explain(response: &Response) -> Option<SourceError> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_addresses_survive_a_round_trip() {
        for (text, shown) in [
            ("org/repo", "hf://org/repo@main"),
            ("gpt2@v1/a", "hf://gpt2@v1/a"),
            ("datasets/org/repo@refs/pr/7/a/b", "hf://datasets/org/repo@refs%2Fpr%2F7/a/b"),
        ] {
            let path = HubPath::parse(text).unwrap();
            assert_eq!(path.to_string(), shown);
            assert_eq!(shown.parse(), Ok(Location::Hub(path)));
        }
        assert!(HubPath::parse("org/repo/../../api").is_err());
    }

    #[test]
    fn page_addresses() {
        let endpoint = Url::parse("http://mirror.test/hub/").unwrap();
        let read = |url| HubPath::of_page(&Url::parse(url).unwrap(), &endpoint).map(|path| path.to_string());
        assert_eq!(read("https://huggingface.co/o/r?x=1").unwrap(), "hf://o/r@main");
        assert_eq!(read("http://mirror.test/hub/datasets/o/r/blob/v/a%20b").unwrap(), "hf://datasets/o/r@v/a b");
        assert_eq!(read("https://example.test/o/r"), None);
    }
}
