//! The Hub and plain HTTP, each on loopback.

use std::io::{BufRead, BufReader};

use safetensors::Dtype;
use serde_json::json;

use crate::support::hub::{COMMIT, Hub, TOKEN};
use crate::support::relay::{dropping, relay};
use crate::support::tensors::{self, floats, npy_values, random_bits, raw, shard_name, weight};
use crate::support::{Sandbox, fixture, noise, sha256};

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
fn a_hub_in_trouble_is_waited_for_aloud() {
    let (sandbox, hub) = hub();
    hub.behave(|hub| hub.outages = 6);
    let ran =
        sandbox.run("scan hf://org/repo").exits(0).says(&format!("for {}: the request failed (HTTP 503)", hub.url));
    assert_eq!(ran.stderr.matches("waiting up to").count(), 1);
}

#[test]
fn every_kind_of_read_survives_a_dropped_connection() {
    let (sandbox, hub) = hub();
    let files = ["pytorch/views.pt", "pytorch/stats-deflated.npz", "quant/gguf_mixed/model.gguf"].map(fixture);
    sandbox
        .shell(&format!("mkdir repo/m; cp {} repo/m; cp repo/model-00001* repo/m/a.safetensors", files.join(" ")))
        .exits(0);
    let whole = sandbox.json("check hf://buckets/org/repo/m");
    for is_midway in [false, true] {
        let answer =
            Sandbox::new().with("HF_ENDPOINT", &dropping(&hub.url, is_midway)).json("check hf://buckets/org/repo/m");
        assert!(!answer.list("tensors").is_empty());
        assert_eq!([&answer.0["tensors"], &answer.0["coverage"]], [&whole.0["tensors"], &whole.0["coverage"]]);
    }
}

#[test]
fn one_address_that_is_always_dropped_is_not_waited_for() {
    let (sandbox, hub) = hub();
    sandbox.summed("repo", &[("a", 100), ("b", 100)]);
    let server = relay(&hub.storage, |head, answer| if head.contains("/files/b ") { Vec::new() } else { answer });
    let answer = sandbox.json(&format!("verify {server}/files/SHA256SUMS")).finds("not-checked", "connection broke");
    assert_eq!(answer.column("files", "status"), json!(["passed", "not-checked"]));
}

