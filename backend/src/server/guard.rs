//! Who may ask. Host and Origin keep other web sites out; the token keeps other users out.

use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use shardlens_shared::source::{Fault, SourceError};
use subtle::ConstantTimeEq;
use url::{Host, Url};

use super::{ApiError, ServerState};

/// The page runs only its own code, and may fetch shard headers from anywhere.
const POLICY: &str = "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; worker-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src *; base-uri 'none'; form-action 'none'; frame-ancestors 'self'";

pub struct Guard {
    pub token: String,
    /// The names, beside loopback, under which the server is reached.
    pub names: Vec<String>,
    /// Whether it listens beyond loopback, and so is reached under its addresses too.
    pub is_public: bool,
}

impl Guard {
    fn is_own(&self, url: &Url) -> bool {
        match url.host() {
            Some(Host::Domain(name)) => {
                name == "localhost" || self.names.iter().any(|own| own.eq_ignore_ascii_case(name))
            }
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
    }

    /// Any port will do, since an SSH tunnel may use another than ours.
    fn check_site(&self, headers: &HeaderMap) -> Result<(), String> {
        let host = text(headers, header::HOST).unwrap_or_default();
        // Another site can rebind its name to our address, but cannot have our address as its name.
        let reaches_us = |url: &Url| self.is_own(url) || self.is_public && url.domain().is_none();
        let Some(reached) = Url::parse(&format!("http://{host}")).ok().filter(reaches_us) else {
            return Err(format!("this server does not answer to {host:?}; start it with --public-host NAME"));
        };
        match text(headers, header::ORIGIN).map(Url::parse) {
            None => Ok(()),
            Some(Ok(origin)) if self.is_own(&origin) || origin.host() == reached.host() => Ok(()),
            Some(_) => Err("this server does not answer pages from other sites".to_owned()),
        }
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub async fn site(server: ServerState, request: Request, next: Next) -> Response {
    let mut response = match server.guard.check_site(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => ApiError::new(StatusCode::FORBIDDEN, refusal).into_response(),
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub async fn token(server: ServerState, request: Request, next: Next) -> Result<Response, ApiError> {
    let headers = request.headers();
    let bearer = text(headers, header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
    // Some proxies keep `Authorization` for their own sign-in.
    let own = text(headers, HeaderName::from_static(shardlens_shared::api::TOKEN_HEADER));
    let query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let mut given = query
        .filter(|(key, _)| key == "token")
        .map(|(_, token)| token)
        .chain(bearer.into_iter().chain(own).map(Into::into));
    if given.any(|token| token.as_bytes().ct_eq(server.guard.token.as_bytes()).into()) {
        return Ok(next.run(request).await);
    }
    Err(SourceError::new(Fault::NeedsToken, "this server wants the token that it printed when it started").into())
}
