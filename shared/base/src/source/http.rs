//! Ranged HTTP, over whichever client the platform has.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use url::Url;

use super::patience::Pauses;
use super::{Body, Fault, HubPath, Located, Location, PATIENCE, Reading, Source, SourceError, Span, hub};

/// The response headers that a [`Transport`] passes on.
pub const HEADERS_READ: [&str; 10] = [
    "content-encoding",
    "content-length",
    "content-range",
    "etag",
    "last-modified",
    "link",
    "ratelimit",
    "retry-after",
    "x-error-code",
    "x-error-message",
];

/// The Hub's rate limit resets within five minutes; a longer wait is not worth sitting through.
const LONGEST_WAIT: Duration = Duration::from_secs(310);

/// Whether an answer with this `status` says only that the server cannot help just now. A 500 is not among them,
/// since many a server gives that for ever for one address.
pub fn may_pass(status: u16) -> bool {
    matches!(status, 408 | 429 | 502..=504)
}

/// A GET, or a HEAD.
pub struct Request<'a> {
    pub url: &'a Url,
    /// The value of the `Range` header.
    pub range: Option<String>,
    pub head: bool,
}

/// The final answer, after redirects.
pub struct Response {
    pub status: u16,
    pub headers: HashMap<&'static str, String>,
    pub redirects: u32,
    pub body: Body,
}

impl Response {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// `Content-Length`, unless it is that of a compressed form.
    fn length(&self) -> Option<u64> {
        let plain = self.header("content-encoding").is_none_or(|encoding| encoding == "identity");
        self.header("content-length").filter(|_| plain)?.parse().ok()
    }

    /// The start and the file size in `Content-Range: bytes 0-9/100`.
    fn range(&self) -> (Option<u64>, Option<u64>) {
        let parts = self.header("content-range").and_then(|value| value.strip_prefix("bytes ")?.split_once('/'));
        let Some((span, size)) = parts else { return (None, None) };
        (span.split('-').next().and_then(|start| start.parse().ok()), size.parse().ok())
    }

    /// How long the server asks us to wait.
    pub fn wait(&self) -> Option<Duration> {
        let field = |name| {
            let mut fields = self.header("ratelimit")?.split(';');
            fields.find_map(|field| field.trim().strip_prefix(name)?.parse::<u64>().ok())
        };
        let until_reset = field("t=").filter(|_| field("r=") == Some(0)).map(|seconds| seconds.saturating_add(1));
        until_reset.or_else(|| self.header("retry-after")?.trim().parse().ok()).map(Duration::from_secs)
    }

    /// What an answer that is no success means.
    pub fn error(&self) -> SourceError {
        let (fault, cause) = match self.status {
            404 | 410 => return SourceError::missing(),
            401 | 403 => (Fault::Denied, "access is denied; a signed URL may have expired"),
            429 => (Fault::Other, "the rate limit is used up; wait, or use a token with a higher one"),
            _ => (Fault::Other, "the request failed"),
        };
        SourceError::new(fault, format!("{cause} (HTTP {})", self.status))
    }
}

/// An HTTP client. It follows redirects, and sends the Hub's token to the Hub alone.
#[async_trait(?Send)]
pub trait Transport {
    async fn send(&self, request: &Request<'_>) -> Result<Response, SourceError>;
    async fn pause(&self, duration: Duration);

    /// How long a server in trouble is waited for.
    fn patience(&self) -> Duration {
        PATIENCE
    }
}

/// The source for URLs and for the Hub at `endpoint`.
pub struct Remote<T> {
    pub transport: T,
    pub endpoint: Url,
}

impl<T: Transport> Remote<T> {
    /// Sends `request`, again if the failure may pass. Returns the requests made, too.
    pub(super) async fn send(&self, request: &Request<'_>) -> Result<(Response, u32), SourceError> {
        let (mut requests, mut pauses) = (0, Pauses::within(self.transport.patience()));
        let mut was_refused = false;
        loop {
            let response = self.transport.send(request).await?;
            requests += 1 + response.redirects;
            let is_worth_a_retry = match response.status {
                // The signed address behind a redirect has expired; asking again gives a new one.
                403 => response.redirects > 0 && !std::mem::replace(&mut was_refused, true),
                500 => pauses.are_few(),
                status => may_pass(status) && response.wait().is_none_or(|wait| wait <= LONGEST_WAIT),
            };
            let Some(pause) = pauses.next(response.wait()).filter(|_| is_worth_a_retry) else {
                return Ok((response, requests));
            };
            drop(response);
            self.transport.pause(pause).await;
        }
    }

    /// The error for an answer that is not a success, in the Hub's terms if it is the Hub's.
    pub(super) fn refusal(response: &Response, from_hub: bool) -> SourceError {
        from_hub.then(|| hub::explain(response)).flatten().unwrap_or_else(|| response.error())
    }

    /// The size, for when the browser hides `Content-Range`. HEAD may give that of a compressed form, and
    /// the browser hides that too. So all of the file is asked for as a range, and cut off at once.
    async fn size_by_length(&self, url: &Url) -> Option<u64> {
        let (response, _) = self.send(&Request { url, range: Some("bytes=0-".to_owned()), head: false }).await.ok()?;
        response.length().filter(|_| matches!(response.status, 200 | 206))
    }
}

#[async_trait(?Send)]
impl<T: Transport> Source for Remote<T> {
    async fn locate(&self, at: &Location) -> Result<Located, SourceError> {
        match at {
            Location::Hub(path) => hub::locate(self, path).await,
            Location::Url(url) => match HubPath::of_page(url, &self.endpoint) {
                Some(path) => hub::locate(self, &path).await,
                None => Ok(Located::file(at)),
            },
            _ => Err(SourceError::other("not an HTTP or Hub address")),
        }
    }

    async fn open(&self, at: &Location, span: Span) -> Result<Reading, SourceError> {
        let url = &match at {
            Location::Hub(path) => path.resolve_url(&self.endpoint),
            Location::Url(url) => url.clone(),
            _ => return Err(SourceError::other("not an HTTP or Hub address")),
        };
        let last = span.end.map(|end| end.saturating_sub(1).to_string()).unwrap_or_default();
        // Even a whole file is asked for as a range, which keeps servers from compressing it.
        let request = Request { url, range: Some(format!("bytes={}-{last}", span.start)), head: false };
        let (mut response, mut requests) = self.send(&request).await?;
        let (start, size) = match (response.status, response.range()) {
            (200, _) => (0, response.length()),
            (206, (None, _)) if span == (Span { start: 0, end: None }) => (0, response.length()),
            (206, (None, _)) if span.start == 0 => {
                requests += 1;
                (0, self.size_by_length(url).await)
            }
            (206, (start, size)) => (start.unwrap_or(span.start), size),
            (416, (_, size)) => {
                response.body = futures::stream::empty().boxed_local();
                (span.start, size.or(Some(span.start)))
            }
            _ => return Err(Self::refusal(&response, matches!(at, Location::Hub(_)))),
        };
        let version = response.header("etag").or(response.header("last-modified"));
        let version = version.map(|version| version.trim_start_matches("W/").to_owned());
        Ok(Reading { start, size, version, requests, body: response.body })
    }

    async fn pause(&self, duration: Duration) {
        self.transport.pause(duration).await;
    }
}
