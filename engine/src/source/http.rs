//! The HTTP client. It follows redirects itself, to check each host and to send the token to the Hub alone.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use reqwest::{Method, header};
use shardlens_shared::source::{Fault, HEADERS_READ, Request, Response, SourceError, Transport};
use shardlens_shared::{VERSION, human};
use url::Url;

use super::{Access, HubSettings, root_cause};

const REDIRECTS: u32 = 10;

pub struct Client {
    access: Arc<Access>,
    hub: HubSettings,
    timeout: Duration,
    /// Built on first use: loading the system's certificates costs more than a local check does.
    inner: OnceLock<Result<reqwest::Client, SourceError>>,
}

impl Client {
    pub fn new(access: Arc<Access>, hub: HubSettings, timeout: Duration) -> Self {
        Self { access, hub, timeout, inner: OnceLock::new() }
    }

    fn inner(&self) -> Result<&reqwest::Client, SourceError> {
        let build = || {
            let builder = reqwest::Client::builder().user_agent(format!("shardlens/{VERSION}"));
            let builder = builder.connect_timeout(self.timeout).read_timeout(self.timeout);
            let built = builder.redirect(reqwest::redirect::Policy::none()).build();
            built.map_err(|error| SourceError::other(format!("HTTP cannot be set up: {}", root_cause(&error))))
        };
        self.inner.get_or_init(build).as_ref().map_err(Clone::clone)
    }

    async fn ask(&self, url: &Url, request: &Request<'_>, with_token: bool) -> Result<reqwest::Response, SourceError> {
        if !self.hub.owns(url) {
            self.access.check_url(url)?;
        } else if self.hub.offline_cache.is_some() {
            return Err(SourceError::other("HF_HUB_OFFLINE is set, so the Hub is not asked"));
        }
        let method = if request.head { Method::HEAD } else { Method::GET };
        let mut builder = self.inner()?.request(method, url.clone()).header(header::ACCEPT_ENCODING, "identity");
        if let Some(range) = &request.range {
            builder = builder.header(header::RANGE, range);
        }
        if let Some(token) = self.hub.token.as_ref().filter(|_| with_token) {
            builder = builder.bearer_auth(token);
        }
        builder.send().await.map_err(|error| failure(error, self.timeout))
    }
}

#[async_trait(?Send)]
impl Transport for Client {
    async fn send(&self, request: &Request<'_>) -> Result<Response, SourceError> {
        let mut url = request.url.clone();
        let mut at_hub = true;
        for redirects in 0..=REDIRECTS {
            // Once a redirect has left the Hub, the token stays behind for good.
            at_hub &= url.origin() == self.hub.endpoint.origin();
            let answer = self.ask(&url, request, at_hub).await?;
            let text = |name: &str| Some(answer.headers().get(name)?.to_str().ok()?.to_owned());
            if let Some(next) = text("location").filter(|_| answer.status().is_redirection()) {
                url = url.join(&next).map_err(|error| SourceError::other(format!("a redirect is no URL: {error}")))?;
                continue;
            }
            let timeout = self.timeout;
            return Ok(Response {
                status: answer.status().as_u16(),
                headers: HEADERS_READ.into_iter().filter_map(|name| Some((name, text(name)?))).collect(),
                redirects,
                body: answer.bytes_stream().map_err(move |error| failure(error, timeout)).boxed_local(),
            });
        }
        Err(SourceError::other(format!("it redirects more than {REDIRECTS} times")))
    }

    async fn pause(&self, duration: Duration) {
        if duration > Duration::from_secs(5) {
            tracing::warn!("the server asks for a pause of {}", human::duration(duration.as_secs_f64()));
        }
        tokio::time::sleep(duration).await;
    }
}

/// Leaves the URL out, as it may be signed.
fn failure(error: reqwest::Error, timeout: Duration) -> SourceError {
    let error = error.without_url();
    let cause = root_cause(&error);
    if error.is_timeout() {
        let timeout = human::duration(timeout.as_secs_f64());
        SourceError::new(Fault::Interrupted, format!("the connection stalled: nothing came for {timeout}"))
    } else if error.is_connect() || error.is_builder() {
        SourceError::other(format!("cannot connect: {cause}"))
    } else {
        SourceError::new(Fault::Interrupted, format!("the connection broke: {cause}"))
    }
}
