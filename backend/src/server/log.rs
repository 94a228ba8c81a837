//! The server's log, on stderr. It holds routes and never addresses, which may carry the token, a
//! signed URL or a saved report's id.

use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
pub struct Logging {
    /// `info` logs refusals and changes, and `debug` every request
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: tracing::level_filters::LevelFilter,
    /// Log one JSON object to a line
    #[arg(long)]
    log_json: bool,
}

impl Logging {
    /// For whoever started the server, at any level, unless a program reads the log.
    pub fn tell(&self, message: &str) {
        if self.log_json { tracing::info!("{message}") } else { crate::say(message) }
    }

    pub fn start(&self) {
        let lines =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
        let lines = if self.log_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
        // Libraries would log whole URLs.
        tracing_subscriber::registry()
            .with(lines)
            .with(Targets::new().with_targets(["shardlens", "shardlens_engine"].map(|name| (name, self.log_level))))
            .init();
    }
}

pub async fn request(request: Request, next: Next) -> Response {
    let (started, method) = (Instant::now(), request.method().clone());
    let route = request.extensions().get::<MatchedPath>().map_or("page", MatchedPath::as_str).to_owned();
    let response = next.run(request).await;
    let (status, milliseconds) = (response.status().as_u16(), started.elapsed().as_millis() as u64);
    macro_rules! log {
        ($level:expr) => {
            tracing::event!($level, %method, route, status, milliseconds, "request")
        };
    }
    match status {
        500.. => log!(Level::ERROR),
        401 | 413 | 429 => log!(Level::WARN),
        _ if method != Method::GET && route != "/api/preview" => log!(Level::INFO),
        _ => log!(Level::DEBUG),
    }
    response
}
