//! Gets the keys of a listing past `object_store` just as they are.
//!
//! It takes the slash off a folder's marker, and refuses a whole listing for one key with `//`. So each
//! key is put in hex on its way in, which leaves signing, paging and retries to the library.

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::path::Path;

#[derive(Debug)]
pub struct Connector;

#[derive(Debug)]
struct Service(HttpClient);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Service(ReqwestConnector::default().connect(options)?)))
    }
}

#[async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_listing = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "list-type=2"));
        let response = self.0.execute(request).await?;
        if !is_listing || !response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let listing = with_keys_in_hex(&String::from_utf8_lossy(&body.bytes().await?));
        Ok(HttpResponse::from_parts(head, listing.into()))
    }
}

/// A key's own angle brackets are escaped, so the tags are certain.
fn with_keys_in_hex(listing: &str) -> String {
    let in_hex = |after_tag: &str| match after_tag.split_once("</Key>") {
        Some((key, rest)) => format!("{}</Key>{rest}", hex::encode(&*html_escape::decode_html_entities(key))),
        None => after_tag.to_owned(),
    };
    listing.split("<Key>").map(in_hex).collect::<Vec<_>>().join("<Key>")
}

/// The key of an object that was listed as `path`.
pub fn key_of(path: &Path) -> Option<String> {
    String::from_utf8(hex::decode(path.as_ref()).ok()?).ok()
}