#[test]
fn a_profile_chooses_the_token_and_no_other_stands_in_for_it() {
    let (sandbox, hub) = hub();
    let stored = format!("[oauth-me]\nhf_token = hf_mine\n\n[oauth-Lab-1]\nhf_token = {TOKEN}\nexpires_at = 1\n");
    sandbox.write("home/.cache/huggingface/stored_tokens", stored);
    sandbox.write("home/.cache/huggingface/token", "hf_mine");
    let sandbox = sandbox.with("HF_TOKEN", "hf_mine").with("HF_PROFILE", "Lab-1");
    sandbox.json("peek hf://org/private").is("passed");
    sandbox.with("HF_PROFILE", "absent").run("peek hf://org/repo").exits(0).says("asked without a token");
    assert!(hub.asked().iter().all(|asked| !asked.has_other_token));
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

/// The repository `many`, of small NVFP4 weights.
fn with_small_weights(sandbox: &Sandbox, count: usize) {
    let module = |n: usize| {
        let scales = raw(&format!("l.{n}.weight_scale"), Dtype::F8_E4M3, &[32, 4], vec![0x38; 128]);
        let codes = raw(&format!("l.{n}.weight"), Dtype::U8, &[32, 32], noise(1024, n as u64));
        [codes, scales, floats(&format!("l.{n}.weight_scale_2"), &[], &[0.01])]
    };
    sandbox.model("repo/many", &(0..count).flat_map(module).collect::<Vec<_>>());
}

#[test]
fn small_weights_share_requests_and_one_resolved_address() {
    let (sandbox, hub) = hub();
    with_small_weights(&sandbox, 600);
    let remote = sandbox.json("scan hf://org/repo/many -j 2").is("passed");
    let (ranges, at_hub): (Vec<_>, Vec<_>) = hub.asked().into_iter().partition(|asked| asked.is_storage);
    let resolves = at_hub.iter().filter(|asked| asked.path.ends_with(".safetensors")).count();
    assert!(ranges.len() < 60 && resolves <= 2, "{} ranges, {resolves} resolves", ranges.len());
    assert_eq!(remote.0["tensors"], sandbox.json("scan repo/many").0["tensors"]);
}

#[test]
fn neither_a_rate_limit_nor_a_rename_makes_each_range_resolve() {
    let (sandbox, hub) = hub();
    with_small_weights(&sandbox, 600);
    for (repository, limited, most) in [("repo", 1, 3), ("old-name", 0, 4)] {
        hub.behave(|hub| hub.limited_resolves = limited);
        sandbox.json(&format!("scan hf://org/{repository}/many -j 2")).is("passed");
        let (ranges, at_hub): (Vec<_>, Vec<_>) = hub.asked().into_iter().partition(|asked| asked.is_storage);
        let resolves = at_hub.iter().filter(|asked| asked.path.ends_with(".safetensors")).count();
        assert!(ranges.len() > most && resolves <= most, "{} ranges, {resolves} resolves", ranges.len());
    }
}

#[test]
fn markers_are_read_together_and_counted_truly() {
    let (sandbox, hub) = hub();
    let module = |n: usize| {
        let shape = raw(&format!("l.{n}.weight_shape"), Dtype::I64, &[2], [8i64, 32].map(i64::to_le_bytes).concat());
        [
            random_bits(&format!("l.{n}.weight_packed"), Dtype::I32, &[8, 4]),
            weight(&format!("l.{n}.weight_scale"), &[8, 1], 1),
            shape,
        ]
    };
    sandbox.model("repo/packed", &(0..300).flat_map(module).collect::<Vec<_>>());
    let peek = sandbox.json(&format!("peek {}", hub.file("packed/model.safetensors")));
    let asked = hub.asked().len();
    assert!(asked < 12, "{asked}");
    assert_eq!((&peek.0["cost"]["requests"], peek.list("quantized").len()), (&json!(asked), 300));
}

#[test]
fn a_host_that_dies_is_given_up_on_once() {
    let (sandbox, hub) = hub();
    let shards: Vec<_> = (0..100).map(|n| vec![weight(&format!("l.{n}.weight"), &[100, 200], n)]).collect();
    sandbox.sharded("repo/wide", &shards);
    hub.behave(|hub| hub.fails_values = true);
    let sandbox = sandbox.with("SHARDLENS_PATIENCE", "1");
    sandbox.json("scan hf://org/repo/wide -j 1").is("incomplete").finds("not-checked", "gave up on");
    let tries = hub.asked().iter().filter(|asked| asked.is_storage && asked.range.is_some_and(|it| it.0 > 0)).count();
    assert!(tries < 100, "{tries}");
}

#[test]
fn listings_are_retried_and_buckets_and_kernels_are_no_models() {
    let (sandbox, hub) = hub();
    hub.behave(|hub| hub.broken_pages = 2);
    assert_eq!(sandbox.json("peek hf://org/repo").is("passed").0["tensor_count"], 3);
    for (kind, status) in [("kernels", "passed"), ("buckets", "incomplete")] {
        hub.asked();
        sandbox.json(&format!("scan hf://{kind}/org/repo")).is("passed");
        assert!(hub.asked().iter().all(|asked| asked.is_storage || asked.path.contains(&format!("/{kind}/org/repo/"))));
        // A bucket's listing has no digests.
        sandbox.json(&format!("verify hf://{kind}/org/repo")).is(status);
    }
}

#[test]
fn a_served_snapshot_reads_the_blobs_that_repositories_share() {
    let sandbox = Sandbox::new();
    let (content, snapshot) =
        (tensors::file(&[weight("w", &[2], 0)]), format!("hub/models--org--repo/snapshots/{COMMIT}"));
    let (shared, other) = (sandbox.write("hub/blobs/ab/abcd", &content), sandbox.write("hub/blobs/cd/cdef", "secret"));
    sandbox.link(&format!("hub/models--org--repo/blobs/{}", sha256(&content)), &shared);
    sandbox.link(&format!("{snapshot}/model.safetensors"), &format!("../../blobs/{}", sha256(&content)));
    let server = sandbox.serve(&snapshot);
    server.report(json!({ "kind": "verify", "source": sandbox.path(&snapshot) })).is("passed");
    assert_eq!(server.get(&format!("locate?at={other}")).0, 403);
}
