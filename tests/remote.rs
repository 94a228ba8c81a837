//! The Hub, plain HTTP and S3, each on loopback.

use std::io::{BufRead, BufReader};

use hyper_util::rt::{TokioExecutor, TokioIo};
use safetensors::Dtype;
use serde_json::json;

use crate::support::hub::{COMMIT, Hub, TOKEN};
use crate::support::tensors::{self, floats, npy_values, random_bits, raw, shard_name, weight};
use crate::support::{Sandbox, runtime, sha256};

fn hub() -> (Sandbox, Hub) {
    let sandbox = Sandbox::new();
    sandbox.three_shards("repo");
    sandbox.write("repo/docs/README.md", "hello");
    let hub = Hub::serve(&sandbox.path("repo"));
    (sandbox.with("HF_ENDPOINT", &hub.url), hub)
}

#[test]
fn a_repository_is_pinned_listed_and_read_by_ranges() {
    let (sandbox, hub) = hub();
    for source in ["hf://org/repo", "hf://datasets/org/repo@refs/pr/1", &format!("{}/org/repo/tree/main", hub.url)] {
        let answer = sandbox.json(&format!("peek {source}")).is("passed");
        assert_eq!(
            json!([answer.0["tensor_count"], answer.0["source"].as_str().unwrap().ends_with(COMMIT)]),
            json!([3, true])
        );
        assert_eq!(hub.asked().iter().filter(|asked| asked.is_storage && asked.range.is_some()).count(), 3);
    }
    assert_eq!(sandbox.json("verify hf://org/repo").is("passed").list("files").len(), 5);
    sandbox.json("diff hf://org/repo repo").is("passed");
    sandbox.run("hash hf://org/repo/docs/README.md").says(&sha256("hello"));
}

#[test]
fn a_local_copy_is_checked_against_the_hub_without_downloading() {
    let (sandbox, hub) = hub();
    sandbox.shell("cp -r repo copy; rm -r copy/docs").exits(0);
    sandbox.json("verify hf://org/repo --root copy").is("passed").finds("partial-copy", "README.md");
    sandbox.write(&format!("copy/{}", shard_name(2, 3)), tensors::file(&[weight("layers.1.weight", &[40, 32], 9)]));
    sandbox.shell("rm copy/model-00003*").exits(0);
    sandbox.json("verify hf://org/repo --root copy").finds("digest-mismatch", "00002").finds("missing-file", "00003");
    assert!(hub.asked().iter().all(|asked| !asked.is_storage));
}

#[test]
fn refusals_are_explained_and_the_token_stays_at_the_hub() {
    let (sandbox, hub) = hub();
    hub.behave(|hub| hub.is_gated = true);
    sandbox.json("peek hf://org/repo").is("incomplete").finds("not-checked", "gated");
    sandbox.json("peek hf://org/private").finds("unusable-input", "does not exist or is private");
    sandbox.json("peek hf://org/repo@nope").finds("unusable-input", "no such branch");
    hub.asked();
    sandbox.write("home/.cache/huggingface/token", format!("{TOKEN}\n"));
    sandbox.json("peek hf://org/private").is("passed");
    assert!(hub.asked().iter().all(|asked| asked.has_token != asked.is_storage));
}

#[test]
fn passing_faults_are_ridden_out() {
    let (sandbox, hub) = hub();
    let (sandbox, name) = (sandbox.with("SHARDLENS_TIMEOUT", "2"), shard_name(1, 3));
    hub.behave(|hub| (hub.rate_limits, hub.expiries) = (1, 1));
    sandbox.json("peek hf://org/repo").is("passed");
    hub.behave(|hub| (hub.drops, hub.stalls) = (1, 2));
    hub.asked();
    sandbox.run(&format!("hash {}", hub.file(&name))).exits(0).says(&sha256(sandbox.read(&format!("repo/{name}"))));
    assert!(hub.asked().iter().any(|asked| asked.range.unwrap().0 > 0), "it did not resume");
}

#[test]
fn a_file_whose_etag_changes_during_a_job_does_not_pass() {
    let (sandbox, hub) = hub();
    sandbox.summed("repo", &[("a", 100)]);
    let verify = format!("verify repo/SHA256SUMS --root {}", hub.file(""));
    sandbox.json(&verify).is("passed");
    hub.behave(|hub| hub.changes_etag = true);
    sandbox.json(&verify).is("incomplete").finds("not-checked", "changed during the job");
}

