//! Links, saved reports, HTML files and exports, and the stored formats that must open for ever.

use serde_json::{Value, json};
use shardlens_shared::manifest;
use shardlens_shared::redact::Choices;
use shardlens_shared::share::{Bundle, LinkError, Outgoing};
use shardlens_shared::view::ViewState;

use crate::support::server::http;
use crate::support::tensors::{shard_name, weight};
use crate::support::{Sandbox, fixture, read_json, sha256};

pub fn unpack(link: &Value) -> Bundle {
    Bundle::unpack(&packed(link)).unwrap()
}

fn pack(bundle: Bundle) -> String {
    Outgoing::new(bundle, &Choices::default()).pack().unwrap()
}

fn packed(link: &Value) -> String {
    ViewState::parse(link.as_str().unwrap().split_once('#').unwrap().1).packed
}

pub const RESULTS: [&str; 5] = [
    "show cache/cache_manifest.json",
    "verify conversion/nvfp4/conversion-report.json",
    "scan conversion/nvfp4",
    "diff merge/base merge/merged",
    "check-merge merge/base merge/merged --adapter merge/adapter",
];

const LOOKS: [&str; 3] = [
    "peek merge/base",
    "peek conversion/nvfp4/conversion-report.json",
    "preview conversion/nvfp4 layers.0.attn.wq.weight",
];

