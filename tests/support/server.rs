//! A running `shardlens serve`.

use std::io::{BufRead, BufReader};
use std::process::Command;

use serde_json::Value;
use url::Url;

use super::{Answer, Running, Sandbox, eventually, runtime};

pub struct Server {
    /// As it was printed.
    pub url: Url,
    pub token: String,
    pub process: Running,
}

pub fn http(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: impl Into<reqwest::Body>,
) -> (u16, reqwest::header::HeaderMap, Vec<u8>) {
    let request =
        reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap().request(method.parse().unwrap(), url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).body(body);
    runtime().block_on(async {
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.headers().clone(), response.bytes().await.unwrap().to_vec())
    })
}

impl Sandbox {
    pub fn serve(&self, arguments: &str) -> Server {
        Server::of(self.command(&format!("serve --port 0 --no-open {arguments}")))
    }
}

impl Server {
    pub fn of(mut command: Command) -> Self {
        let (mut child, mut line) = (command.spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let process = Running(Some(child));
        let Ok(url) = Url::parse(&line) else { panic!("{:#?}", process.wait()) };
        Self { token: url.query_pairs().next().unwrap().1.into_owned(), url, process }
    }

    /// The address of `path`, without the token.
    pub fn at(&self, path: &str) -> String {
        format!("{}{path}", &self.url[..url::Position::AfterPath])
    }

    pub fn call(&self, method: &str, route: &str, body: &Value) -> (u16, String) {
        let headers = [("authorization", &*format!("Bearer {}", self.token)), ("content-type", "application/json")];
        let (status, _, body) = http(
            method,
            &self.at(&format!("api/{route}")),
            &headers,
            if body.is_null() { String::new() } else { body.to_string() },
        );
        (status, String::from_utf8_lossy(&body).into_owned())
    }

    pub fn get(&self, route: &str) -> (u16, String) {
        self.call("GET", route, &Value::Null)
    }

    #[track_caller]
    pub fn json(&self, method: &str, route: &str, body: Value) -> Value {
        let (status, text) = self.call(method, route, &body);
        assert_eq!(status, 200, "{text}");
        serde_json::from_str(&text).unwrap()
    }

    pub fn submit(&self, request: Value) -> String {
        self.json("POST", "jobs", request)["id"].as_str().unwrap().to_owned()
    }

    pub fn await_state(&self, id: &str, state: &str) -> Value {
        eventually(state, || {
            Some(self.json("GET", &format!("jobs/{id}"), Value::Null)).filter(|job| job["state"] == state)
        })
    }

    pub fn report(&self, request: Value) -> Answer {
        Answer(self.await_state(&self.submit(request), "finished")["report"].take())
    }
}
