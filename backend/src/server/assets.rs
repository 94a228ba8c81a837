//! The viewer's files, which `build.rs` put into the binary.

use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

use super::ApiError;

/// Each file's name and content, plain and gzipped.
pub const FILES: &[(&str, &[u8], &[u8])] = include!(concat!(env!("OUT_DIR"), "/viewer.rs"));

pub async fn serve(uri: Uri, headers: HeaderMap) -> Result<Response, ApiError> {
    let wanted = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        name => name,
    };
    let Some(&(name, plain, gzipped)) = FILES.iter().find(|(name, ..)| *name == wanted) else {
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
    let takes_gzip = headers
        .get(header::ACCEPT_ENCODING)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|value| value.contains("gzip"));
    let (encoding, content) =
        if takes_gzip { (Some([(header::CONTENT_ENCODING, "gzip")]), gzipped) } else { (None, plain) };
    Ok((encoding, [(header::CONTENT_TYPE, kind)], content).into_response())
}
