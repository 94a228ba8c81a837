//! Getting a preview: from the server if it can reach the source, and else by decoding here.

use std::rc::Rc;

use futures::future::join_all;
use shardlens_shared::checkpoint::{Input, Scope};
use shardlens_shared::model::Checkpoint;
use shardlens_shared::preview::{Address, PreviewRequest, PreviewTarget};
use shardlens_shared::quant::{Fetcher, Window};
use shardlens_shared::source::{Fault, SourceError};
use shardlens_shared::values::Preview;

use crate::env::Env;
use crate::hooks::PtrRc;
use crate::io::Browser;

/// The most that the page decodes by itself.
const OWN_ROWS: u64 = 512;
const OWN_COLUMNS: u64 = 2048;

/// Values that are decoded at once for a download.
const PIECE: u64 = 1 << 20;

/// A picture, and what was asked for to get it.
#[derive(Clone, PartialEq)]
pub struct Loaded {
    pub preview: PtrRc<Preview>,
    pub request: PreviewRequest,
}

/// Keeps the headers that it reads, since zooming asks for the same source again.
#[derive(Default)]
pub struct Loader(futures::lock::Mutex<Vec<(Input, Rc<Checkpoint>)>>);

impl Loader {
    pub async fn load_all(&self, env: &Env, requests: Vec<PreviewRequest>) -> Vec<Result<Loaded, SourceError>> {
        let load = async |request: PreviewRequest| {
            Ok(Loaded { preview: PtrRc::new(self.load(env, request.clone()).await?), request })
        };
        join_all(requests.into_iter().map(load)).await
    }

    /// Hands `add` the bytes of every value of `window`, row by row: as `f32`, or as they are stored if that is wider.
    /// They are decoded here even where there is a server, since the stored bytes are fewer than the values.
    pub async fn read_values(
        &self,
        browser: &Browser,
        request: &PreviewRequest,
        window: &Window,
        add: impl Fn(&[u8]),
    ) -> Result<(), SourceError> {
        let (target, fetcher) = (self.target(browser, request).await?, &mut Fetcher::new(browser));
        for piece in window.in_reading_order(PIECE) {
            add(&match target.wide_type() {
                Some(wide) => target.view.stored_bytes(fetcher, &piece, wide.bytes()).await?,
                None => target.values(fetcher, &piece).await?.into_iter().flat_map(f32::to_le_bytes).collect(),
            });
        }
        Ok(())
    }

    async fn load(&self, env: &Env, mut request: PreviewRequest) -> Result<Preview, SourceError> {
        if let Some(backend) = env.backend_for(request.places()) {
            match backend.post("preview", &request).await {
                // The page may reach a host that the server was not started with.
                Err(error) if error.fault == Fault::Outside => {}
                result => return result,
            }
        }
        self.decode(&env.browser, &request).await
    }

    async fn decode(&self, browser: &Browser, request: &PreviewRequest) -> Result<Preview, SourceError> {
        let mut target = self.target(browser, request).await?;
        target.window = target.window.cut(OWN_ROWS, OWN_COLUMNS).next().unwrap_or_default();
        let fetcher = &mut Fetcher::new(browser);
        let values = target.reduce(fetcher).await?;
        let scales = match target.scales() {
            Some(scales) => Some(scales.reduce(fetcher).await?),
            None => None,
        };
        target.finish(fetcher, values, scales, "cpu, in this browser").await
    }

    async fn target(&self, browser: &Browser, request: &PreviewRequest) -> Result<PreviewTarget, SourceError> {
        let checkpoint = self.open(browser, &request.of).await?;
        let base = match &request.minus {
            Some(minus) => Some(self.open(browser, minus).await?),
            None => None,
        };
        PreviewTarget::new(request, &checkpoint, base.as_deref())
    }

    async fn open(&self, browser: &Browser, address: &Address) -> Result<Rc<Checkpoint>, SourceError> {
        let mut known = self.0.lock().await;
        if let Some((_, checkpoint)) = known.iter().find(|(source, _)| *source == address.source) {
            return Ok(checkpoint.clone());
        }
        let checkpoint = Rc::new(
            Checkpoint::open(browser, &address.source, &address.placement, Scope::Training, |_, _, _| ()).await?,
        );
        known.push((address.source.clone(), checkpoint.clone()));
        Ok(checkpoint)
    }
}
