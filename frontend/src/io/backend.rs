//! The API of the server that the page came from, and the token for it.

use gloo::utils::{history, window};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shardlens_shared::api::{TOKEN_HEADER, read_headers};
use shardlens_shared::json;
use shardlens_shared::source::{Fault, Located, Location, Reading, SourceError, Span};
use url::{Position, Url, form_urlencoded};
use wasm_bindgen::JsValue;

use super::fetch::{Answer, fetch};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Backend {
    token: String,
}

/// A proxy may show several servers under one origin.
fn storage_key() -> String {
    format!("shardlens-token:{}", window().location().pathname().unwrap_or_default())
}

fn token_in(url: &Url) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == "token").map(|(_, token)| token.into_owned())
}

pub fn with_place(route: &str, at: &Location) -> String {
    format!("{route}?at={}", form_urlencoded::byte_serialize(at.address().as_bytes()).collect::<String>())
}

impl Backend {
    /// The tokens to try: that of the page's address, and then the one that worked last. It takes
    /// the token out of the address, so that no copied address holds it.
    pub fn of_page() -> Vec<Self> {
        let remembered = super::page::remembered(&storage_key());
        let address = super::page::address();
        let Some(token) = token_in(&address) else { return vec![Self { token: remembered.unwrap_or_default() }] };
        let without = format!("{}{}", &address[..Position::AfterPath], &address[Position::AfterQuery..]);
        _ = history().replace_state_with_url(&JsValue::NULL, "", Some(&without));
        [Self::with_token(&token)].into_iter().chain(remembered.map(|token| Self { token })).collect()
    }

    /// `text` is the token, or the whole address that the server printed.
    pub fn with_token(text: &str) -> Self {
        let token = Url::parse(text.trim()).ok().as_ref().and_then(token_in).unwrap_or(text.trim().to_owned());
        Self { token: token.chars().filter(char::is_ascii_graphic).collect() }
    }

    /// Keeps its token for later visits.
    pub fn remember(&self) {
        super::page::remember(&storage_key(), &self.token);
    }

    async fn ask(&self, method: &str, route: &str, body: Option<&str>) -> Result<Answer, SourceError> {
        let headers = [(TOKEN_HEADER, self.token.as_str()), ("content-type", "application/json")];
        let answer = fetch(method, &format!("api/{route}"), &headers, body).await.map_err(unreachable)?;
        match answer.status() {
            200 => Ok(answer),
            status => {
                let other = |_| SourceError::other(format!("the server answered with HTTP {status}"));
                Err(json::read(answer.text().await.map_err(unreachable)?.as_bytes()).unwrap_or_else(other))
            }
        }
    }

    async fn call<T: DeserializeOwned>(&self, method: &str, route: &str, body: Option<&str>) -> Result<T, SourceError> {
        let text = self.ask(method, route, body).await?.text().await.map_err(unreachable)?;
        json::read(text.as_bytes())
            .map_err(|error| SourceError::other(format!("the server's answer cannot be read: {error}")))
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T, SourceError> {
        self.call("GET", route, None).await
    }

    pub async fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T, SourceError> {
        self.call("POST", route, Some(&serde_json::to_string(body).expect("plain data serialises"))).await
    }

    pub async fn delete(&self, route: &str) -> Result<(), SourceError> {
        self.ask("DELETE", route, None).await.map(drop)
    }

    pub(super) async fn locate(&self, at: &Location) -> Result<Located, SourceError> {
        self.get(&with_place("locate", at)).await
    }

    pub(super) async fn read(&self, at: &Location, span: Span) -> Result<Reading, SourceError> {
        let end = span.end.map(|end| format!("&end={end}")).unwrap_or_default();
        let answer = self.ask("GET", &format!("{}&start={}{end}", with_place("read", at), span.start), None).await?;
        let number = |name| answer.header(name)?.parse().ok();
        let (start, size) = (number(read_headers::START).unwrap_or(span.start), number(read_headers::SIZE));
        Ok(Reading { start, size, version: answer.header(read_headers::VERSION), requests: 1, body: answer.body() })
    }
}

fn unreachable(_: JsValue) -> SourceError {
    SourceError::new(
        Fault::Interrupted,
        "the Shardlens server does not answer; is it, and any tunnel to it, still running?",
    )
}
