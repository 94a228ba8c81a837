//! What the sender sees is what the reader gets.

use serde_json::json;

use super::{LINK, demo, static_site};
use crate::sharing::unpack;
use crate::support::browser::Browser;
use crate::support::tensors::{shard_name, weight};
use crate::support::{Sandbox, fixture, sha256};

/// `link`, pointed at the viewer at `page`.
fn at(page: &str, link: &str) -> String {
    format!("{page}#{}", link.split_once('#').unwrap().1)
}

#[test]
fn a_page_that_fails_on_its_headers_is_shared_as_failed() {
    let sandbox = Sandbox::new();
    sandbox.three_shards("m");
    std::fs::remove_file(sandbox.path(&format!("m/{}", shard_name(2, 3)))).unwrap();
    let (server, (_host, page)) = (sandbox.serve("m/model.safetensors.index.json"), static_site(&sandbox));
    let browser = Browser::open(server.url.as_str());
    browser.has_verdict("failed").click("Share").shows("only on this machine").screenshot("share");
    let link = browser.click("Download as HTML").click("Save on this server").value(LINK);
    let saved = browser.value("input[aria-label^=Address]");
    assert!(browser.downloaded("shardlens-report.html").contains("FAILED"));
    browser.type_in("input[name=viewer]", "https://viewer.test/").shows("Anyone who has it and can reach viewer.test");
    assert_eq!(browser.value(LINK), at("https://viewer.test/", &link));
    for address in [at(&page, &link), saved] {
        browser.go(&address).shows("sender's claim").has_verdict("failed").shows("missing-file");
    }
}

#[test]
pub fn a_link_holds_all_results_and_the_view_and_is_explored_with_no_server() {
    let (sandbox, _server, browser) = demo();
    browser.click("Check").shows("2 failed").click("Tensors").shows("Formats");
    browser.click("Scan").click("Scan all weights").shows("1 NaN among").type_in("input[type=search]", "layers.1 wq");
    let link = browser.click("Share").value(LINK);
    let (host, page) = static_site(&sandbox);
    browser
        .go(&at(&page, &link))
        .shows("sender's claim")
        .shows("By layer")
        .shows("2 failed, 6 passed")
        .has_verdict("failed");
    assert_eq!(browser.screenshot("received").value("input[type=search]"), "layers.1 wq");

    browser.click("Overview").shows("Shards").reload().shows("Shards");
    browser.click(&shard_name(2, 8)).shows("layers.0.attn.wq.weight").has_verdict("failed");
    browser.click("Tensors").type_in("input[type=search]", "w2").hides("attn.wq").click("size").shows("size ↓");
    browser.click("Structure").click_on(".treemap a rect").hides("Tensor tree").has_verdict("failed");
    browser.click("Scan").click("Find the tensor").shows("By layer");
    assert!(host.asked().iter().all(|asked| asked.path.starts_with("/files/site/") && !asked.path.contains("api")));

    browser.click("Overview").click("Check it yourself…").click("Check").shows("no way to the listed files");
    browser.shows("2 failed, 6 passed");

    // Every link on every tab stays with the results, and leads to no error.
    for tab in ["Overview", "Tensors", "Structure", "Scan"] {
        let links = browser.click(tab).script(
            "return [...new Set([...document.querySelectorAll('main a:not(svg a)')].map(a => a.getAttribute('href')))]",
        );
        let links = links.as_array().unwrap();
        assert!(links.iter().all(|link| link.as_str().unwrap().contains("r=3.")), "{tab}");
        browser
            .go(&at(&page, links.last().unwrap().as_str().unwrap()))
            .has_verdict("failed")
            .hides("Decoding")
            .hides("✕ Error");
    }
}

#[test]
pub fn a_preview_travels_with_its_picture() {
    let sandbox = Sandbox::new();
    sandbox.model("m", &[weight("w", &[64, 64], 0)]);
    let (server, (_host, page)) = (sandbox.serve("m"), static_site(&sandbox));
    let browser = Browser::open(server.url.as_str());
    let pixels = "return document.querySelector('canvas').toDataURL()";
    let seen = browser.click("w").click("+").shows("rows 16:48").script(pixels);
    let link = browser.click("Share").click("Download as HTML").value(LINK);
    browser.downloaded("shardlens-report.html");
    browser.go(&at(&page, &link)).shows("what the sender saw").shows("rows 16:48").screenshot("received-picture");
    assert_eq!(browser.script(pixels), seen);
    browser.click("← Back").shows("Bits per weight");
    browser
        .go(&format!("file://{}", browser.downloads.path().join("shardlens-report.html").display()))
        .shows("rows 16:48");
    assert_eq!(browser.screenshot("html").script("return document.querySelector('img').naturalWidth"), 32);

    let link = |command: &str| at(&page, sandbox.json(command).0["link"].as_str().unwrap());
    browser.go(&link("preview m w --rows 0:8 --link")).shows("rows 0:8").click("← Back").click("w").shows("Histogram");
    browser
        .go(&link("peek m --link"))
        .shows("Bits per weight")
        .has_verdict("no faults so far")
        .click("Structure")
        .shows("Tensor tree");
}

