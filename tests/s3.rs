//! S3 on loopback. Every test gives its credentials and its endpoint, so that no client looks for others.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::json;

use crate::support::relay::{dropping, relay};
use crate::support::{Answer, Sandbox, runtime};

/// Serves a model as `s3://bucket/run`, and gives the endpoint.
fn store() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.three_shards("s3/bucket/run");
    sandbox.write("s3/bucket/run/empty", "");
    sandbox.run("manifest s3/bucket/run -o s3/bucket/run/SHA256SUMS").exits(0);
    let mut builder = s3s::service::S3ServiceBuilder::new(s3s_fs::FileSystem::new(sandbox.path("s3")).unwrap());
    builder.set_auth(s3s::auth::SimpleAuth::from_single("test-key", "test-secret"));
    let (service, listener) =
        (builder.build(), runtime().block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap());
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    runtime().spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let server = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
            tokio::spawn(server.serve_connection(TokioIo::new(stream), service.clone()).into_owned());
        }
    });
    (sandbox, endpoint)
}

fn with_keys(sandbox: Sandbox, endpoint: &str) -> Sandbox {
    sandbox
        .with("AWS_ENDPOINT_URL", endpoint)
        .with("AWS_ACCESS_KEY_ID", "test-key")
        .with("AWS_SECRET_ACCESS_KEY", "test-secret")
}

/// S3's answer to the request with this `head`.
fn refusal(head: &str, status: u16, header: &str, fields: &str) -> Vec<u8> {
    let body = if head.starts_with("head") { String::new() } else { format!("<Error>{fields}</Error>") };
    format!("HTTP/1.1 {status} No\r\n{header}connection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len()).into()
}

/// A file system cannot hold these keys, so the listing is spelled out.
#[test]
fn s3_markers_and_odd_keys_do_not_spoil_a_listing() {
    let keys = ["run/", "run/empty/", "run/a", "run/a/b", "run/logs//x.txt", "run/r&amp;d"];
    let entry = |key| {
        format!("<Contents><Key>{key}</Key><Size>2</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>")
    };
    let listing = format!("<ListBucketResult>{}</ListBucketResult>", keys.map(entry).concat());
    let router = axum::Router::new().route("/bucket", axum::routing::get(async move || listing.clone()));
    let listener = runtime().block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    runtime().spawn(axum::serve(listener, router).into_future());
    let sandbox = Sandbox::new()
        .with("AWS_ENDPOINT_URL", &endpoint)
        .with("AWS_ACCESS_KEY_ID", "test-key")
        .with("AWS_SECRET_ACCESS_KEY", "test-secret");
    let located = Answer(sandbox.serve("s3://bucket/run").json("GET", "locate?at=s3://bucket/run", json!(null)));
    assert_eq!(located.column("files", "name"), json!(["a", "a/b", "logs//x.txt", "r&d"]));
    assert!(located.named("files", "logs//x.txt")["unreadable"].is_string());
}

#[test]
fn s3_is_listed_read_and_verified() {
    let (sandbox, endpoint) = store();
    let sandbox = with_keys(sandbox, &endpoint);
    assert_eq!(sandbox.json("peek s3://bucket/run").is("passed").0["tensor_count"], 3);
    assert_eq!(sandbox.json("verify s3://bucket/run/SHA256SUMS").is("passed").list("files").len(), 5);
    sandbox.json("scan s3://bucket/run").is("passed");
    sandbox.json("peek s3://bucket/absent").is("incomplete").finds("unusable-input", "no such file");
    let server = sandbox.serve("s3://bucket/run");
    assert_eq!([server.get("locate?at=s3://bucket/run").0, server.get("locate?at=s3://bucket/run2").0], [200, 403]);
    sandbox
        .with("AWS_SECRET_ACCESS_KEY", "wrong")
        .json("peek s3://bucket/run")
        .finds("unusable-input", "the keys are wrong");
}

#[test]
fn slow_down_is_waited_out_aloud() {
    let (sandbox, endpoint) = store();
    let count = AtomicU32::new(0);
    let busy = relay(&endpoint, move |head, answer| {
        let is_busy = head.starts_with("get") && count.fetch_add(1, Ordering::Relaxed) < 6;
        if is_busy { refusal(head, 503, "", "<Code>SlowDown</Code>") } else { answer }
    });
    with_keys(sandbox, &busy).run("scan s3://bucket/run").exits(0).says("waiting up to").says("SlowDown");
}

#[test]
fn listings_and_reads_survive_a_dropped_connection() {
    for is_midway in [false, true] {
        let (sandbox, endpoint) = store();
        with_keys(sandbox, &dropping(&endpoint, is_midway)).json("check s3://bucket/run").is("passed");
    }
}

#[test]
fn a_bucket_is_followed_to_its_region_once() {
    let in_body = "<Code>AuthorizationHeaderMalformed</Code><Region>eu-north-1</Region>";
    for (status, header, fields, most) in [(301, "x-amz-bucket-region: eu-north-1\r\n", "", 1), (400, "", in_body, 2)] {
        let ((sandbox, endpoint), refused) = (store(), Arc::new(AtomicU32::new(0)));
        let count = refused.clone();
        let elsewhere = relay(&endpoint, move |head, answer| {
            if head.contains("/eu-north-1/s3/") {
                return answer;
            }
            count.fetch_add(1, Ordering::Relaxed);
            refusal(head, status, header, fields)
        });
        with_keys(sandbox, &elsewhere).json("scan s3://bucket/run").is("passed");
        assert_eq!(refused.load(Ordering::Relaxed), most);
    }
}

#[test]
fn archived_objects_and_a_wrong_clock_are_not_blamed_on_the_keys() {
    for (code, refused, finding, cause) in [
        ("InvalidObjectState", "get /bucket/run/model-00002", "not-checked", "is archived"),
        ("RequestTimeTooSkewed", "", "unusable-input", "clock"),
        ("AccessDenied", "", "unusable-input", "who may read it"),
    ] {
        let (sandbox, endpoint) = store();
        let refusing = relay(&endpoint, move |head, answer| {
            if head.starts_with(refused) { refusal(head, 403, "", &format!("<Code>{code}</Code>")) } else { answer }
        });
        with_keys(sandbox, &refusing).json("peek s3://bucket/run").is("incomplete").finds(finding, cause);
    }
}

#[test]
fn a_profile_gives_keys_and_a_region() {
    let (sandbox, endpoint) = store();
    let in_region = relay(&endpoint, |head, answer| {
        if head.contains("/ap-south-1/s3/") { answer } else { refusal(head, 400, "", "<Code>WrongRegion</Code>") }
    });
    let keys = |name, secret| format!("[{name}]\naws_access_key_id = test-key\naws_secret_access_key={secret}\n");
    sandbox.write("home/.aws/credentials", keys("default", "wrong") + &keys("Lab", "test-secret"));
    sandbox.write("home/.aws/config", "[default]\nregion = ap-south-1\n# ours\n[profile Lab]\nregion = ap-south-1\n");
    let sandbox = sandbox.with("AWS_ENDPOINT_URL", &in_region);
    sandbox.json("peek s3://bucket/run").finds("unusable-input", "the keys are wrong");
    let sandbox = sandbox.with("AWS_PROFILE", "Lab");
    sandbox.json("peek s3://bucket/run").is("passed");
    let sandbox = with_keys(sandbox, &in_region).with("AWS_PROFILE", "absent");
    sandbox.json("peek s3://bucket/run").finds("unusable-input", "AWS_PROFILE is \"absent\"");
    sandbox.json("peek s3/bucket/run").is("passed");
}
