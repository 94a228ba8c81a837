//! The Hub's settings and its cache on disk, as its own clients define them.

use std::path::{Path, PathBuf};

use shardlens_shared::source::{DEFAULT_ENDPOINT, HubPath, SourceError};
use url::Url;

use super::ini;

#[derive(Clone)]
pub struct HubSettings {
    pub endpoint: Url,
    pub token: Option<String>,
    /// Why there is no token, if the user has asked for one.
    pub lacks_token_because: Option<String>,
    /// The cache to read instead, if the Hub is not to be asked.
    pub offline_cache: Option<PathBuf>,
}

impl Default for HubSettings {
    fn default() -> Self {
        Self {
            endpoint: DEFAULT_ENDPOINT.parse().expect("the default is a URL"),
            token: None,
            lacks_token_because: None,
            offline_cache: None,
        }
    }
}

impl HubSettings {
    /// Whether `url` is the Hub's, or that of the storage of the public Hub.
    pub fn owns(&self, url: &Url) -> bool {
        let is_storage = |host: &str| [".hf.co", ".huggingface.co"].iter().any(|domain| host.ends_with(domain));
        let is_public = self.endpoint.as_str().trim_end_matches('/') == DEFAULT_ENDPOINT;
        url.origin() == self.endpoint.origin()
            || is_public && url.scheme() == "https" && url.domain().is_some_and(is_storage)
    }
}

/// The token of a `profile`, from the file of all tokens that `hf auth login` has stored.
pub fn token_of_profile(stored_tokens: &Path, profile: &str) -> Result<String, String> {
    let token = ini::section(stored_tokens, &format!("oauth-{profile}"))?.and_then(|mut it| it.remove("hf_token"));
    token.ok_or_else(|| format!("HF_PROFILE is {profile:?}, which is not in {}", stored_tokens.display()))
}

/// Where `cache` has `path`.
pub fn find_in_cache(cache: &Path, path: &HubPath) -> Result<PathBuf, SourceError> {
    let (section, name) = path.section_and_name();
    let repository = cache.join(format!("{section}--{}", name.replace('/', "--")));
    let snapshot = snapshot(&repository, &path.revision).ok_or_else(|| {
        SourceError::other(format!("HF_HUB_OFFLINE is set, and the cache in {} lacks it", cache.display()))
    })?;
    Ok(if path.path.is_empty() { snapshot } else { snapshot.join(&path.path) })
}

fn is_repository(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    matches!(name.split_once("--"), Some(("models" | "datasets" | "spaces" | "kernels", _)))
}

fn snapshot(repository: &Path, revision: &str) -> Option<PathBuf> {
    let named = std::fs::read_to_string(repository.join("refs").join(revision)).ok();
    let commit = named.as_deref().unwrap_or(revision).trim();
    let is_commit = !commit.is_empty() && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
    Some(repository.join("snapshots").join(commit)).filter(|snapshot| is_commit && snapshot.is_dir())
}

/// The snapshot that `folder` stands for, if it is a repository in a cache: main, or its only one.
pub fn current_snapshot(folder: &Path) -> Option<PathBuf> {
    if !is_repository(folder) {
        return None;
    }
    snapshot(folder, "main").or_else(|| {
        let mut all = folder.join("snapshots").read_dir().ok()?.flatten();
        all.next().filter(|_| all.next().is_none()).map(|only| only.path())
    })
}

/// If `path` is a repository in a cache, or lies in one of its snapshots: the blobs that its links point to,
/// and the cached listing of its files.
pub fn snapshot_dependencies(path: &Path) -> Vec<PathBuf> {
    let of_snapshot = |snapshot: &Path| {
        let repository = snapshot.parent().filter(|all| all.ends_with("snapshots"))?.parent()?;
        let listing = repository.join("trees").join(snapshot.file_name()?).with_added_extension("json");
        is_repository(repository).then(|| [vec![repository.join("blobs"), listing], shared_blobs(repository)].concat())
    };
    if is_repository(path) { shared_blobs(path) } else { path.ancestors().find_map(of_snapshot).unwrap_or_default() }
}

/// Repositories keep large files in one folder at the cache's root. These are the ones that `repository` links to.
fn shared_blobs(repository: &Path) -> Vec<PathBuf> {
    let Ok(shared) = repository.with_file_name("blobs").canonicalize() else { return Vec::new() };
    let own = repository.join("blobs").read_dir().into_iter().flatten().flatten();
    own.filter_map(|blob| blob.path().canonicalize().ok()).filter(|real| real.starts_with(&shared)).collect()
}