#[test]
fn a_command_that_comes_to_no_verdict_leaves_no_earlier_pass() {
    let sandbox = Sandbox::with_demo();
    let outputs = "--html r.html --markdown r.md --bundle r.json --table r.csv";
    for unusable in ["verify <absent>", "peek <absent>", "diff merge/base <absent>"] {
        sandbox.run(&format!("scan merge/base {outputs}")).exits(0);
        sandbox.run(&format!("{unusable} {outputs}")).exits(2);
        sandbox.shell("cat r.html").says("INCOMPLETE</b> Nothing was checked").says("&lt;absent&gt;");
        sandbox.shell("cat r.md").says("### Shardlens: incomplete").says(r"\<absent\>");
        sandbox.shell("cat r.csv").says(r#""incomplete","#).says("<absent>");
        sandbox.run("share r.json").exits(2).says("r.json holds no result").says("<absent>");
    }
}

#[test]
fn every_result_travels_three_ways_without_its_paths() {
    let sandbox = Sandbox::with_demo();
    let server = sandbox.serve("");
    for command in RESULTS.into_iter().chain(LOOKS) {
        let answer = sandbox
            .json(&format!(
                "{command} --link --save --html r.html --strip-paths --viewer-url https://viewer.test/x/?token=secret"
            ))
            .0;
        assert!(answer["link"].as_str().unwrap().starts_with("https://viewer.test/x/#r=3."));
        let (shared, id) = (unpack(&answer["link"]), answer["saved"].as_str().unwrap().rsplit('=').next().unwrap());
        let saved = http("GET", &server.at(&format!("api/saved/{id}")), &[], "").2;
        assert_eq!(json!(shared.status()), answer["status"], "{command}");
        assert_eq!(pack(serde_json::from_slice(&saved).unwrap()), pack(shared.clone()), "{command}");
        let html = String::from_utf8(sandbox.read("r.html")).unwrap();
        assert!(html.contains("by Shardlens") && html.contains(&shared.overall().badge().1.to_uppercase()));
        assert!(html.contains("Covered: ") && html.contains("data:image/bmp") == command.starts_with("preview"));
        assert!(
            [html, String::from_utf8(saved).unwrap()].iter().all(|text| !text.contains(&sandbox.path(""))),
            "{command}"
        );
    }
    assert_eq!(
        unpack(&sandbox.json(&format!("share {}", sandbox.latest_job())).0["link"])
            .reports()
            .next()
            .unwrap()
            .findings()[0]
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
        || unpack(&sandbox.json(&format!("share {}", sandbox.latest_job())).0["link"]).manifest().is_some();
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
    assert!(link.as_str().unwrap().len() < 4000);
    let files = |text: &str| manifest::read(text).unwrap().files;
    assert_eq!(files(unpack(&link).manifest().unwrap()), files(&conversion_report(48)));
    sandbox.write("r.json", conversion_report(25_000));
    sandbox
        .json("show r.json --link")
        .finds("unusable-input", "too large for a link")
        .finds("unusable-input", "--save or --html");
    sandbox
        .json(&format!("verify {} --html absent/r.html", sandbox.summed("m", &[("a", 1)])))
        .is("incomplete")
        .finds("unusable-input", "No such file");

    let packed = pack(unpack(&link));
    assert_eq!(
        [&packed[..packed.len() - 9], &format!("4{}", &packed[1..])].map(Bundle::unpack),
        [Err(LinkError::Damaged), Err(LinkError::Newer(4))]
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

#[test]
fn a_peek_travels_with_its_tensors_its_filter_and_its_failure() {
    let sandbox = Sandbox::new();
    sandbox.three_shards("m");
    std::fs::remove_file(sandbox.path(&format!("m/{}", shard_name(2, 3)))).unwrap();
    let link = sandbox
        .json("peek m/model.safetensors.index.json --filter layers.2 --link --html p.html")
        .is("failed")
        .0["link"]
        .take();
    let bundle = unpack(&link);
    assert_eq!((bundle.status().to_string(), bundle.view().filter), ("failed".to_owned(), "layers.2".to_owned()));
    assert_eq!(bundle.contents().unwrap().stored.len(), 2);
    let html = String::from_utf8(sandbox.read("p.html")).unwrap();
    assert!(html.contains("FAILED") && html.contains("Tensors that match “layers.2”"), "{html}");
}

#[test]
fn a_large_picture_is_made_small_enough_for_a_link_but_saved_whole() {
    let sandbox = Sandbox::new();
    sandbox.model("m", &[weight("w", &[512, 1024], 0)]);
    let answer = sandbox.json("preview m w --link --save").is("passed").0;
    let id = answer["saved"].as_str().unwrap().rsplit('=').next().unwrap();
    let saved: Bundle = serde_json::from_str(&sandbox.serve("").get(&format!("saved/{id}")).1).unwrap();
    let linked = unpack(&answer["link"]);
    let (whole, small) = (&saved.previews()[0], &linked.previews()[0]);
    assert!(small.picture.values.len() <= 1 << 15 && whole.picture.values.len() > 1 << 15);
    assert_eq!((&small.picture.window, &small.stats), (&whole.picture.window, &whole.stats));
}

#[test]
fn the_sender_is_told_what_was_removed_and_who_can_open_the_link() {
    let sandbox = Sandbox::new();
    let manifest = json!({
        "argv": ["--hub-token", "S3CRET"], "wandb_key": "S3CRET", "env": [{ "name": "DB_PASSWORD", "value": "S3CRET" }],
        "cwd": "/home/S3CRET", "files": [{ "path": "a.bin", "size": 1 }],
    });
    sandbox.write("m.json", manifest.to_string());
    let ran = sandbox
        .run("show m.json --link --html m.html --strip-paths --include all")
        .exits(0)
        .says("only on this machine");
    let ran = ran.says("the value of --hub-token").says("the value of wandb_key").says("the value of DB_PASSWORD");
    let bundle = unpack(&json!(ran.stdout.lines().last().unwrap()));
    assert!(bundle.manifest().unwrap().contains("a.bin") && !json!(bundle).to_string().contains("S3CRET"));
    assert!(!String::from_utf8(sandbox.read("m.html")).unwrap().contains("S3CRET"));
    sandbox.run("show m.json --viewer-url https://viewer.test/").says("Anyone who has it and can reach viewer.test");
}

#[test]
fn a_verification_covers_unlisted_weights_but_not_a_cut_config() {
    let sandbox = Sandbox::new();
    sandbox.model("cut", &[weight("w", &[2], 0)]);
    sandbox.write("cut/config.json", r#"{"hidden_size": "#);
    sandbox.model("unlisted", &[weight("w", &[2], 0)]);
    sandbox.write("unlisted/other/model.h5", [8, 7, 0, 0, 0, 0, 0, 0, 0]);
    sandbox.write("data/a.csv", "a");
    for (folder, expected) in [("cut", "incomplete"), ("unlisted", "passed"), ("data", "passed")] {
        sandbox.run(&format!("manifest {folder} -o {folder}/SHA256SUMS")).exits(0);
        let mut page = unpack(&sandbox.json(&format!("peek {folder} --link")).is("incomplete").0["link"]);
        let verified = unpack(&sandbox.json(&format!("verify {folder}/SHA256SUMS --link")).is("passed").0["link"]);
        page.add_report(verified.reports().next().unwrap().clone());
        assert_eq!(page.overall().badge().1, expected, "{folder}");
    }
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
        assert!(holds(&json!(unpack(&sandbox.json(&format!("share {id}")).0["link"]))["report"], stored), "{id}");
    }
    sandbox.write("a.txt", "a");
    sandbox.json(&format!("verify {} --root .", fixture("stored/v1/shardlens-manifest.json"))).is("passed");
}

/// These files are never changed either.
#[test]
fn links_of_format_version_2_still_open_whole() {
    let links = std::fs::read_to_string(fixture("stored/v2/links.txt")).unwrap();
    let mut verdicts = Vec::new();
    for (link, name) in links.lines().map(|line| line.split_once(' ').unwrap()) {
        let bundle = unpack(&json!(link));
        assert!(holds(&json!(bundle), &read_json(fixture(&format!("stored/v2/links/{name}.json")))), "{name}");
        verdicts.push(format!("{name}: {}", bundle.overall().badge().1));
    }
    let expected = [
        "show: no faults so far",
        "verify: passed",
        "peek: no faults so far",
        "preview: no faults so far",
        "diff: differs",
        "all-results: differs",
    ];
    assert_eq!(verdicts, expected);
}

/// Whether `now` has all that `then` had. Later releases may add fields.
pub fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => then.iter().all(|(key, value)| holds(&now[key], value)),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        _ => now == then,
    }
}
