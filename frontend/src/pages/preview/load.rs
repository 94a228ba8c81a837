//! Getting a preview: from the server if it can reach the source, and else by decoding here.

use std::rc::Rc;

use futures::future::join_all;
use shardlens_shared::checkpoint::Input;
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
    pub alignment: Alignment,
}

/// How a picture's window follows that of the first picture on the page.
#[derive(Clone, Copy, PartialEq)]
pub enum Alignment {
    Same,
    /// Its rows are the first one's columns.
    Transposed,
    /// It is a stack of transposed matrices, in which no window matches until a slice is chosen.
    Whole,
}

/// Keeps the headers that it reads, since zooming asks for the same source again.
#[derive(Default)]
pub struct Loader(futures::lock::Mutex<Vec<(Input, Rc<Checkpoint>)>>);

impl Loader {
    /// The windows of `requests` are those of the first one's tensor. A tensor that is stored
    /// transposed gets the window that holds the same values.
    pub async fn load_all(&self, env: &Env, requests: Vec<PreviewRequest>) -> Vec<Result<Loaded, SourceError>> {
        let (turned, is_stack) = match &requests[..] {
            [base, other, difference] => self.transposed(env, [base, other, difference]).await,
            _ => Default::default(),
        };
        let load = async |(mut request, is_turned): (PreviewRequest, bool)| {
            let alignment = if !is_turned {
                Alignment::Same
            } else if !is_stack || request.slice.is_some() {
                std::mem::swap(&mut request.rows, &mut request.columns);
                Alignment::Transposed
            } else {
                (request.rows, request.columns) = (None, None);
                Alignment::Whole
            };
            let preview = PtrRc::new(self.load(env, request.clone()).await?);
            Ok(Loaded { preview, request, alignment })
        };
        join_all(requests.into_iter().zip(turned).map(load)).await
    }

    /// Which of base, other and difference are transposed against the base, and whether they are stacks.
    async fn transposed(&self, env: &Env, requests: [&PreviewRequest; 3]) -> ([bool; 3], bool) {
        let shapes = join_all(requests.map(|request| self.shape(env, request))).await;
        let turned = match shapes[0][..] {
            // Square matrices have one shape either way, so only the pairing of the two sides can tell.
            [_, rows, columns] if rows == columns => {
                let difference = self.target(&env.browser, requests[2]).await;
                let [turns_other, turns_base] = difference.map(|target| target.transposed).unwrap_or_default();
                [false, turns_other || turns_base, turns_base]
            }
            _ => [0, 1, 2].map(|n| shapes[n] != shapes[0] && is_transpose_of(&shapes[n], &shapes[0])),
        };
        (turned, shapes[0].len() > 2)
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
        let (target, fetcher) = (self.target(browser, request).await?, &mut Fetcher::new(browser));
        for piece in window.cut(PIECE / window.width(), window.width()).flat_map(|rows| rows.split(PIECE)) {
            add(&target.values(fetcher, &piece).await?);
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
        let checkpoint = Rc::new(Checkpoint::open(browser, &address.source, &address.placement, |_, _, _| ()).await?);
        known.push((address.source.clone(), checkpoint.clone()));
        Ok(checkpoint)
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
