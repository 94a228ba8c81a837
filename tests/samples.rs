//! The product on real files that cannot be kept here. `.ci/run` runs these where `../shared` exists.

use serde_json::{Value, json};

use crate::sharing::unpack;
use crate::support::browser::Browser;
use crate::support::{Sandbox, fixture, folders_in, read_json};
use crate::viewer::static_site;

fn shared(path: &str) -> String {
    fixture(&format!("../../../shared/{path}"))
}

#[test]
#[ignore = "needs ../shared"]
fn the_three_samples() {
    let show =
        |name: &str| Sandbox::new().json(&format!("show {}", shared(&format!("samples/{name}.txt")))).is("passed");
    assert_eq!(
        ["conversion-report", "cache-manifest", "merge-report"].map(|name| show(name).list("files").len()),
        [48, 13, 16]
    );
    show("merge-report").finds("resharded", "16 of 16").finds("size-changed", "893,179,248");
    let verified = Sandbox::new().json(&format!("verify {} --link", shared("samples/conversion-report.txt")));
    assert!(verified.0["link"].as_str().unwrap().len() <= 4000);
}

#[test]
#[ignore = "needs ../shared"]
fn the_three_samples_in_the_viewer() {
    let paths =
        ["conversion-report", "cache-manifest", "merge-report"].map(|name| shared(&format!("samples/{name}.txt")));
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&paths.join(" "));
    let browser = Browser::open(server.url.as_str());
    browser.shows("Lists 48 files").shows("all exact in E4M3");
    browser.click("cache-manifest.txt").shows("8 shards × 60,003 rows");
    browser.paste(&std::fs::read_to_string(&paths[2]).unwrap()).shows("resharded").shows("893,179,248");
}

#[test]
#[ignore = "needs ../shared"]
fn the_three_samples_read_well_when_shared() {
    for (name, facts, free_text) in [
        ("conversion-report", ["9e165c30e270", "all exact in E4M3"], "architecture_note"),
        ("cache-manifest", ["step_035000.pt", "8 shards × 60,003 rows"], "query_rope_mode"),
        ("merge-report", ["/scratch/r496_merged", "893,179,248"], "device_map"),
    ] {
        let sandbox = Sandbox::new();
        let server = sandbox.serve(&shared(&format!("samples/{name}.txt")));
        let browser = Browser::open(server.url.as_str());
        browser.click("Share").shows(&format!("the value of {free_text}")).screenshot(&format!("{name}-panel"));
        let link = browser.click("Download as HTML").value("input[aria-label=Link]");
        browser.downloaded("shardlens-report.html");
        browser.go("about:blank").go(&link).shows(facts[0]).shows(facts[1]).hides(free_text);
        browser.screenshot(&format!("{name}-link"));
        let file = format!("file://{}", browser.downloads.path().join("shardlens-report.html").display());
        browser.go(&file).shows(facts[0]).hides(free_text).screenshot(&format!("{name}-html"));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn public_manifests() {
    for (name, expected) in read_json(shared("manifests/expected.json")).as_object().unwrap() {
        let answer = Sandbox::new().json(&format!("show {}", shared(&format!("manifests/{name}"))));
        let is_alarm = |finding: &&Value| finding["code"] == "unused-claim" && finding["severity"] != "note";
        assert_eq!(answer.list("findings").iter().find(is_alarm), None, "{name}");
        let files = answer.list("files");
        let total = files.iter().filter_map(|file| file["size"].as_u64()).reduce(|a, b| a + b);
        let read = json!([
            files.len(),
            files.iter().filter(|file| file["sha256"].is_string()).count(),
            total,
            files[0]["name"]
        ]);
        assert_eq!(
            read,
            Value::from_iter(["files", "with_sha256", "total_bytes", "first"].map(|field| expected[field].clone())),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn all_manifests_survive_sharing() {
    let expected = read_json(shared("manifests/expected.json"));
    let public = expected.as_object().unwrap().keys().map(|name| format!("manifests/{name}"));
    let samples = ["conversion-report", "cache-manifest", "merge-report"].map(|name| format!("samples/{name}.txt"));
    for path in public.chain(samples) {
        // The received copy must lie outside the root, where a signature would take it for an added file.
        let sandbox = Sandbox::new();
        sandbox.shell("mkdir empty").exits(0);
        crate::free_text::assert_survives_sharing(&sandbox, &shared(&path), "--root empty --depth headers");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn reference_weights_and_merges() {
    crate::quant::check_cases(&shared("quant"), "cpu");
    crate::diff::check_merges(&shared("merges"));
}

#[test]
#[ignore = "needs ../shared"]
fn every_way_in_gives_the_verdict_of_the_command_on_every_folder_of_faults() {
    let sandbox = Sandbox::new();
    let (server, (_host, page)) = (sandbox.serve(&shared("faults")), static_site(&sandbox));
    let browser = Browser::open(server.url.as_str());
    // Only once it has started has the page taken the token from its address.
    browser.shows("Overview");
    for folder in folders_in(&shared("faults")) {
        let folder = std::fs::canonicalize(folder).unwrap().display().to_string();
        let answer = sandbox.json(&format!("check {folder} --viewer-url {page} --html r.html --markdown r.md"));
        let verdict = unpack(&answer.0["link"]).overall();
        let word = verdict.badge().1;
        assert!(word.starts_with(answer.0["status"].as_str().unwrap()), "{folder}: {word}");
        let text = |file| String::from_utf8(sandbox.read(file)).unwrap();
        assert!(text("r.md").starts_with(&format!("### Shardlens: {word}\n")), "{folder}");
        assert!(text("r.html").contains(&format!("\">{}</b>", word.to_uppercase())), "{folder}");

        let summary = verdict.checks()[0].summary.as_str();
        browser
            .go(&server.at(&format!("#source={folder}")))
            .shows(&folder)
            .click("Check")
            .shows(summary)
            .has_verdict(word);
        browser.go(answer.0["link"].as_str().unwrap()).shows("sender's claim").has_verdict(word);
        browser.click("Shardlens").shows("no server").drop_folder(&folder).shows(summary).has_verdict(word);
    }
}