#[test]
fn lasting_faults_are_named_without_the_signature() {
    let (sandbox, hub) = hub();
    let url = format!("{}?signature=secret", hub.file(&shard_name(1, 3)));
    hub.behave(|hub| hub.expiries = u32::MAX);
    assert!(!sandbox.run(&format!("peek {url}")).exits(2).says("may have expired").stdout.contains("secret"));
    sandbox.write(
        "repo/long.safetensors",
        tensors::file(&(0..2000).map(|n| weight(&format!("tensor.{n}"), &[1], 0)).collect::<Vec<_>>()),
    );
    hub.behave(|hub| (hub.expiries, hub.changes_etag) = (0, true));
    sandbox.json(&format!("peek {}", hub.file("long.safetensors"))).is("incomplete").finds("not-checked", "replaced");

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = sandbox.with("SHARDLENS_TIMEOUT", "0.2");
    sandbox
        .json(&format!("peek http://{}/m.safetensors", silent.local_addr().unwrap()))
        .finds("not-checked", "stalled");
}

#[test]
fn a_server_that_ignores_range_is_cut_off_after_the_header() {
    let (sandbox, hub) = hub();
    sandbox.sparse("repo/big.safetensors");
    hub.behave(|hub| hub.ignores_range = true);
    let answer = sandbox.json(&format!("peek {}", hub.file("big.safetensors"))).is("passed");
    assert!(answer.0["cost"]["bytes"].as_u64().unwrap() < 2_000_000);
}

#[test]
fn https_goes_through_the_proxy() {
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = Sandbox::new().with("HTTPS_PROXY", &format!("http://{}", proxy.local_addr().unwrap()));
    let _running = sandbox.spawn("peek https://127.0.0.1:1/m.safetensors");
    assert_eq!(
        BufReader::new(proxy.accept().unwrap().0).lines().next().unwrap().unwrap(),
        "CONNECT 127.0.0.1:1 HTTP/1.1"
    );
}

#[test]
fn a_window_fetches_only_its_rows_and_scales() {
    let (sandbox, hub) = hub();
    let scales = raw("m.weight_scale", Dtype::F8_E4M3, &[2048, 64], vec![0x38; 2048 * 64]);
    sandbox.model(
        "repo/q",
        &[random_bits("m.weight", Dtype::U8, &[2048, 512]), scales, floats("m.weight_scale_2", &[], &[0.5])],
    );
    sandbox.json("preview repo/q m.weight --npy whole.npy").is("passed");
    sandbox.json("preview hf://org/repo/q m.weight --rows 1000:1008 --npy part.npy").is("passed");
    assert_eq!(npy_values(&sandbox.read("part.npy")), npy_values(&sandbox.read("whole.npy"))[1000 * 1024..1008 * 1024]);
    let ranges = hub.asked().into_iter().filter(|asked| asked.is_storage).map(|asked| asked.range.unwrap());
    assert!(ranges.filter(|(start, _)| *start > 0).map(|(start, end)| end - start).sum::<u64>() < 12_000);
}

#[test]
fn s3_is_listed_read_and_verified() {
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
    let sandbox = sandbox
        .with("AWS_ENDPOINT_URL", &endpoint)
        .with("AWS_ACCESS_KEY_ID", "test-key")
        .with("AWS_SECRET_ACCESS_KEY", "test-secret");
    assert_eq!(sandbox.json("peek s3://bucket/run").is("passed").0["tensor_count"], 3);
    assert_eq!(sandbox.json("verify s3://bucket/run/SHA256SUMS").is("passed").list("files").len(), 5);
    sandbox.json("scan s3://bucket/run").is("passed");
    sandbox.json("peek s3://bucket/absent").is("incomplete").finds("unusable-input", "no such file");
    let server = sandbox.serve("s3://bucket/run");
    assert_eq!([server.get("locate?at=s3://bucket/run").0, server.get("locate?at=s3://bucket/run2").0], [200, 403]);
    sandbox
        .with("AWS_SECRET_ACCESS_KEY", "wrong")
        .json("peek s3://bucket/run")
        .finds("unusable-input", "denies access");
}