#[test]
fn links_on_the_page_of_a_long_link_open_in_a_new_tab() {
    let sandbox = Sandbox::new();
    let (_host, page) = static_site(&sandbox);
    let browser = Browser::open("about:blank");
    for files in [300, 3000] {
        let lines = (0..files).map(|n| format!("{}  file-{n}.dat\n", sha256(n.to_string())));
        sandbox.write("SHA256SUMS", lines.collect::<String>());
        let link = at(&page, sandbox.json("show SHA256SUMS --link --include document").0["link"].as_str().unwrap());
        assert!(link.len() > 8000);
        let raw = "const raw = [...document.querySelectorAll('.tabs a')].pop(); raw.focus(); return raw.href";
        let address = browser.go(&link).shows("file-1.dat").script(raw);
        browser
            .go("about:blank")
            .go(address.as_str().unwrap())
            .shows("As written")
            .shows(&format!("file-{}.dat", files - 1));
    }
}

#[test]
fn a_bookmark_with_an_old_token_signs_nobody_out() {
    let (_sandbox, server, browser) = demo();
    browser.shows("Conversion report").go(&server.at("?token=from-last-week-0123456789")).shows("Served");
    browser.reload().shows("Served");
}

#[test]
fn the_sender_sees_what_was_removed_and_tables_are_cleaned_too() {
    let sandbox = Sandbox::new();
    let files = json!([{ "path": "https://h.test/a.bin?signature=S3CRET", "size": 1 }]);
    sandbox.write("m/m.json", json!({ "argv": ["--hub-token", "S3CRET"], "files": files }).to_string());
    let server = sandbox.serve("m/m.json");
    let browser = Browser::open(server.url.as_str());
    browser
        .click_on("button[title='Download files.csv']")
        .click("Share")
        .shows("the value of argv")
        .hides("the value of --hub-token");
    assert!(!json!(unpack(&json!(browser.value(LINK)))).to_string().contains("--hub-token"));
    browser.click("the document as written").shows("the value of --hub-token");
    browser.click("Strip absolute paths").shows(&format!("the folder {}", sandbox.path("m"))).screenshot("removed");
    let csv = browser.downloaded("files.csv");
    assert!(csv.contains("a.bin") && !csv.contains("S3CRET"), "{csv}");
    browser.go(&browser.value(LINK)).click("Raw").shows("--hub-token").hides("S3CRET").hides(&sandbox.path("m"));
}

#[test]
fn the_address_of_a_pasted_manifest_holds_none_of_its_secrets() {
    let sandbox = Sandbox::new();
    let (_host, page) = static_site(&sandbox);
    let manifest = json!({ "wandb_key": "S3CRET", "files": [{ "path": "a.bin", "size": 1 }] });
    let browser = Browser::open(&page);
    browser.shows("no server").paste(&manifest.to_string()).click("Raw").shows("S3CRET");
    let address = browser.click("Share").shows("the value of wandb_key").address();
    browser.go("about:blank").go(&address).shows("As understood").shows("a.bin").hides("S3CRET");
}

#[test]
fn stored_links_of_every_format_version_open() {
    let sandbox = Sandbox::new();
    let (_host, page) = static_site(&sandbox);
    let browser = Browser::open("about:blank");
    for version in ["v1", "v2", "v3"] {
        for line in std::fs::read_to_string(fixture(&format!("stored/{version}/links.txt"))).unwrap().lines() {
            let link = line.split_once(' ').unwrap().0;
            let bundle = crate::sharing::unpack(&json!(link));
            // A comparison has a page of its own, which is named for the side that it judges.
            let name = bundle.name().rsplit(" → ").next().unwrap();
            browser.go("about:blank").go(&at(&page, link)).shows(name);
            if bundle.reports().any(|report| report.kind.is_comparison()) {
                browser.click("Compare");
            }
            browser.has_verdict(bundle.overall().badge().1);
            assert_eq!(browser.script("return document.querySelectorAll('main table, main canvas').length > 0"), true);
        }
    }
}
