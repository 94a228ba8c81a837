//! Links, saved reports, HTML files and exports, and the stored formats that must open for ever.

use serde_json::{Value, json};
use shardlens_shared::share::{LinkError, Shared};
use shardlens_shared::view::View;

use crate::support::server::http;
use crate::support::{Sandbox, fixture, read_json, sha256};

pub fn unpack(link: &Value) -> Shared {
    Shared::unpack(&View::parse(link.as_str().unwrap().split_once('#').unwrap().1).packed).unwrap()
}

pub const RESULTS: [&str; 5] = [
    "show cache/cache_manifest.json",
    "verify conversion/nvfp4/conversion-report.json",
    "scan conversion/nvfp4",
    "diff merge/base merge/merged",
    "check-merge merge/base merge/merged --adapter merge/adapter",
];

#[test]
fn every_result_travels_three_ways_without_its_paths() {
    let sandbox = Sandbox::with_demo();
    let server = sandbox.serve("");
    for command in RESULTS {
        let answer = sandbox
            .json(&format!(
                "{command} --link --save --html r.html --strip-paths --viewer-url https://viewer.test/x/?token=secret"
            ))
            .0;
        assert!(answer["link"].as_str().unwrap().starts_with("https://viewer.test/x/#r=1."));
        let (shared, id) = (unpack(&answer["link"]), answer["saved"].as_str().unwrap().rsplit('=').next().unwrap());
        let saved = http("GET", &server.at(&format!("api/saved/{id}")), &[], "").2;
        assert_eq!(
            (json!(shared.status()), serde_json::from_slice::<Shared>(&saved).unwrap()),
            (answer["status"].clone(), shared)
        );
        let html = String::from_utf8(sandbox.read("r.html")).unwrap();
        assert!(html.contains("by Shardlens") && html.contains(&answer["status"].as_str().unwrap().to_uppercase()));
        assert!(
            [html, String::from_utf8(saved).unwrap()].iter().all(|text| !text.contains(&sandbox.path(""))),
            "{command}"
        );
    }
    assert_eq!(
        unpack(&sandbox.json(&format!("share {}", sandbox.latest_job())).0["link"]).report.unwrap().findings()[0]
            .code
            .to_string(),
        "tensor-removed"
    );
}

#[test]
fn a_saved_report_outlives_its_server_until_it_is_revoked() {
    let sandbox = Sandbox::new();
    let saved = sandbox.serve("").json(
        "POST",
        "reports",
        json!({ "name": "https://h.test/m.json?signature=secret", "manifest": "{}" }),
    );
    let (server, id) = (sandbox.serve(""), saved["id"].as_str().unwrap());
    let open = || http("GET", &server.at(&format!("api/saved/{id}")), &[], "").0;
    assert_eq!((open(), sandbox.json("reports").column("reports", "name")), (200, json!(["https://h.test/m.json"])));
    assert_eq!(http("GET", &server.at(&format!("api/reports?token={id}")), &[], "").0, 401);
    sandbox.run(&format!("reports --revoke {id}")).exits(0);
    assert_eq!((open(), server.get("reports").1), (404, "[]".to_owned()));
}

#[test]
fn a_failed_save_damages_nothing() {
    let sandbox = Sandbox::with_demo();
    sandbox.json("show cache/cache_manifest.json --save").is("passed");
    // The first runs out of room, and the second is killed in mid-write.
    sandbox
        .shell("trap '' XFSZ; ulimit -f 1; $S show cache/cache_manifest.json --save")
        .exits(2)
        .says("cannot be written");
    sandbox.shell("ulimit -c 0; ulimit -f 1; $S show cache/cache_manifest.json --save").exits(153);
    let ids = sandbox.json("reports").column("reports", "id");
    assert_eq!(
        (ids.as_array().unwrap().len(), sandbox.serve("").get(&format!("saved/{}", ids[0].as_str().unwrap())).0),
        (1, 200)
    );
}

#[test]
fn saved_reports_are_bounded() {
    let sandbox = Sandbox::new();
    (0..1000).for_each(|n| _ = sandbox.write(&format!("state/reports/{n:032x}.label.json"), ""));
    let (status, refusal) = sandbox.serve("").call("POST", "reports", &json!({ "name": "m", "manifest": "{}" }));
    assert!(status == 507 && refusal.contains("revoke some"), "{status} {refusal}");
}

