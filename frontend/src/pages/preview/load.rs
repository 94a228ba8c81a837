//! Getting a preview: from the server if it can reach the source, and else by decoding here.

use std::rc::Rc;

use futures::future::OptionFuture;
use shardlens_shared::check::Opened;
use shardlens_shared::checkpoint::Input;
use shardlens_shared::quant::Fetcher;
use shardlens_shared::source::{Fault, SourceError};
use shardlens_shared::values::{Address, Preview, PreviewRequest, Subjects};

use crate::env::Env;
use crate::io::Browser;

/// The most that the page decodes by itself.
const OWN_ROWS: u64 = 512;
const OWN_COLUMNS: u64 = 2048;

/// Keeps the headers that it reads, since zooming asks for the same source again.
#[derive(Default)]
pub struct Loader(futures::lock::Mutex<Vec<(Input, Rc<Opened>)>>);

impl Loader {
    pub async fn load(&self, env: &Env, mut request: PreviewRequest) -> Result<Preview, SourceError> {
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
        let opened = self.open(browser, &request.of).await?;
        let base =
            OptionFuture::from(request.minus.as_ref().map(|minus| self.open(browser, minus))).await.transpose()?;
        let mut subjects = Subjects::new(request, &opened, base.as_deref())?;
        subjects.window = subjects.window.cut(OWN_ROWS, OWN_COLUMNS).next().unwrap_or_default();
        let fetcher = &mut Fetcher::new(browser);
        let reduction = subjects.reduce(fetcher).await?;
        subjects.finish(fetcher, reduction, "cpu, in this browser").await
    }

    async fn open(
        &self,
        browser: &Browser,
        Address { source, placement, .. }: &Address,
    ) -> Result<Rc<Opened>, SourceError> {
        let mut known = self.0.lock().await;
        if let Some((_, opened)) = known.iter().find(|(other, _)| other == source) {
            return Ok(opened.clone());
        }
        let opened = Rc::new(Opened::read(browser, source, placement, |_, _, _| ()).await?);
        known.push((source.clone(), opened.clone()));
        Ok(opened)
    }
}
