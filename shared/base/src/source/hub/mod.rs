//! Addresses on the Hugging Face Hub.

mod listing;

use std::fmt;

use percent_encoding::percent_decode_str;
use url::Url;

pub(super) use listing::{explain, locate};

use super::SourceError;

/// The Hub, unless `HF_ENDPOINT` names another.
pub const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

/// The sections of the Hub that came after [`RepoKind`] was fixed. A path into one has the kind `Model`,
/// and the section's name before its repository.
const BUCKETS: &str = "buckets";
const NEWER_SECTIONS: [&str; 2] = [BUCKETS, "kernels"];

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
    /// Empty in a bucket, which has none.
    pub revision: String,
    /// Empty for the whole repository.
    pub path: String,
}

impl HubPath {
    /// Reads what follows `hf://`: `[datasets/]org/repo[@revision][/path]`.
    pub(super) fn parse(text: &str) -> Result<Self, SourceError> {
        let parts: Vec<&str> = text.split('/').filter(|part| !part.is_empty()).collect();
        let (kind, parts) = RepoKind::split(&parts);
        let named = match parts {
            [BUCKETS, owner, name, path @ ..] if kind == RepoKind::Model => {
                let in_bucket = Self::in_bucket(owner, name, path);
                return in_bucket.ok_or_else(|| SourceError::other("a bucket is hf://buckets/owner/name[/path]"));
            }
            [section, _, _, ..] if kind == RepoKind::Model && NEWER_SECTIONS.contains(section) => 3,
            // The oldest repositories have no owner.
            [first, ..] if first.contains('@') => 1,
            _ => parts.len().min(2),
        };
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
            [BUCKETS, owner, name, view, path @ ..] if is_view(view) => Self::in_bucket(owner, name, path),
            [BUCKETS, owner, name] => Self::in_bucket(owner, name, &[]),
            [section, _, _, view, revision, path @ ..] if NEWER_SECTIONS.contains(section) && is_view(view) => {
                Self::new(kind, &parts[..3].join("/"), revision, path)
            }
            [section, _, _] if NEWER_SECTIONS.contains(section) => Self::new(kind, &parts.join("/"), "main", &[]),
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

    fn in_bucket(owner: &str, name: &str, path: &[&str]) -> Option<Self> {
        let checked = Self::new(RepoKind::Model, &format!("{BUCKETS}/{owner}/{name}"), "main", path)?;
        (!name.contains('@')).then(|| Self { revision: String::new(), ..checked })
    }

    fn is_in_bucket(&self) -> bool {
        self.section_and_name().0 == BUCKETS
    }

    /// Its section of the Hub, such as `models`, and the name of its repository there.
    pub fn section_and_name(&self) -> (&str, &str) {
        let is_newer = |(section, name): &(&str, &str)| NEWER_SECTIONS.contains(section) && name.contains('/');
        self.repo.split_once('/').filter(is_newer).unwrap_or((self.kind.plural(), &self.repo))
    }

    /// Whether the revision is a commit, which cannot move.
    pub fn is_pinned(&self) -> bool {
        self.revision.len() == 40 && self.revision.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    pub(super) fn resolve_url(&self, endpoint: &Url) -> Url {
        self.url(endpoint, self.kind.prefix().as_slice(), &self.repo, "resolve", &self.path)
    }

    fn api_url(&self, endpoint: &Url, action: &str, path: &str) -> Url {
        let (section, name) = self.section_and_name();
        self.url(endpoint, &["api", section], name, action, path)
    }

    fn url(&self, endpoint: &Url, before: &[&str], name: &str, action: &str, path: &str) -> Url {
        let mut url = endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(before).extend(name.split('/')).push(action);
            segments
                .extend([self.revision.as_str()].into_iter().chain(path.split('/')).filter(|part| !part.is_empty()));
        }
        url
    }
}

impl fmt::Display for HubPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let prefix = self.kind.prefix().map(|prefix| format!("{prefix}/")).unwrap_or_default();
        let slash = if self.path.is_empty() { "" } else { "/" };
        let revision = self.revision.replace('%', "%25").replace('/', "%2F");
        let at = if revision.is_empty() { "" } else { "@" };
        write!(f, "hf://{prefix}{}{at}{revision}{slash}{}", self.repo, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Location;

    #[test]
    fn short_addresses_survive_a_round_trip() {
        for (text, shown) in [
            ("org/repo", "hf://org/repo@main"),
            ("gpt2@v1/a", "hf://gpt2@v1/a"),
            ("kernels/org/repo/build", "hf://kernels/org/repo@main/build"),
            ("buckets/org/runs/a@b", "hf://buckets/org/runs/a@b"),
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
