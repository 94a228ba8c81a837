//! The HTTP client. It follows redirects itself, to check each host and to send the token to the Hub alone.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use reqwest::{Method, StatusCode, header};
use shardlens_shared::source::{
    FEWEST_RETRIES, Fault, HEADERS_READ, HubPath, Request, Response, SourceError, Transport, may_pass,
};
use shardlens_shared::{VERSION, human};
use url::{Origin, Url};

use super::hosts::{Attempt, Hosts};
use super::redirects::Redirects;
use super::{Access, HubSettings, NetworkSettings, root_cause};

const REDIRECTS: u32 = 10;

/// The last answer to a request, and how it was reached.
struct Answer {
    response: reqwest::Response,
    attempt: Attempt,
    redirects: u32,
}

/// Why a file has no address yet. No cause is remembered, so the next read asks again.
enum Unresolved {
    /// The Hub's answer, which says how long to wait.
    NotNow(Box<Answer>),
    /// The Hub has failed, and the read itself may fare better.
    Unknown,
    Failed(SourceError),
}

impl From<SourceError> for Unresolved {
    fn from(error: SourceError) -> Self {
        Self::Failed(error)
    }
}

pub struct Client {
    access: Arc<Access>,
    hub: HubSettings,
    timeout: Duration,
    hosts: Hosts,
    redirects: Redirects,
    /// The first address that each host has answered, by which its health can be told.
    answered: Mutex<HashMap<Origin, Url>>,
    token_warning: Once,
    /// Built on first use: loading the system's certificates costs more than a local check does.
    inner: OnceLock<Result<reqwest::Client, SourceError>>,
}

impl Client {
    pub fn new(access: Arc<Access>, network: &NetworkSettings) -> Self {
        Self {
            access,
            hub: network.hub.clone(),
            timeout: network.timeout,
            hosts: Hosts::new(network.patience),
            redirects: Redirects::default(),
            answered: Mutex::default(),
            token_warning: Once::new(),
            inner: OnceLock::new(),
        }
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

    async fn ask(&self, url: &Url, request: &Request<'_>, with_token: bool) -> Result<Answer, SourceError> {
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
        if let Some(cause) = self.hub.lacks_token_because.as_ref().filter(|_| with_token) {
            self.token_warning.call_once(|| tracing::warn!("{cause}, so the Hub is asked without a token"));
        }
        let (response, attempt) = self.send_patiently(url, builder).await?;
        match response.status().as_u16() {
            status if may_pass(status) => attempt.answered(),
            200 | 206 if !request.head => attempt.answered(),
            _ => attempt.succeeded(),
        }
        Ok(Answer { response, attempt, redirects: 0 })
    }

    fn answered(&self) -> MutexGuard<'_, HashMap<Origin, Url>> {
        self.answered.lock().expect("no holder panics")
    }

    /// Waits out a host that gives no answer, but not a sound host that drops this one address.
    async fn send_patiently(
        &self,
        url: &Url,
        builder: reqwest::RequestBuilder,
    ) -> Result<(reqwest::Response, Attempt), SourceError> {
        let drops = Cell::new(0);
        let send = async |attempt: &Attempt| {
            let copy = builder.try_clone().ok_or_else(|| SourceError::other("the address or token cannot be sent"))?;
            let error = match copy.send().await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            let was_dropped = !error.is_connect() && !error.is_timeout();
            let error = failure(error, self.timeout);
            if was_dropped && drops.replace(drops.get() + 1) >= FEWEST_RETRIES && self.host_answers_elsewhere(url).await
            {
                attempt.succeeded();
                return Err(SourceError::other(error.message));
            }
            Err(error)
        };
        let (response, attempt) = self.hosts.persist(&url.origin().ascii_serialization(), send).await?;
        self.answered().entry(url.origin()).or_insert_with(|| url.clone());
        Ok((response, attempt))
    }

    async fn host_answers_elsewhere(&self, url: &Url) -> bool {
        let other = self.answered().get(&url.origin()).filter(|other| *other != url).cloned();
        let (Some(other), Ok(client)) = (other, self.inner()) else { return false };
        client.head(other).send().await.is_ok_and(|response| !may_pass(response.status().as_u16()))
    }

    fn is_at_hub(&self, url: &Url) -> bool {
        url.origin() == self.hub.endpoint.origin()
    }

    /// Sends `request` to `url`, and on through any redirects.
    async fn follow(&self, mut url: Url, request: &Request<'_>) -> Result<Answer, SourceError> {
        let mut at_hub = true;
        for redirects in 0..=REDIRECTS {
            // Once a redirect has left the Hub, the token stays behind for good.
            at_hub &= self.is_at_hub(&url);
            let answer = self.ask(&url, request, at_hub).await?;
            match next_url(&answer.response)? {
                Some(next) => url = next,
                None => return Ok(Answer { redirects, ..answer }),
            }
        }
        Err(SourceError::other(format!("it redirects more than {REDIRECTS} times")))
    }

