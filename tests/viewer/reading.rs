//! What the page reads by itself: dropped files, ranges of remote ones, and pasted text.

use super::{REPORT, static_site};
use crate::support::Sandbox;
use crate::support::browser::Browser;
use crate::support::hub::Hub;
use crate::support::tensors::{shard_name, weight};

#[test]
fn with_no_backend_dropped_files_are_sliced_hashed_and_previewed() {
    let sandbox = Sandbox::with_demo();
    let (_host, page) = static_site(&sandbox);
    let browser = Browser::open(&page);
    browser
        .shows("This copy has no server")
        .paste(&String::from_utf8(sandbox.read(REPORT)).unwrap())
        .shows("agrees with itself")
        .reload()
        .shows("Shards");
    browser
        .drop_files(&Vec::from_iter((2..=8).map(|n| sandbox.path(&format!("conversion/nvfp4/{}", shard_name(n, 8))))));
    browser.shows("3 failed, 5 passed").shows("missing-file").shows("digest-mismatch").reload().shows("8 not checked");

    browser
        .click("Shardlens")
        .shows("Look inside")
        .drop_files(&[sandbox.sparse("big.safetensors")])
        .shows("6,000,000,")
        .shows("of 6.0 GB");
    browser.click("late").shows("in this browser").type_in(".heatmap", "0").shows("value -2.0");
}

#[test]
fn the_page_fetches_ranges_itself_and_falls_back_to_its_server() {
    let sandbox = Sandbox::new();
    sandbox.sparse("big.safetensors");
    sandbox.three_shards("repo");
    sandbox.model("repo/other", &[weight("layers.0.weight", &[2], 0)]);
    let ((_host, page), files, hub) =
        (static_site(&sandbox), Hub::serve(&sandbox.path("")), Hub::serve(&sandbox.path("repo")));
    let (url, open) = (files.file("big.safetensors"), |source: &str| format!("{page}#source={source}"));
    let browser = Browser::open(&open(&url));
    browser.shows("64.0 kB of 6.0 GB");
    files.behave(|files| files.hides_headers = true);
    browser.reload().shows("of 6.0 GB").has_verdict("no faults so far");
    files.behave(|files| (files.hides_headers, files.ignores_range) = (false, true));
    browser.reload().shows("late").shows("of 6.0 GB");
    files.behave(|files| files.ignores_range = false);
    browser.go(&open(&format!(
        "{}&tab=diff&other={}",
        files.file("repo/model.safetensors.index.json"),
        files.file("repo/other/model.safetensors")
    )));
    browser.shows("1 changed, 2 removed").shows("headers only");

    files.behave(|files| files.lacks_cors = true);
    browser.go(&open(&url)).reload().shows("Access-Control-Allow-Origin");
    let sandbox = sandbox.with("HF_ENDPOINT", &hub.url);
    let server = sandbox.serve(&url);
    browser
        .go(server.url.as_str())
        .shows("late")
        .click("Shardlens")
        .type_in("textarea", "org/repo\n")
        .shows("Hub repository")
        .shows("layers.2.weight");
}

#[test]
fn a_large_folder_shows_its_first_tensors_before_its_index_has_come() {
    let sandbox = Sandbox::new();
    sandbox.sharded("m", &Vec::from_iter((0..16).map(|n| vec![weight(&format!("layers.{n}.w"), &[2], 0)])));
    let server = sandbox.serve("m");
    let browser = Browser::open(&server.at(&format!("?token={}", server.token)));
    browser.shows("Served").script(
        "const real = window.fetch, gate = new Promise(open => window.release = open);
         window.fetch = async (url, init) => { if (url.includes('index.json')) await gate; return real(url, init) }",
    );
    browser.click(&sandbox.path("m")).shows("layers.1.w").shows("2 so far").hides("No faults").script("release()");
    browser.shows("layers.15.w").has_verdict("no faults so far");
}

#[test]
fn text_from_files_stays_text_and_bad_input_is_explained() {
    let (sandbox, name) = (Sandbox::new(), "<img src=x onerror=alert(1)>");
    sandbox.model("m", &[weight(name, &[1], 0)]);
    let server = sandbox.serve("m");
    let browser = Browser::open(server.url.as_str());
    assert_eq!(browser.shows(name).script("return document.querySelectorAll('main img').length"), 0);
    browser
        .paste("{\n\"a\": [1 2]}")
        .shows("line 2, column 9")
        .paste("{\"a\": {\"b\": 42}}")
        .shows("No list of files")
        .shows("42");
}

#[test]
fn a_run_has_a_page_whose_cells_lead_to_their_tensors() {
    let sandbox = Sandbox::with_demo();
    let server = sandbox.serve("run");
    let browser = Browser::open(server.url.as_str());
    browser.click("Check").shows("The last good one of 6 checkpoints is checkpoint-800").click("Run");
    browser.shows("Movement by step and layer").screenshot("run");
    browser.click_on(".map a.spot.bad").shows("checkpoint-1000/model.layers.2.mlp").shows("[48, 48]; rows");
}
