//! S3-compatible storage.

mod connector;
mod keys;
mod refusal;
mod settings;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{ClientConfigKey, GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use shardlens_shared::limits;
use shardlens_shared::source::{Fault, Listed, Located, Location, Reading, SourceError, Span};

pub use self::settings::S3Settings;

use self::connector::Connector;
use self::refusal::{Refusal, failure, may_be_of_range};
use super::NetworkSettings;
use super::hosts::{Attempt, Hosts};

pub struct Buckets {
    network: NetworkSettings,
    /// Made on first use, so that a fault in the settings stops no work that does not need them.
    builder: OnceLock<Result<AmazonS3Builder, String>>,
    clients: Mutex<HashMap<String, Arc<AmazonS3>>>,
    hosts: Hosts,
}

impl Buckets {
    pub fn new(network: NetworkSettings) -> Self {
        Self { hosts: Hosts::new(network.patience), network, builder: OnceLock::new(), clients: Mutex::default() }
    }

    fn clients(&self) -> MutexGuard<'_, HashMap<String, Arc<AmazonS3>>> {
        self.clients.lock().expect("no holder panics")
    }

    fn client(&self, bucket: &str) -> Result<Arc<AmazonS3>, SourceError> {
        let mut clients = self.clients();
        if !clients.contains_key(bucket) {
            clients.insert(bucket.to_owned(), Arc::new(self.builder(bucket)?.build().map_err(failure)?));
        }
        Ok(clients[bucket].clone())
    }

    fn builder(&self, bucket: &str) -> Result<AmazonS3Builder, SourceError> {
        let builder = self.builder.get_or_init(|| self.network.s3.builder()).clone().map_err(SourceError::other)?;
        let silence = format!("{}ms", self.network.timeout.as_millis());
        Ok(builder
            .with_bucket_name(bucket)
            .with_http_connector(Connector { bucket: bucket.to_owned() })
            .with_allow_http(true)
            .with_retry(RetryConfig { max_retries: 3, ..RetryConfig::default() })
            // A shard takes as long as it takes; only silence is a fault.
            .with_config(Key::Client(ClientConfigKey::Timeout), "30days")
            .with_config(Key::Client(ClientConfigKey::ReadTimeout), silence))
    }

    /// Makes `request` in the bucket's own region, and again while its failure may pass.
    async fn ask<T>(
        &self,
        bucket: &str,
        request: impl AsyncFn(&AmazonS3) -> object_store::Result<T>,
    ) -> Result<(T, Attempt), SourceError> {
        let once = async |attempt: &Attempt| {
            let mut outcome = request(&*self.client(bucket)?).await;
            if let Some(region) = outcome.as_ref().err().and_then(Refusal::behind).and_then(Refusal::right_region) {
                let client = Arc::new(self.builder(bucket)?.with_region(region).build().map_err(failure)?);
                self.clients().insert(bucket.to_owned(), client.clone());
                outcome = request(&client).await;
            }
            if outcome.as_ref().err().is_none_or(|error| Refusal::behind(error).is_some()) {
                attempt.answered();
            }
            outcome.map_err(failure)
        };
        self.hosts.persist(&format!("s3://{bucket}"), once).await
    }

    /// The same for a request whose answer is whole when it returns.
    async fn look_up<T>(
        &self,
        bucket: &str,
        request: impl AsyncFn(&AmazonS3) -> object_store::Result<T>,
    ) -> Result<T, SourceError> {
        let (answer, attempt) = self.ask(bucket, request).await?;
        attempt.succeeded();
        Ok(answer)
    }

    pub async fn locate(&self, bucket: &str, key: &str) -> Result<Located, SourceError> {
        let (at, path) = (Location::S3 { bucket: bucket.to_owned(), key: key.to_owned() }, path_of(key)?);
        let head = async || self.look_up(bucket, async |client| client.head(&path).await).await;
        if !key.is_empty() && head().await.is_ok_and(|object| object.size > 0) {
            return Ok(Located::file(&at));
        }
        let objects = self.list(bucket, &path).await?;
        let prefix = if key.is_empty() { String::new() } else { format!("{key}/") };
        let files = objects.iter().filter_map(|object| listed(keys::key_of(&object.location)?.strip_prefix(&prefix)?));
        match files.collect::<Vec<_>>() {
            none if none.is_empty() && key.is_empty() => Err(SourceError::other("the bucket is empty")),
            none if none.is_empty() => head().await.map(|_| Located::file(&at)),
            files => Ok(Located::Folder { at, files }),
        }
    }

    /// Page by page, so that a failure costs only its own page.
    async fn list(&self, bucket: &str, folder: &Path) -> Result<Vec<ObjectMeta>, SourceError> {
        let (prefix, mut objects) = (format!("{folder}/"), Vec::new());
        let prefix = Some(prefix.as_str()).filter(|_| !folder.as_ref().is_empty());
        let mut options = PaginatedListOptions::default();
        loop {
            let page =
                self.look_up(bucket, async |client| client.list_paginated(prefix, options.clone()).await).await?;
            objects.extend(page.result.objects);
            if objects.len() > limits::FILES {
                return Err(SourceError::too_many_files());
            }
            match page.page_token.filter(|token| !token.is_empty()) {
                Some(token) => options.page_token = Some(token),
                None => return Ok(objects),
            }
        }
    }

    pub async fn open(&self, bucket: &str, key: &str, span: Span) -> Result<Reading, SourceError> {
        let path = path_of(key)?;
        let (reading, attempt) = self.ask(bucket, async |client| get(client, &path, span).await).await?;
        Ok(Reading { body: attempt.follow(reading.body), ..reading })
    }
}

async fn get(client: &AmazonS3, path: &Path, span: Span) -> object_store::Result<Reading> {
    let range = span.end.map_or(GetRange::Offset(span.start), |end| GetRange::Bounded(span.start..end));
    let (object, body) = match client.get_opts(path, GetOptions::new().with_range(Some(range))).await {
        Ok(answer) => {
            let broke = |error| SourceError { fault: Fault::Interrupted, ..failure(error) };
            (answer.meta.clone(), answer.into_stream().map_err(broke).boxed_local())
        }
        // A range that starts at the end is refused, and an empty object has no other.
        Err(error) if may_be_of_range(&error) => match client.head(path).await? {
            object if object.size <= span.start => (object, stream::empty().boxed_local()),
            _ => return Err(error),
        },
        Err(error) => return Err(error),
    };
    Ok(Reading { start: span.start, size: Some(object.size), version: object.e_tag, requests: 1, body })
}

/// The file for the key that ends in `name`. Consoles mark a folder by an empty object whose key ends in a slash.
fn listed(name: &str) -> Option<Listed> {
    if name.is_empty() || name.ends_with('/') {
        return None;
    }
    // With its slash before it, a name that starts with another one is seen to have an empty part.
    let is_usable = Path::parse(format!("folder/{name}")).is_ok();
    let unreadable = (!is_usable).then(|| "its key has a part that is empty, or is no file name; rename it".to_owned());
    Some(Listed { unreadable, ..Listed::named(name) })
}

fn path_of(key: &str) -> Result<Path, SourceError> {
    Path::parse(key).map_err(|error| SourceError::other(format!("it is not a usable S3 key: {error}")))
}
