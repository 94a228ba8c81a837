//! A Hub on loopback that serves a folder as every repository, and misbehaves on request.
//!
//! Weights are redirected to a second origin, as the real Hub's are. The same files are under
//! `/files/`, as on a plain web server.

use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use shardlens_shared::digest::{Algorithm, Hasher};

use super::{runtime, sha256};

pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
pub const TOKEN: &str = "hf_test";

#[derive(Clone, Debug)]
pub struct Asked {
    pub path: String,
    pub is_storage: bool,
    pub has_token: bool,
    pub has_other_token: bool,
    pub is_head: bool,
    pub range: Option<(u64, u64)>,
}

/// The numbers count down, with each answer that they spoil.
#[derive(Default)]
pub struct Behaviour {
    pub is_gated: bool,
    pub lacks_cors: bool,
    pub ignores_range: bool,
    pub changes_etag: bool,
    /// Only the starts of files can be read, as if the storage died after the headers.
    pub fails_values: bool,
    /// Requests for the file of this name wait until it is taken away.
    pub held: Option<&'static str>,
    pub rate_limits: u32,
    /// The same, but only of the requests that resolve a file for all its ranges.
    pub limited_resolves: u32,
    /// Answers of 503.
    pub outages: u32,
    pub expiries: u32,
    pub drops: u32,
    pub stalls: u32,
    /// Pages of a listing that break off.
    pub broken_pages: u32,
    /// As in a bucket with the least CORS rule: a page cannot read `Content-Range`, and HEAD gives a gzip length.
    pub hides_headers: bool,
    pub asked: Vec<Asked>,
}

#[derive(Clone)]
pub struct Hub {
    pub url: String,
    pub storage: String,
    root: PathBuf,
    behaviour: Arc<Mutex<Behaviour>>,
}

fn spend(count: &mut u32) -> bool {
    std::mem::replace(count, count.saturating_sub(1)) > 0
}

pub fn git_blob(content: &[u8]) -> String {
    let mut hasher = Hasher::new(&[Algorithm::GitBlob], content.len() as u64);
    hasher.update(content);
    hasher.finish()[&Algorithm::GitBlob].clone()
}

fn answer(status: u16, headers: &[(&str, &str)], body: impl Into<Body>) -> Response {
    headers
        .iter()
        .fold(Response::builder().status(status), |response, (name, value)| response.header(*name, *value))
        .body(body.into())
        .unwrap()
}

impl Hub {
    pub fn serve(root: &str) -> Self {
        let listeners = [(); 2].map(|()| runtime().block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap());
        let [url, storage] = listeners.each_ref().map(|listener| format!("http://{}", listener.local_addr().unwrap()));
        let hub = Self { url, storage, root: root.into(), behaviour: Arc::default() };
        for listener in listeners {
            let handle = async |hub: State<Self>, request: Request| {
                let path = request.uri().path().to_owned();
                while hub.behaviour.lock().unwrap().held.is_some_and(|name| path.ends_with(name)) {
                    tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                }
                hub.handle(request)
            };
            let router = Router::new().fallback(handle).with_state(hub.clone());
            runtime().spawn(axum::serve(listener, router).into_future());
        }
        hub
    }

    pub fn behave(&self, change: impl FnOnce(&mut Behaviour)) {
        change(&mut self.behaviour.lock().unwrap());
    }

    /// What was asked since the last call.
    pub fn asked(&self) -> Vec<Asked> {
        std::mem::take(&mut self.behaviour.lock().unwrap().asked)
    }

    pub fn file(&self, name: &str) -> String {
        format!("{}/files/{name}", self.storage)
    }

