//! Getting a preview: from the server if it can reach the source, and else by decoding here.

use std::rc::Rc;

use futures::future::{OptionFuture, join_all};
use shardlens_shared::check::Opened;
use shardlens_shared::checkpoint::Input;
use shardlens_shared::quant::{Fetcher, Window};
use shardlens_shared::source::{Fault, SourceError};
use shardlens_shared::values::{Address, Preview, PreviewRequest, Subjects};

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
    /// Its rows are the first picture's columns.
    pub is_transposed: bool,
}

/// Keeps the headers that it reads, since zooming asks for the same source again.
#[derive(Default)]
pub struct Loader(futures::lock::Mutex<Vec<(Input, Rc<Opened>)>>);

impl Loader {
    /// The windows of `requests` are those of the first one's tensor. A tensor that is stored
    /// transposed gets the window that holds the same values.
    pub async fn load_all(&self, env: &Env, requests: Vec<PreviewRequest>) -> Vec<Result<Loaded, SourceError>> {
        let shapes = match requests.len() {
            1 => vec![Vec::new()],
            _ => join_all(requests.iter().map(|request| self.shape(env, request))).await,
        };
        let load = async |(mut request, shape): (PreviewRequest, &Vec<u64>)| {
            let is_transposed = *shape != shapes[0] && is_transpose_of(shape, &shapes[0]);
            if is_transposed {
                std::mem::swap(&mut request.rows, &mut request.columns);
            }
            let preview = PtrRc::new(self.load(env, request.clone()).await?);
            Ok(Loaded { preview, request, is_transposed })
        };
        join_all(requests.into_iter().zip(&shapes).map(load)).await
    }

    /// Asks for one value only. The shape is empty if that fails, and loading the picture then says why.
    async fn shape(&self, env: &Env, request: &PreviewRequest) -> Vec<u64> {
        let corner = PreviewRequest { rows: Some(0..1), columns: Some(0..1), ..request.clone() };
        self.load(env, corner).await.map(|preview| preview.shape).unwrap_or_default()
    }

    /// Hands `add` every value of `window`, row by row. They are decoded here even where there is
    /// a server, since the stored bytes are fewer than the values.
    pub async fn read_values(
        &self,
        browser: &Browser,
        request: &PreviewRequest,
        window: &Window,
        add: impl Fn(&[f32]),
    ) -> Result<(), SourceError> {
        let opened = self.open(browser, &request.of).await?;
        let base =
            OptionFuture::from(request.minus.as_ref().map(|minus| self.open(browser, minus))).await.transpose()?;
        let subjects = Subjects::new(request, &opened, base.as_deref())?;
        let (fetcher, mut values, mut before) = (&mut Fetcher::new(browser), Vec::new(), Vec::new());
        for piece in window.cut(PIECE / window.width(), window.width()).flat_map(|rows| rows.split(PIECE)) {
            fetcher.tile(subjects.recipe, piece.clone()).await?.decode(piece.rows.clone(), &mut values);
            if let Some(base) = subjects.minus {
                fetcher.tile(base, piece.clone()).await?.decode(piece.rows, &mut before);
                values.iter_mut().zip(&before).for_each(|(value, before)| *value -= before);
            }
            add(&values);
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

/// Whether the two are the same but for the order of their last two axes.
fn is_transpose_of(shape: &[u64], other: &[u64]) -> bool {
    match (shape, other) {
        ([stack @ .., rows, columns], [other_stack @ .., other_rows, other_columns]) => {
            (stack, rows, columns) == (other_stack, other_columns, other_rows)
        }
        _ => false,
    }
}
