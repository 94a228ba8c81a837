//! The HTTP server: the viewer's files for anyone, and an API for whoever has the token.

mod assets;
mod error;
mod files;
mod guard;
mod jobs;
mod queue;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use shardlens_shared::api::Session;
use shardlens_shared::limits;

pub use guard::Guard;
pub use queue::Queue;

use self::error::ApiError;
use crate::source::Machine;

pub struct Server {
    pub machine: Arc<Machine>,
    pub session: Session,
    pub guard: Guard,
    pub queue: Arc<Queue>,
}

type Shared = State<Arc<Server>>;

impl Server {
    pub fn router(self) -> Router {
        let server = Arc::new(self);
        let api = Router::new()
            .route("/session", get(session))
            .route("/locate", get(files::locate))
            .route("/read", get(files::read))
            .route("/jobs", get(jobs::history).post(jobs::submit))
            .route("/jobs/{id}", get(jobs::show))
            .route("/jobs/{id}/cancel", post(jobs::cancel))
            .route("/jobs/{id}/resume", post(jobs::resume))
            .layer(DefaultBodyLimit::max(limits::REQUEST_BYTES))
            .layer(middleware::from_fn_with_state(server.clone(), guard::token));
        Router::new()
            .nest("/api", api)
            .fallback(get(assets::serve))
            .layer(middleware::from_fn_with_state(server.clone(), guard::site))
            .with_state(server)
    }
}

async fn session(server: Shared) -> Json<Session> {
    Json(server.session.clone())
}

/// Runs work that blocks, or whose future must stay on one thread, as those of `shared` do.
async fn aside<T: Send + 'static>(
    work: impl AsyncFnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let runtime = tokio::runtime::Handle::current();
    tokio::task::spawn_blocking(move || runtime.block_on(work())).await.map_err(anyhow::Error::from)?
}
