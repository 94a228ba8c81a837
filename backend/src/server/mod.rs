//! The HTTP server: the viewer's files for anyone, and an API for whoever has the token.

mod assets;
mod connections;
mod error;
mod files;
mod guard;
mod jobs;
mod large;
mod log;
mod previews;
mod reports;
mod routes;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Router, routing};
use shardlens_engine::{Engine, system};
use shardlens_shared::api::Session;

pub use assets::PLAIN_FILES as VIEWER_FILES;
pub use connections::serve;
pub use guard::Guard;
pub use jobs::JobSettings;
pub use large::LargeAnswers;
pub use log::Logging;
pub use previews::Previews;

use self::error::ApiError;

pub struct Server {
    pub engine: Engine,
    pub session: Session,
    pub guard: Guard,
    pub jobs: JobSettings,
    pub previews: Previews,
    pub large_answers: LargeAnswers,
    /// Empty, or the path under which a proxy shows the server, with a slash before it only.
    pub base_path: String,
}

type ServerState = State<Arc<Server>>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Id {
    id: String,
}

impl Server {
    pub fn router(self) -> Router {
        let server = Arc::new(self);
        let site = routes::api(&server).fallback(routing::get(assets::serve)).layer(middleware::from_fn(log::request));
        Router::new()
            .fallback_service(site.with_state(server.clone()))
            .layer(middleware::from_fn_with_state(server.clone(), strip_base_path))
            .layer(middleware::from_fn_with_state(server, guard::site))
    }
}

/// Some proxies pass the base path on and others take it off, so both are served. The page's own
/// addresses are all relative.
async fn strip_base_path(server: ServerState, mut request: Request, next: Next) -> Response {
    let target = request.uri().path_and_query().map_or("", |target| target.as_str());
    match target.strip_prefix(server.base_path.as_str()).filter(|_| !server.base_path.is_empty()) {
        Some(rest) if rest.starts_with('/') => *request.uri_mut() = rest.parse().unwrap_or_default(),
        Some(rest) if rest.is_empty() || rest.starts_with('?') => {
            return Redirect::temporary(&format!("{}/{rest}", server.base_path)).into_response();
        }
        _ => {}
    }
    next.run(request).await
}

/// Runs work that blocks, or whose future must stay on one thread, as those of `shared` do.
async fn on_own_thread<T: Send + 'static>(
    work: impl AsyncFnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let (runtime, (answer, answered)) = (tokio::runtime::Handle::current(), tokio::sync::oneshot::channel());
    // Not a thread of the runtime's pool: the work waits for reads that need those.
    system::detach(move || _ = answer.send(runtime.block_on(work())))?;
    answered.await.map_err(anyhow::Error::from)?
}
