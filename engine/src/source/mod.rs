//! The [`Source`] of a real machine: its disks, the web, the Hub and S3.

mod access;
mod hosts;
mod http;
mod hub;
mod ini;
mod local;
mod redirects;
mod s3;
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;

use shardlens_shared::api::Child;
use shardlens_shared::checkpoint::{Found, Survey};
use shardlens_shared::source::{Located, Location, PATIENCE, Reading, Remote, Source, SourceError, Span};

pub use access::{Access, Confinement};
pub use hub::{HubSettings, token_of_profile};
pub use local::{FileIdentity, open_regular};
pub use s3::S3Settings;
pub use worker::WorkerSource;

/// Files whose versions are asked for at once. Latency, not bandwidth, bounds that.
pub const AT_ONCE: usize = 32;

#[derive(Clone)]
pub struct NetworkSettings {
    /// How long a connection may stay silent.
    pub timeout: Duration,
    /// How long a host in trouble is waited for.
    pub patience: Duration,
    pub hub: HubSettings,
    pub s3: S3Settings,
}

impl Default for NetworkSettings {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(20),
            patience: PATIENCE,
            hub: HubSettings::default(),
            s3: S3Settings::default(),
        }
    }
}

pub struct NativeSource {
    access: Arc<Access>,
    hub: HubSettings,
    web: Remote<http::Client>,
    buckets: s3::Buckets,
}

impl NativeSource {
    pub fn new(access: Access, network: &NetworkSettings) -> Self {
        let (access, hub) = (Arc::new(access), network.hub.clone());
        let transport = http::Client::new(access.clone(), network);
        let web = Remote { transport, endpoint: hub.endpoint.clone() };
        Self { access, hub, web, buckets: s3::Buckets::new(network.clone()) }
    }

    pub fn access(&self) -> &Arc<Access> {
        &self.access
    }

    /// What lies directly in a local folder, folders first.
    pub fn children(&self, folder: &Path) -> Result<Vec<Child>, SourceError> {
        local::children(&self.access, folder)
    }

    /// Whether `at` may be read, and so whether results about it may be shown.
    pub fn permits(&self, at: &Location) -> bool {
        match at {
            Location::Path(path) => self.access.check_path(path.as_ref()).is_ok(),
            Location::Url(url) => self.hub.owns(url) || self.access.check_url(url).is_ok(),
            Location::S3 { bucket, key } => self.access.check_object(bucket, key).is_ok(),
            Location::Hub(_) | Location::Dropped(_) => true,
        }
    }

    /// A mark that changes whenever the file does, if its place gives one.
    pub async fn version(&self, at: &Location) -> Result<Option<String>, SourceError> {
        match at.pinned_commit() {
            None => Ok(self.open(at, Span { start: 0, end: Some(1) }).await?.version),
            commit => Ok(commit),
        }
    }

    /// Whether the files that `survey` found are known to be still as it saw them.
    pub async fn is_unchanged(&self, survey: &Survey) -> bool {
        let found = survey.files.iter().filter_map(|file| file.sighting.as_ref().ok());
        let may_change = found.filter(|found| found.at.pinned_commit().is_none());
        let is_same = async |found: &Found| self.version(&found.at).await.as_ref() == Ok(&found.inspection.version);
        futures::stream::iter(may_change).map(is_same).buffer_unordered(AT_ONCE).all(std::future::ready).await
    }
}

#[async_trait(?Send)]
impl Source for NativeSource {
    async fn locate(&self, at: &Location) -> Result<Located, SourceError> {
        match at {
            Location::Path(path) => local::locate(self.access.clone(), path.clone()).await,
            Location::Hub(path) if let Some(cache) = &self.hub.offline_cache => {
                let cached = hub::find_in_cache(cache, path)?;
                local::locate(self.access.clone(), cached.to_string_lossy().into_owned()).await
            }
            Location::Hub(_) | Location::Url(_) => self.web.locate(at).await,
            Location::S3 { bucket, key } => {
                self.access.check_object(bucket, key)?;
                self.buckets.locate(bucket, key).await
            }
            Location::Dropped(_) => Err(only_in_browser()),
        }
    }

    async fn open(&self, at: &Location, span: Span) -> Result<Reading, SourceError> {
        match at {
            Location::Path(path) => local::open(self.access.clone(), path.into(), span).await,
            Location::Hub(_) | Location::Url(_) => self.web.open(at, span).await,
            Location::S3 { bucket, key } => {
                self.access.check_object(bucket, key)?;
                self.buckets.open(bucket, key, span).await
            }
            Location::Dropped(_) => Err(only_in_browser()),
        }
    }

    async fn pause(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}

fn only_in_browser() -> SourceError {
    SourceError::other("dropped files exist only in the browser")
}

/// The innermost cause, which is the one that says what happened.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
