//! The route of previews. Zooming asks for many of one source, so its headers are kept a while.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::rejection::JsonRejection;
use shardlens_engine::Engine;
use shardlens_shared::checkpoint::{Input, PathMapping};
use shardlens_shared::model::Checkpoint;
use shardlens_shared::preview::{Address, PreviewRequest, PreviewTarget};
use shardlens_shared::values::Preview;
use tokio::sync::Semaphore;

use super::{ApiError, ServerState, on_own_thread};

const CACHED: usize = 3;
const CACHED_FOR: Duration = Duration::from_secs(120);

/// Each preview takes every core, so more at once would only take more memory.
const AT_ONCE: usize = 2;

struct Cached {
    key: (Input, PathMapping),
    since: Instant,
    checkpoint: Arc<Checkpoint>,
}

pub struct Previews {
    turns: Arc<Semaphore>,
    /// The checkpoints that were opened last, newest first.
    cache: Mutex<Vec<Cached>>,
}

impl Previews {
    pub fn new() -> Self {
        Self { turns: Semaphore::new(AT_ONCE).into(), cache: Mutex::default() }
    }

    fn cache(&self) -> MutexGuard<'_, Vec<Cached>> {
        self.cache.lock().expect("no holder panics")
    }

    fn open(&self, engine: &Engine, address: &Address) -> shardlens_engine::Result<Arc<Checkpoint>> {
        let key = (address.source.clone(), address.placement.clone());
        let is_usable = |cached: &&Cached| cached.key == key && cached.since.elapsed() < CACHED_FOR;
        let earlier = self.cache().iter().find(is_usable).map(|cached| cached.checkpoint.clone());
        if let Some(checkpoint) = earlier
            && engine.is_current(&checkpoint)
        {
            return Ok(checkpoint);
        }
        let checkpoint = Arc::new(engine.open(&address.source, &address.placement)?);
        let mut cache = self.cache();
        cache.insert(0, Cached { key, since: Instant::now(), checkpoint: checkpoint.clone() });
        cache.truncate(CACHED);
        Ok(checkpoint)
    }
}

pub async fn preview(
    server: ServerState,
    request: Result<Json<PreviewRequest>, JsonRejection>,
) -> Result<Json<Preview>, ApiError> {
    let Json(request) = request?;
    let turn = server.previews.turns.clone().acquire_owned().await;
    on_own_thread(async move || {
        // The turn ends with the work, even if the client has gone by then.
        let _turn = turn;
        let open = |address| server.previews.open(&server.engine, address);
        let checkpoint = open(&request.of)?;
        let base = request.minus.as_ref().map(open).transpose()?;
        let target = PreviewTarget::new(&request, &checkpoint, base.as_deref())?;
        Ok(Json(server.engine.preview(&target)?))
    })
    .await
}
