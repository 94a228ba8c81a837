//! S3-compatible storage.

mod keys;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::HttpError;
use object_store::path::Path;
use object_store::{ClientConfigKey, Error, GetOptions, GetRange, ObjectStore, ObjectStoreExt, RetryConfig};
use shardlens_shared::limits;
use shardlens_shared::source::{Fault, Listed, Located, Location, Reading, SourceError, Span};

use super::hosts::Hosts;
use super::{NetworkSettings, root_cause};

pub struct Buckets {
    network: NetworkSettings,
    clients: Mutex<HashMap<String, Arc<AmazonS3>>>,
    hosts: Hosts,
}

impl Buckets {
    pub fn new(network: NetworkSettings) -> Self {
        Self { network, clients: Mutex::default(), hosts: Hosts::default() }
    }

    fn client(&self, bucket: &str) -> Result<Arc<AmazonS3>, SourceError> {
        let mut clients = self.clients.lock().expect("no holder panics");
        if !clients.contains_key(bucket) {
            clients.insert(bucket.to_owned(), Arc::new(self.builder(bucket).build().map_err(failure)?));
        }
        Ok(clients[bucket].clone())
    }

    fn builder(&self, bucket: &str) -> AmazonS3Builder {
        let builder = self.network.s3.clone().with_bucket_name(bucket);
        let credentials = [
            Key::AccessKeyId,
            Key::WebIdentityTokenFile,
            Key::ContainerCredentialsRelativeUri,
            Key::ContainerCredentialsFullUri,
        ];
        // Off the cloud, asking for an instance's role ends only in a long wait, so it is opt-in.
        let is_anonymous = credentials.iter().all(|key| builder.get_config_value(key).is_none())
            && !self.network.may_use_instance_role;
        let silence = format!("{}ms", self.network.timeout.as_millis());
        let builder = builder
            .with_http_connector(keys::Connector)
            .with_allow_http(true)
            .with_retry(RetryConfig { max_retries: 3, ..RetryConfig::default() })
            // A shard takes as long as it takes; only silence is a fault.
            .with_config(Key::Client(ClientConfigKey::Timeout), "30days")
            .with_config(Key::Client(ClientConfigKey::ReadTimeout), silence);
        if is_anonymous { builder.with_skip_signature(true) } else { builder }
    }

    pub async fn locate(&self, bucket: &str, key: &str) -> Result<Located, SourceError> {
        let (client, path) = (self.client(bucket)?, path_of(key)?);
        let at = Location::S3 { bucket: bucket.to_owned(), key: key.to_owned() };
        if !key.is_empty() && client.head(&path).await.is_ok_and(|object| object.size > 0) {
            return Ok(Located::file(&at));
        }
        let objects: Vec<_> = client.list(Some(&path)).take(limits::FILES + 1).try_collect().await.map_err(failure)?;
        if objects.len() > limits::FILES {
            return Err(SourceError::too_many_files());
        }
        let prefix = if key.is_empty() { String::new() } else { format!("{key}/") };
        let files = objects.iter().filter_map(|object| listed(keys::key_of(&object.location)?.strip_prefix(&prefix)?));
        match files.collect::<Vec<_>>() {
            none if none.is_empty() && key.is_empty() => Err(SourceError::other("the bucket is empty")),
            none if none.is_empty() => client.head(&path).await.map(|_| Located::file(&at)).map_err(failure),
            files => Ok(Located::Folder { at, files }),
        }
    }

    pub async fn open(&self, bucket: &str, key: &str, span: Span) -> Result<Reading, SourceError> {
        let attempt = self.hosts.attempt(format!("s3://{bucket}"))?;
        let reading = self.get(bucket, key, span).await.inspect_err(|error| attempt.note(error))?;
        Ok(Reading { body: attempt.follow(reading.body), ..reading })
    }

    async fn get(&self, bucket: &str, key: &str, span: Span) -> Result<Reading, SourceError> {
        let (client, path) = (self.client(bucket)?, path_of(key)?);
        let range = span.end.map_or(GetRange::Offset(span.start), |end| GetRange::Bounded(span.start..end));
        let (object, body) = match client.get_opts(&path, GetOptions::new().with_range(Some(range))).await {
            Ok(answer) => {
                let broke = |error| SourceError { fault: Fault::Interrupted, ..failure(error) };
                (answer.meta.clone(), answer.into_stream().map_err(broke).boxed_local())
            }
            // A range that starts at the end is refused, and an empty object has no other.
            Err(error @ Error::Generic { .. }) if !is_of_connection(&error) => match client.head(&path).await {
                Ok(object) if object.size <= span.start => (object, stream::empty().boxed_local()),
                _ => return Err(failure(error)),
            },
            Err(error) => return Err(failure(error)),
        };
        Ok(Reading { start: span.start, size: Some(object.size), version: object.e_tag, requests: 1, body })
    }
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

fn is_of_connection(error: &Error) -> bool {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.any(|cause| cause.is::<HttpError>())
}

fn path_of(key: &str) -> Result<Path, SourceError> {
    Path::parse(key).map_err(|error| SourceError::other(format!("it is not a usable S3 key: {error}")))
}

fn failure(error: Error) -> SourceError {
    let cause = root_cause(&error);
    let is_denied = matches!(error, Error::PermissionDenied { .. } | Error::Unauthenticated { .. });
    if cause.contains("NoSuchBucket") {
        SourceError::other("there is no such bucket; check its name and AWS_ENDPOINT_URL")
    } else if matches!(error, Error::NotFound { .. }) {
        SourceError::missing()
    } else if is_denied || cause.contains("403 Forbidden") {
        SourceError::new(Fault::Denied, "S3 denies access; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    } else {
        let fault = if is_of_connection(&error) { Fault::Interrupted } else { Fault::Other };
        SourceError::new(fault, format!("the S3 request failed: {cause}"))
    }
}
