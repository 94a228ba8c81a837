//! Stands between `object_store` and the network, to keep what the library would lose: the keys of a listing just as
//! they are, and the cause of a refusal.

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

use super::keys::with_keys_in_hex;
use super::refusal::Refusal;

#[derive(Debug)]
pub struct Connector {
    pub bucket: String,
}

#[derive(Debug)]
struct Service {
    client: HttpClient,
    bucket: String,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Service { client, bucket: self.bucket.clone() }))
    }
}

impl Service {
    /// The library's requests for credentials come this way too.
    fn is_for_bucket(&self, request: &HttpRequest) -> bool {
        let (host, path) = (request.uri().host().unwrap_or_default(), request.uri().path());
        host.starts_with(&format!("{}.", self.bucket)) || path.split('/').any(|part| part == self.bucket)
    }
}

#[async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_listing = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "list-type=2"));
        if !self.is_for_bucket(&request) {
            return self.client.execute(request).await;
        }
        let response = self.client.execute(request).await.map_err(final_error)?;
        match response.status().as_u16() {
            200..300 if is_listing => {
                let (head, body) = response.into_parts();
                let listing = with_keys_in_hex(&String::from_utf8_lossy(&body.bytes().await.map_err(final_error)?));
                Ok(HttpResponse::from_parts(head, listing.into()))
            }
            // The library's few retries suit a 500, which some stores give for ever for one key.
            200..300 | 500 => Ok(response),
            _ => Err(final_error(Refusal::read(response).await.map_err(final_error)?)),
        }
    }
}

/// The library does not retry an error of this kind. It would wait without a word, and anew for each request.
fn final_error(cause: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, cause)
}