#[test]
fn a_result_is_never_shared_beside_a_manifest_that_has_changed_since() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("verify {}", sandbox.summed("m", &[("a", 1)]))).exits(0);
    let has_manifest =
        || unpack(&sandbox.json(&format!("share {}", sandbox.latest_job())).0["link"]).manifest.is_some();
    assert!(has_manifest());
    sandbox.summed("m", &[("a", 2)]);
    assert!(!has_manifest());
}

/// A conversion report with as many shards as a real one.
fn conversion_report(shards: usize) -> String {
    let shard = |n: usize| json!({ "shard": format!("model-{n:05}-of-{shards:05}.safetensors"), "keys": 3000 + n % 7, "bytes": 3_767_481_688 + n % 5 * 9_906_688, "sha256": sha256(n.to_string()) });
    format!(
        "{:#}",
        json!({ "source_revision": &sha256("a")[..40], "shards_written": shards, "shard_reports": Value::from_iter((1..=shards).map(shard)) })
    )
}

#[test]
fn links_are_short_and_refuse_what_is_too_large_or_damaged() {
    let sandbox = Sandbox::new();
    sandbox.write("r.json", conversion_report(48));
    let link = sandbox.json("verify r.json --link").0["link"].take();
    assert!(link.as_str().unwrap().len() < 4000 && unpack(&link).manifest == Some(conversion_report(48)));
    sandbox.write("r.json", conversion_report(25_000));
    sandbox
        .json("show r.json --link")
        .finds("unusable-input", "too large for a link")
        .finds("unusable-input", "--save or --html");
    sandbox
        .json(&format!("verify {} --html absent/r.html", sandbox.summed("m", &[("a", 1)])))
        .is("incomplete")
        .finds("unusable-input", "No such file");

    let packed = unpack(&link).pack().unwrap();
    assert_eq!(
        [&packed[..packed.len() - 9], &format!("2{}", &packed[1..])].map(Shared::unpack),
        [Err(LinkError::Damaged), Err(LinkError::Newer(2))]
    );
}

#[test]
fn tables_export_with_names_as_text() {
    let sandbox = Sandbox::new();
    sandbox.write("m.json", json!([{ "path": "=1+1<script>.bin", "size": 1234 }]).to_string());
    sandbox.shell("for kind in csv json md; do $S show m.json --html m.html --table t.$kind; done").exits(0);
    assert_eq!(sandbox.read("t.csv"), b"\"file\",\"size\"\r\n\"'=1+1<script>.bin\",1234\r\n");
    assert_eq!(read_json(sandbox.path("t.json")), json!([{ "file": "=1+1<script>.bin", "size": 1234 }]));
    assert!(["t.md", "m.html"].iter().all(|name| !String::from_utf8(sandbox.read(name)).unwrap().contains("<script>")));
}

/// These files are never changed: users hold others like them.
#[test]
fn what_format_version_1_stored_still_opens_whole() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("cp -r {} state", fixture("stored/v1/state"))).exits(0);
    let server = sandbox.serve("");
    let links = std::fs::read_to_string(fixture("stored/v1/links.txt")).unwrap();
    for (link, id) in links.lines().map(|line| line.split_once(' ').unwrap()) {
        let stored = &read_json(fixture(&format!("stored/v1/state/reports/{id}.json")))["content"];
        assert!(
            holds(&json!(unpack(&json!(link))), stored)
                && holds(&server.json("GET", &format!("saved/{id}"), Value::Null), stored),
            "{id}"
        );
    }
    assert_eq!(sandbox.json("reports").list("reports").len(), RESULTS.len());
    let jobs = sandbox.json("jobs");
    assert_eq!(jobs.column("jobs", "kind"), json!(["check-merge", "diff", "scan", "verify"]));
    for id in jobs.list("jobs").iter().map(|job| job["id"].as_str().unwrap()) {
        let stored = &read_json(fixture(&format!("stored/v1/state/jobs/{id}/report.json")))["content"];
        assert!(holds(&json!(unpack(&sandbox.json(&format!("share {id}")).0["link"]).report), stored), "{id}");
    }
    sandbox.write("a.txt", "a");
    sandbox.json(&format!("verify {} --root .", fixture("stored/v1/shardlens-manifest.json"))).is("passed");
}

/// Whether `now` has all that `then` had. Later releases may add fields.
fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => then.iter().all(|(key, value)| holds(&now[key], value)),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        _ => now == then,
    }
}