    fn handle(&self, request: Request) -> Response {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap());
        let range = header("range").map(|range| range["bytes=".len()..].split_once('-').unwrap());
        let asked = Asked {
            path: request.uri().path().to_owned(),
            is_storage: self.storage.ends_with(header("host").unwrap()),
            has_token: header("authorization") == Some(&format!("Bearer {TOKEN}")),
            has_other_token: header("authorization").is_some_and(|value| !value.ends_with(TOKEN)),
            is_head: request.method() == "HEAD",
            range: range
                .map(|(start, last)| (start.parse().unwrap(), last.parse().map_or(u64::MAX, |last: u64| last + 1))),
        };
        let query: HashMap<_, _> =
            url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned().collect();
        let behaviour = &mut *self.behaviour.lock().unwrap();
        behaviour.asked.push(asked.clone());
        let mut response = self.route(&asked, &query, behaviour);
        let shared = [("allow-origin", true), ("expose-headers", !behaviour.hides_headers)];
        for (name, _) in shared.into_iter().filter(|(_, is_sent)| *is_sent && !behaviour.lacks_cors) {
            let name: axum::http::HeaderName = format!("access-control-{name}").parse().unwrap();
            response.headers_mut().insert(name, "*".parse().unwrap());
        }
        response
    }

    fn route(&self, asked: &Asked, query: &HashMap<String, String>, behaviour: &mut Behaviour) -> Response {
        let refuse = |status, code| answer(status, &[("x-error-code", code)], "");
        let path =
            ["/datasets", "/kernels"].iter().find_map(|kind| asked.path.strip_prefix(kind)).unwrap_or(&asked.path);
        // An address that was resolved with a range is signed for that range alone.
        let signed_for = asked.range.map_or("any".to_owned(), |(start, end)| format!("{start}-{end}"));
        let is_signed = query.get("range").is_none_or(|range| range == "any" || *range == signed_for);
        match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            _ if spend(&mut behaviour.rate_limits) => answer(429, &[("ratelimit", "\"api\";r=0;t=0")], ""),
            _ if asked.is_head && spend(&mut behaviour.limited_resolves) => answer(429, &[("retry-after", "0")], ""),
            _ if spend(&mut behaviour.outages) => answer(503, &[], ""),
            ["api", _, _, "old-name", ..] | [_, "old-name", ..] => {
                let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
                answer(307, &[("location", &format!("{}?{query}", asked.path.replace("/old-name/", "/repo/")))], "")
            }
            ["api", _, _, "private", ..] if !asked.has_token => answer(401, &[], ""),
            ["api", "buckets", _, _, "tree", ..] => {
                let mut entries = self.entries(&self.root, true);
                entries.iter_mut().for_each(|entry| (entry["oid"], entry["lfs"]) = (Value::Null, Value::Null));
                answer(200, &[], json!(entries).to_string())
            }
            ["buckets", _, _, "resolve", ref name @ ..] => self.content(&name.join("/"), asked, behaviour),
            ["api", _, _, _, "tree", ..] if spend(&mut behaviour.broken_pages) => {
                let half = stream::iter([Ok(b"[{".to_vec()), Err(std::io::Error::other("dropped"))]);
                answer(200, &[], Body::from_stream(half))
            }
            ["api", _, _, _, "revision", "main" | "refs%2Fpr%2F1"] => {
                answer(200, &[], json!({ "sha": COMMIT }).to_string())
            }
            ["api", _, _, _, "revision", _] => refuse(404, "RevisionNotFound"),
            ["api", _, _, _, "tree", COMMIT, ref folder @ ..] => {
                let entries = self.entries(&self.root.join(folder.join("/")), query.contains_key("recursive"));
                let start = query.get("cursor").map_or(0, |cursor| cursor.parse().unwrap());
                let recursive = if query.contains_key("recursive") { "&recursive=true" } else { "" };
                let next = format!("<{}{}?cursor={}{recursive}>; rel=\"next\"", self.url, asked.path, start + 2);
                let page: Value = entries.iter().skip(start).take(2).cloned().collect();
                answer(200, &[("link", next.as_str())][..usize::from(start + 2 < entries.len())], page.to_string())
            }
            [_, _, "resolve", ..] if behaviour.is_gated && !asked.has_token => refuse(401, "GatedRepo"),
            [_, _, "resolve", COMMIT, ref name @ ..] if asked.path.ends_with(".safetensors") => answer(
                302,
                &[("location", &format!("{}?signature=secret&range={signed_for}", self.file(&name.join("/"))))],
                "",
            ),
            ["files", ..] if behaviour.fails_values && asked.range.is_some_and(|(start, _)| start > 0) => {
                answer(503, &[], "")
            }
            ["files", ..] if !is_signed || spend(&mut behaviour.expiries) => answer(403, &[], ""),
            [_, _, "resolve", COMMIT, ref name @ ..] | ["files", ref name @ ..] => {
                self.content(&name.join("/"), asked, behaviour)
            }
            _ => answer(404, &[], ""),
        }
    }

    fn entries(&self, folder: &Path, is_recursive: bool) -> Vec<Value> {
        let mut paths: Vec<PathBuf> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        let entry = |path: &PathBuf| {
            let name = path.strip_prefix(&self.root).unwrap();
            match std::fs::read(path) {
                Err(_) if is_recursive => self.entries(path, true),
                Err(_) => vec![json!({ "type": "directory", "path": name })],
                Ok(content) => {
                    let lfs = (path.extension().unwrap_or_default() == "safetensors")
                        .then(|| json!({ "oid": sha256(&content) }));
                    vec![
                        json!({ "type": "file", "path": name, "size": content.len(), "oid": git_blob(&content), "lfs": lfs }),
                    ]
                }
            }
        };
        paths.iter().flat_map(entry).collect()
    }

    fn content(&self, name: &str, asked: &Asked, behaviour: &mut Behaviour) -> Response {
        // A folder can be opened too, but its answer would then break off as if the server were down.
        let is_file = |file: &std::fs::File| file.metadata().is_ok_and(|metadata| metadata.is_file());
        let Some(mut file) = std::fs::File::open(self.root.join(name)).ok().filter(is_file) else {
            return answer(404, &[("x-error-code", "EntryNotFound")], "");
        };
        if asked.is_head && behaviour.hides_headers {
            return answer(200, &[("content-encoding", "gzip"), ("content-length", "99")], "");
        }
        let (size, range) = (file.metadata().unwrap().len(), asked.range.filter(|_| !behaviour.ignores_range));
        let (start, end) = range.map_or((0, size), |(start, end)| (start, end.min(size)));
        if range.is_some() && start >= size {
            return answer(416, &[("content-range", &format!("bytes */{size}"))], "");
        }
        let is_long = end - start > 2000;
        let (drops, stalls) = (is_long && spend(&mut behaviour.drops), is_long && spend(&mut behaviour.stalls));
        file.seek(SeekFrom::Start(start)).unwrap();
        let mut file = file.take(if drops || stalls { (end - start) / 2 } else { end - start });
        let pieces = stream::iter(std::iter::from_fn(move || {
            let mut piece = vec![0; 64 << 10];
            file.read(&mut piece).map(|count| (count > 0).then(|| piece[..count].to_vec())).transpose()
        }));
        let fault = stream::once(async move {
            tokio::time::sleep(std::time::Duration::from_millis(if stalls { 3_600_000 } else { 50 })).await;
            Err(std::io::Error::other("dropped"))
        });
        let etag = format!("\"{}\"", if behaviour.changes_etag { behaviour.asked.len() } else { 0 });
        let kinds = [
            (".html", "text/html"),
            (".js", "text/javascript"),
            (".css", "text/css"),
            (".svg", "image/svg+xml"),
            (".wasm", "application/wasm"),
        ];
        let kind = kinds.into_iter().find(|(ending, _)| name.ends_with(ending));
        let (length, content_range) =
            ((end - start).to_string(), format!("bytes {start}-{}/{size}", end.saturating_sub(1)));
        let headers = [
            ("etag", &*etag),
            ("content-type", kind.map_or("application/octet-stream", |(_, kind)| kind)),
            ("content-length", &length),
            ("content-range", &content_range),
        ];
        let body = Body::from_stream(pieces.chain(fault.take(usize::from(drops || stalls))));
        if range.is_some() { answer(206, &headers, body) } else { answer(200, &headers[..3], body) }
    }
}
