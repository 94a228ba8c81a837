//! A look at a folder's first shards while it opens.
//!
//! Opening reads the index, which for 100,000 tensors takes longer than a header does. What is found
//! here only fills the list meanwhile: no check rests on it.

use std::cell::Cell;
use std::time::Duration;

use async_trait::async_trait;
use futures::channel::oneshot;
use futures::future::join_all;
use shardlens_shared::checkpoint::{Entry, FileLookup, Found, IfAbsent};
use shardlens_shared::container;
use shardlens_shared::manifest::Claim;
use shardlens_shared::source::{Located, Location, Reading, Source, SourceError, Span};

use crate::io::Browser;

/// A folder of fewer shards has an index that is quickly read.
const MANY_SHARDS: usize = 16;

/// The first shard often holds only the embedding.
const LOOKED_AT: usize = 2;

/// The browser, which also passes on the first listing that it is asked for.
pub struct Overheard<'a> {
    browser: &'a Browser,
    listing: Cell<Option<oneshot::Sender<Located>>>,
}

impl<'a> Overheard<'a> {
    /// The second part gives the first shards, or nothing if the source is no folder of many.
    pub fn new(browser: &'a Browser) -> (Self, impl Future<Output = Vec<FileLookup>>) {
        let (sender, listing) = oneshot::channel();
        let first_shards = async move {
            let Ok(Located::Folder { at, files }) = listing.await else { return Vec::new() };
            let is_shard = |name: &&str| name.ends_with(".safetensors") && !name.contains('/');
            let shards: Vec<&str> = files.iter().map(|file| file.name.as_str()).filter(is_shard).collect();
            let first = shards.iter().take(if shards.len() < MANY_SHARDS { 0 } else { LOOKED_AT });
            join_all(first.map(|name| look(browser, at.join(name), name))).await.into_iter().flatten().collect()
        };
        (Self { browser, listing: Cell::new(Some(sender)) }, first_shards)
    }
}

async fn look(browser: &Browser, at: Location, name: &str) -> Option<FileLookup> {
    let inspection = container::inspect(browser as &dyn Source, &at, name, None).await.ok()?;
    let entry = Entry {
        name: name.to_owned(),
        claim: Claim::named(name),
        places: Vec::new(),
        if_absent: IfAbsent::NotChecked(String::new()),
        model: None,
        header_hint: None,
        instead: None,
    };
    Some(FileLookup { entry, sighting: Ok(Found { at, inspection }) })
}

#[async_trait(?Send)]
impl Source for Overheard<'_> {
    async fn locate(&self, at: &Location) -> Result<Located, SourceError> {
        let located = self.browser.locate(at).await?;
        if let Some(listing) = self.listing.take() {
            _ = listing.send(located.clone());
        }
        Ok(located)
    }

    async fn open(&self, at: &Location, span: Span) -> Result<Reading, SourceError> {
        self.browser.open(at, span).await
    }

    async fn pause(&self, duration: Duration) {
        self.browser.pause(duration).await;
    }

    async fn yield_now(&self) {
        self.browser.yield_now().await;
    }
}