    /// The address that serves any range of the Hub's `file`. That takes requests without a range: one, and one more
    /// if the repository has been renamed. They are added to `requests`.
    async fn resolve(&self, file: &Url, requests: &mut u32) -> Result<Url, Unresolved> {
        let mut address = file.clone();
        for _ in 0..REDIRECTS {
            let answer = self.ask(&address, &Request { url: file, range: None, head: true }, true).await?;
            if may_pass(answer.response.status().as_u16()) {
                return Err(Unresolved::NotNow(Box::new(Answer { redirects: *requests, ..answer })));
            }
            *requests += 1;
            match next_url(&answer.response)? {
                Some(next) if self.is_at_hub(&next) => address = next,
                Some(next) => return Ok(next),
                None if answer.response.status() == StatusCode::INTERNAL_SERVER_ERROR => {
                    return Err(Unresolved::Unknown);
                }
                None => break,
            }
        }
        Ok(address)
    }

    /// Reads a range of a file on the Hub.
    async fn read_from_hub(&self, request: &Request<'_>) -> Result<Answer, SourceError> {
        let (file, mut earlier_requests) = (request.url, 0);
        if let Some(target) = self.redirects.target(file) {
            let address = match target.get_or_try_init(|| self.resolve(file, &mut earlier_requests)).await {
                Ok(address) => address.clone(),
                Err(Unresolved::NotNow(answer)) => return Ok(*answer),
                Err(Unresolved::Unknown) => file.clone(),
                Err(Unresolved::Failed(error)) => return Err(error),
            };
            let answer = self.follow(address, request).await?;
            if answer.response.status() != StatusCode::FORBIDDEN {
                return Ok(Answer { redirects: answer.redirects + earlier_requests, ..answer });
            }
            // The signature has expired.
            self.redirects.forget(file, &target);
            earlier_requests += 1 + answer.redirects;
        }
        let answer = self.follow(file.clone(), request).await?;
        if answer.redirects > 0 {
            self.redirects.note(file);
        }
        Ok(Answer { redirects: answer.redirects + earlier_requests, ..answer })
    }
}

fn header_text(response: &reqwest::Response, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

/// Where `response` redirects to, if it does.
fn next_url(response: &reqwest::Response) -> Result<Option<Url>, SourceError> {
    let location = header_text(response, "location").filter(|_| response.status().is_redirection());
    let next = location.map(|location| response.url().join(&location)).transpose();
    next.map_err(|error| SourceError::other(format!("a redirect is no URL: {error}")))
}

#[async_trait(?Send)]
impl Transport for Client {
    async fn send(&self, request: &Request<'_>) -> Result<Response, SourceError> {
        // A file in a bucket may be replaced at any time, and its old address would hide that.
        let is_pinned = HubPath::of_page(request.url, &self.hub.endpoint).is_some_and(|path| path.is_pinned());
        let Answer { response, attempt, redirects } = if is_pinned && self.is_at_hub(request.url) {
            self.read_from_hub(request).await?
        } else {
            self.follow(request.url.clone(), request).await?
        };
        let headers = HEADERS_READ.into_iter().filter_map(|name| Some((name, header_text(&response, name)?))).collect();
        let (status, timeout) = (response.status(), self.timeout);
        let body = response.bytes_stream().map_err(move |error| failure(error, timeout)).boxed_local();
        let mut response = Response { status: status.as_u16(), headers, redirects, body };
        if status.is_success() {
            response.body = attempt.follow(response.body);
        } else if may_pass(response.status) {
            attempt.failed(&response.error().message, response.wait());
        }
        Ok(response)
    }

    async fn pause(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    fn patience(&self) -> Duration {
        self.hosts.patience
    }
}

/// Leaves the URL out, as it may be signed.
fn failure(error: reqwest::Error, timeout: Duration) -> SourceError {
    let error = error.without_url();
    let cause = root_cause(&error);
    if error.is_timeout() {
        let timeout = human::duration(timeout.as_secs_f64());
        SourceError::new(Fault::Interrupted, format!("the connection stalled: nothing came for {timeout}"))
    } else if error.is_builder() {
        SourceError::other(format!("cannot connect: {cause}"))
    } else if error.is_connect() {
        SourceError::new(Fault::Interrupted, format!("cannot connect: {cause}"))
    } else {
        SourceError::new(Fault::Interrupted, format!("the connection broke: {cause}"))
    }
}
