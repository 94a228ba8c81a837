//! The viewer's files, which `build.rs` put into the binary.

use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

use super::ApiError;

/// A name, the content, and the content in each of [`ENCODINGS`].
type File = (&'static str, &'static [u8], [&'static [u8]; 2]);

const ENCODINGS: [&str; 2] = ["br", "gzip"];

pub const FILES: &[File] = include!(concat!(env!("OUT_DIR"), "/viewer.rs"));

pub async fn serve(uri: Uri, headers: HeaderMap) -> Result<Response, ApiError> {
    let wanted = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        name => name,
    };
    let Some(&(name, plain, encoded)) = FILES.iter().find(|(name, ..)| *name == wanted) else {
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
    let accepted = headers.get(header::ACCEPT_ENCODING).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let best =
        ENCODINGS.into_iter().zip(encoded).find(|(encoding, _)| accepted.split([',', ' ']).any(|own| own == *encoding));
    let (encoding, content) =
        best.map_or((None, plain), |(encoding, content)| (Some([(header::CONTENT_ENCODING, encoding)]), content));
    Ok((encoding, [(header::CONTENT_TYPE, kind)], content).into_response())
}
