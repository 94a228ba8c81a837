//! `fetch`, as a [`Transport`]. It works in the page and in a worker.

use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::{Either, select};
use futures::{StreamExt, stream};
use js_sys::{Promise, Uint8Array};
use shardlens_shared::source::{Body, Fault, HEADERS_READ, Request, Response, SourceError, Transport};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{
    AbortController, Headers, ReadableStreamDefaultReader, ReadableStreamReadResult, RequestCache, RequestInit,
};

use super::describe;

const SILENCE: Duration = Duration::from_secs(30);

const CORS_RULE: &str = "the browser may not read it: the host is unreachable, or its CORS rule does not allow \
    this page. The rule must allow this page's origin (Access-Control-Allow-Origin), GET and HEAD, and the Range \
    header, and expose Content-Range and ETag";

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = fetch)]
    fn global_fetch(url: &str, init: &RequestInit) -> Promise;
}

/// Dropping it cuts the transfer off.
struct Transfer(AbortController);

impl Drop for Transfer {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub struct Answer {
    response: web_sys::Response,
    transfer: Transfer,
}

pub async fn fetch(method: &str, url: &str, headers: &[(&str, &str)], body: Option<&str>) -> Result<Answer, JsValue> {
    let (init, list, transfer) = (RequestInit::new(), Headers::new()?, Transfer(AbortController::new()?));
    headers.iter().try_for_each(|(name, value)| list.set(name, value))?;
    init.set_method(method);
    init.set_headers(&list);
    // A cache would make ranges of one file wait for one another.
    init.set_cache(RequestCache::NoStore);
    init.set_signal(Some(&transfer.0.signal()));
    body.into_iter().for_each(|body| init.set_body(&body.into()));
    Ok(Answer { response: JsFuture::from(global_fetch(url, &init)).await?.unchecked_into(), transfer })
}

async fn unless_stalled<T>(work: impl Future<Output = Result<T, SourceError>>) -> Result<T, SourceError> {
    match select(pin!(work), gloo::timers::future::sleep(SILENCE)).await {
        Either::Left((result, _)) => result,
        Either::Right(_) => Err(SourceError::new(Fault::Interrupted, "the connection stalled")),
    }
}

impl Answer {
    pub fn status(&self) -> u16 {
        self.response.status()
    }

    pub fn header(&self, name: &str) -> Option<String> {
        self.response.headers().get(name).ok().flatten()
    }

    pub async fn text(self) -> Result<String, JsValue> {
        Ok(JsFuture::from(self.response.text()?).await?.as_string().unwrap_or_default())
    }

    pub fn body(self) -> Body {
        let Some(body) = self.response.body() else { return stream::empty().boxed_local() };
        let reader: ReadableStreamDefaultReader = body.get_reader().unchecked_into();
        let next = async |(reader, transfer): (ReadableStreamDefaultReader, Transfer)| {
            let broke =
                |thrown| SourceError::new(Fault::Interrupted, format!("the connection broke: {}", describe(&thrown)));
            let piece = unless_stalled(async { JsFuture::from(reader.read()).await.map_err(broke) }).await?;
            let piece = piece.unchecked_into::<ReadableStreamReadResult>().get_value().dyn_into::<Uint8Array>().ok();
            Ok(piece.map(|piece| (Bytes::from(piece.to_vec()), (reader, transfer))))
        };
        stream::try_unfold((reader, self.transfer), next).boxed_local()
    }
}

pub struct Fetch;

#[async_trait(?Send)]
impl Transport for Fetch {
    async fn send(&self, request: &Request<'_>) -> Result<Response, SourceError> {
        let headers: Vec<(&str, &str)> = request.range.iter().map(|range| ("range", range.as_str())).collect();
        let sent = fetch(if request.head { "HEAD" } else { "GET" }, request.url.as_str(), &headers, None);
        // A page is never told why a fetch failed.
        let answer =
            unless_stalled(async { sent.await.map_err(|_| SourceError::new(Fault::Blocked, CORS_RULE)) }).await?;
        Ok(Response {
            status: answer.status(),
            headers: HEADERS_READ.into_iter().filter_map(|name| Some((name, answer.header(name)?))).collect(),
            redirects: answer.response.redirected().into(),
            body: answer.body(),
        })
    }

    async fn pause(&self, duration: Duration) {
        gloo::timers::future::sleep(duration).await;
    }
}
