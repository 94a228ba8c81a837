//! The browser as a [`Source`]: dropped files, its own fetches, and the backend for the rest.

pub mod backend;
pub mod dropped;
mod fetch;
pub mod page;
pub mod worker;

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use shardlens_shared::source::{
    DEFAULT_ENDPOINT, Fault, Located, Location, Reading, Remote, Source, SourceError, Span, read_range,
};
use url::Url;

use self::backend::Backend;

/// The page is given a turn after this many milliseconds of work.
const BREATH: f64 = 30.0;

pub struct Browser {
    web: Remote<fetch::Fetch>,
    backend: Option<Backend>,
    /// Hosts and repositories that refused the page, and that the backend could read.
    relayed: RefCell<HashSet<String>>,
    /// Infinite in a worker, which no user waits for.
    yielded_at: Cell<f64>,
}

impl Browser {
    pub fn new(backend: Option<Backend>, hub_endpoint: Option<&str>) -> Self {
        let endpoint = hub_endpoint.and_then(|endpoint| endpoint.parse().ok());
        let endpoint = endpoint.unwrap_or_else(|| Url::parse(DEFAULT_ENDPOINT).expect("the address is valid"));
        Self {
            web: Remote { transport: fetch::Fetch, endpoint },
            backend,
            relayed: RefCell::default(),
            yielded_at: Cell::new(0.0),
        }
    }

    pub fn off_the_page(self) -> Self {
        Self { yielded_at: Cell::new(f64::INFINITY), ..self }
    }

    /// Tries the page's own way first, where there is one.
    async fn either<T>(
        &self,
        at: &Location,
        own: impl Future<Output = Result<T, SourceError>>,
        relayed: impl AsyncFnOnce(&Backend) -> Result<T, SourceError>,
    ) -> Result<T, SourceError> {
        let site = match at {
            Location::Url(url) => url.origin().ascii_serialization(),
            Location::Hub(path) => path.repo.clone(),
            _ => {
                let message = "this page has no Shardlens server to read it through; \
                    drop the files here, or run `shardlens serve`";
                return relayed(self.backend.as_ref().ok_or_else(|| SourceError::new(Fault::Outside, message))?).await;
            }
        };
        let refusal = match &self.backend {
            Some(backend) if self.relayed.borrow().contains(&site) => return relayed(backend).await,
            _ => match own.await {
                Err(error) if matches!(error.fault, Fault::Blocked | Fault::Denied) => error,
                result => return result,
            },
        };
        match relayed(self.backend.as_ref().ok_or(refusal.clone())?).await {
            Err(error) if error.fault == Fault::Outside => {
                Err(SourceError { message: format!("{refusal}. Also, {error}"), ..error })
            }
            result => result.inspect(|_| _ = self.relayed.borrow_mut().insert(site)),
        }
    }
}

#[async_trait(?Send)]
impl Source for Browser {
    async fn locate(&self, at: &Location) -> Result<Located, SourceError> {
        match at {
            Location::Dropped(_) => dropped::locate(at),
            _ => self.either(at, self.web.locate(at), async |backend| backend.locate(at).await).await,
        }
    }

    async fn open(&self, at: &Location, span: Span) -> Result<Reading, SourceError> {
        match at {
            Location::Dropped(path) => dropped::open(path, span),
            _ => self.either(at, self.web.open(at, span), async |backend| backend.read(at, span).await).await,
        }
    }

    async fn read(&self, at: &Location, range: Range<u64>) -> Result<Bytes, SourceError> {
        match at {
            Location::Dropped(path) => dropped::read(path, range).await,
            _ => read_range(self, at, range).await,
        }
    }

    async fn pause(&self, duration: Duration) {
        gloo::timers::future::sleep(duration).await;
    }

    async fn yield_now(&self) {
        if js_sys::Date::now() - self.yielded_at.get() > BREATH {
            self.pause(Duration::ZERO).await;
            self.yielded_at.set(js_sys::Date::now());
        }
    }
}

/// The words of something that JavaScript threw.
fn describe(thrown: &wasm_bindgen::JsValue) -> String {
    let message = js_sys::Reflect::get(thrown, &"message".into()).ok().and_then(|message| message.as_string());
    message.or(thrown.as_string()).unwrap_or("the browser gives no reason".to_owned())
}
