//! The route of previews. Zooming asks for many of one source, so its headers are kept a while.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::rejection::JsonRejection;
use futures::future::OptionFuture;
use shardlens_shared::check::Opened;
use shardlens_shared::checkpoint::{Input, Placement};
use shardlens_shared::source::SourceError;
use shardlens_shared::values::{Address, Preview, PreviewRequest, Subjects};
use tokio::sync::Semaphore;

use super::{ApiError, Shared, aside};
use crate::source::NativeSource;
use crate::values;
use crate::work::Options;

const KEPT: usize = 3;
const KEPT_FOR: Duration = Duration::from_secs(120);

/// Each preview takes every core, so more at once would only take more memory.
const AT_ONCE: usize = 2;

struct Kept {
    key: (Input, Placement),
    since: Instant,
    opened: Arc<Opened>,
}

pub struct Previews {
    options: Options,
    turns: Arc<Semaphore>,
    kept: Mutex<Vec<Kept>>,
}

impl Previews {
    pub fn new(options: Options) -> Self {
        Self { options, turns: Semaphore::new(AT_ONCE).into(), kept: Mutex::default() }
    }

    async fn open(&self, machine: &NativeSource, address: &Address) -> Result<Arc<Opened>, SourceError> {
        let Address { source, placement, .. } = address;
        let key = (source.clone(), placement.clone());
        let kept = || self.kept.lock().expect("no holder panics");
        let earlier = kept()
            .iter()
            .find(|kept| kept.key == key && kept.since.elapsed() < KEPT_FOR)
            .map(|kept| kept.opened.clone());
        if let Some(opened) = earlier
            && machine.changed_files(&opened.survey).await.is_empty()
        {
            return Ok(opened);
        }
        let opened = Arc::new(values::open(machine, source, placement).await?);
        let mut kept = kept();
        kept.insert(0, Kept { key, since: Instant::now(), opened: opened.clone() });
        kept.truncate(KEPT);
        Ok(opened)
    }
}

pub async fn preview(
    server: Shared,
    request: Result<Json<PreviewRequest>, JsonRejection>,
) -> Result<Json<Preview>, ApiError> {
    let Json(request) = request?;
    let turn = server.previews.turns.clone().acquire_owned().await;
    aside(async move || {
        let (_turn, machine, previews) = (turn, &*server.machine, &server.previews);
        let opened = previews.open(machine, &request.of).await?;
        let base =
            OptionFuture::from(request.minus.as_ref().map(|minus| previews.open(machine, minus))).await.transpose()?;
        let subjects = Subjects::new(&request, &opened, base.as_deref())?;
        Ok(Json(values::preview(machine, &subjects, previews.options.device, previews.options.threads()).await?))
    })
    .await
}
