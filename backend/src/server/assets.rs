//! The viewer's files, which `build.rs` put into the binary.

use std::io::Read;
use std::sync::LazyLock;

use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use flate2::read::GzDecoder;

use super::ApiError;

#[cfg_attr(not(feature = "viewer"), allow(dead_code))]
struct File {
    name: &'static str,
    brotli: &'static [u8],
    gzip: &'static [u8],
}

/// As a `const`, its bytes would be in the binary once for each module that uses it.
static FILES: &[File] = include!(concat!(env!("OUT_DIR"), "/viewer.rs"));

/// Each name with its plain content. Every browser takes a compressed one, so the binary holds only those.
pub static PLAIN_FILES: LazyLock<Vec<(&str, Vec<u8>)>> = LazyLock::new(|| {
    let inflate = |file: &File| {
        let mut content = Vec::new();
        GzDecoder::new(file.gzip).read_to_end(&mut content).expect("the build has compressed it");
        (file.name, content)
    };
    FILES.iter().map(inflate).collect()
});

pub async fn serve(uri: Uri, headers: HeaderMap) -> Result<Response, ApiError> {
    let wanted = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        name => name,
    };
    let Some(position) = FILES.iter().position(|file| file.name == wanted) else {
        let message =
            if FILES.is_empty() { "this binary was built without the viewer" } else { "there is no such page" };
        return Err(ApiError::new(StatusCode::NOT_FOUND, message));
    };
    let File { name, brotli, gzip } = FILES[position];
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css",
        Some("js") => "text/javascript",
        Some("svg") => "image/svg+xml",
        _ => "application/wasm",
    };
    let accepted = headers.get(header::ACCEPT_ENCODING).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let is_accepted = |(encoding, _): &(&str, _)| accepted.split([',', ' ']).any(|own| own == *encoding);
    let (encoding, content) = match [("br", brotli), ("gzip", gzip)].into_iter().find(is_accepted) {
        Some((encoding, content)) => (Some([(header::CONTENT_ENCODING, encoding)]), content),
        None => (None, PLAIN_FILES[position].1.as_slice()),
    };
    Ok((encoding, [(header::CONTENT_TYPE, kind)], content).into_response())
}
