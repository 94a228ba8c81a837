//! The viewer's files, which `build.rs` put into the binary.

use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

use super::ApiError;

/// Each file's name and content.
const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/viewer.rs"));

pub async fn serve(uri: Uri) -> Result<Response, ApiError> {
    let wanted = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        name => name,
    };
    let Some((name, content)) = FILES.iter().find(|(name, _)| *name == wanted) else {
        let message =
            if FILES.is_empty() { "this binary was built without the viewer" } else { "there is no such page" };
        return Err(ApiError::new(StatusCode::NOT_FOUND, message));
    };
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css",
        Some("js") => "text/javascript",
        Some("svg") => "image/svg+xml",
        _ => "application/wasm",
    };
    Ok(([(header::CONTENT_TYPE, kind)], *content).into_response())
}
