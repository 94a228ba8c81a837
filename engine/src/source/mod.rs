//! The [`Source`] of a real machine: its disks, the web, the Hub and S3.

mod access;
mod http;
mod hub;
mod local;
mod s3;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use shardlens_shared::checkpoint::{Found, Survey};
use shardlens_shared::source::{Located, Location, Reading, Remote, Source, SourceError, Span};
use url::Url;

pub use access::{Access, Confinement};
pub use local::{FileIdentity, children, io_error, open_regular};
pub use worker::WorkerSource;

/// How long a connection may stay silent, unless `SHARDLENS_TIMEOUT` gives other seconds.
const SILENCE: Duration = Duration::from_secs(20);

pub struct NativeSource {
    access: Arc<Access>,
    hub: hub::Settings,
    web: Remote<http::Client>,
    buckets: s3::Buckets,
}

impl NativeSource {
    /// Takes the Hub's, S3's and the proxy's settings from the environment.
    pub fn new(access: Access) -> anyhow::Result<Arc<Self>> {
        let (access, hub) = (Arc::new(access), hub::Settings::from_env()?);
        let silence = crate::env::seconds("SHARDLENS_TIMEOUT")?.unwrap_or(SILENCE);
        let transport = http::Client::new(access.clone(), hub.clone(), silence);
        let web = Remote { transport, endpoint: hub.endpoint.clone() };
        Ok(Arc::new(Self { access, hub, web, buckets: s3::Buckets::new(silence) }))
    }

    pub fn access(&self) -> &Arc<Access> {
        &self.access
    }

    pub fn hub_endpoint(&self) -> &Url {
        &self.hub.endpoint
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
        match pinned(at) {
            None => Ok(self.open(at, Span { start: 0, end: Some(1) }).await?.version),
            commit => Ok(commit),
        }
    }

    /// The files that are not known to be still as `survey` saw them, each with the reason.
    pub async fn changed_files<'a>(&self, survey: &'a Survey) -> Vec<(&'a Location, SourceError)> {
        let found = survey.files.iter().filter_map(|file| file.sighting.as_ref().ok());
        let check = async |Found { at, inspection }: &'a Found| match self.version(at).await {
            Ok(now) => (now != inspection.version).then(|| (at, SourceError::changed())),
            Err(error) => Some((at, error)),
        };
        let checks = futures::stream::iter(found.filter(|found| pinned(&found.at).is_none())).map(check);
        checks.buffered(32).filter_map(std::future::ready).collect().await
    }
}

#[async_trait(?Send)]
impl Source for NativeSource {
    async fn locate(&self, at: &Location) -> Result<Located, SourceError> {
        match at {
            Location::Path(path) => local::locate(self.access.clone(), path.clone()).await,
            Location::Hub(path) if self.hub.offline => {
                let cached = self.hub.cached(path)?;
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

/// The commit of a file on the Hub, which fixes its content.
fn pinned(at: &Location) -> Option<String> {
    if let Location::Hub(path) = at
        && path.is_pinned()
    {
        Some(path.revision.clone())
    } else {
        None
    }
}

/// Makes a path mean the same from any working folder.
pub fn make_absolute(at: &mut Location) {
    if let Location::Path(path) = at
        && let Ok(absolute) = std::path::absolute(&path)
    {
        *path = absolute.components().as_path().to_string_lossy().into_owned();
    }
}

fn only_in_browser() -> SourceError {
    SourceError::other("dropped files exist only in the browser")
}

/// The innermost cause, which is the one that says what happened.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
