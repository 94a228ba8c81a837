//! A source that counts what is asked of it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};

use super::{Cost, Located, Location, Reading, Source, SourceError, Span};

pub struct Metered<'a> {
    source: &'a dyn Source,
    requests: Cell<u64>,
    bytes: Rc<Cell<u64>>,
}

impl<'a> Metered<'a> {
    pub fn new(source: &'a dyn Source) -> Self {
        Self { source, requests: Cell::default(), bytes: Rc::default() }
    }

    /// Of reading files, whether or not they were there.
    pub fn cost(&self) -> Cost {
        Cost { requests: self.requests.get(), bytes: self.bytes.get(), of_bytes: 0 }
    }
}

#[async_trait(?Send)]
impl Source for Metered<'_> {
    async fn locate(&self, at: &Location) -> Result<Located, SourceError> {
        self.source.locate(at).await
    }

    async fn open(&self, at: &Location, span: Span) -> Result<Reading, SourceError> {
        let reading = self.source.open(at, span).await;
        let requests = reading.as_ref().map_or(1, |reading| reading.requests);
        self.requests.update(|count| count + u64::from(requests));
        let (reading, bytes) = (reading?, self.bytes.clone());
        let body = reading.body.inspect_ok(move |piece| bytes.update(|count| count + piece.len() as u64));
        Ok(Reading { body: body.boxed_local(), ..reading })
    }

    async fn pause(&self, duration: Duration) {
        self.source.pause(duration).await;
    }

    async fn yield_now(&self) {
        self.source.yield_now().await;
    }
}
