//! The viewer in headless browsers: with its server, on static hosting, and behind nginx.

mod access;
mod comparing;
mod dropping;
mod firefox;
mod forms;
mod freshness;
mod in_browser;
mod reading;
mod receipts;
mod sharing;
mod signatures;
mod usability;
mod verdict;

use crate::support::browser::Browser;
use crate::support::hub::Hub;
use crate::support::server::Server;
use crate::support::tensors::{self, shard_name, weight};
use crate::support::{Sandbox, fixture};

const LINK: &str = "input[aria-label=Link]";
const REPORT: &str = "conversion/nvfp4/conversion-report.json";

fn demo() -> (Sandbox, Server, Browser) {
    let sandbox = Sandbox::new();
    let server = Server::of(sandbox.command("demo --dir . --port 0 --no-open"));
    let browser = Browser::open(server.url.as_str());
    (sandbox, server, browser)
}

/// Copies the viewer's files to a plain web server, which also serves the sandbox.
pub fn static_site(sandbox: &Sandbox) -> (Hub, String) {
    sandbox.run("site site").exits(0);
    let host = Hub::serve(&sandbox.path(""));
    let page = host.file("site/index.html");
    (host, page)
}

#[test]
fn the_main_job() {
    let (sandbox, server, browser) = demo();
    browser.shows("Conversion report").shows("agrees with itself").shows("all exact in E4M3");
    assert!(!browser.address().contains("token"));

    browser.click(&shard_name(2, 8)).shows("layers.0.attn.wq.weight").shows("Headers took");
    browser.type_in("input[type=search]", "w2.weight_scale_2").hides("attn.wq").reload().shows("4 of 51");
    browser.script("history.back()");
    browser.shows("Totals").click("Check").shows("2 failed, 6 passed").reload().shows("digest-mismatch");
    browser.click("Raw").shows("As written").back().shows("Totals");

    let link = browser.shows("2 failed").click("Share").value(LINK);
    assert!(!link.contains(&server.token));
    let (host, page) = static_site(&sandbox);
    browser
        .go(&format!("{page}#{}", link.split_once('#').unwrap().1))
        .shows("2 failed, 6 passed")
        .shows("sender's claim")
        .click("Raw")
        .shows("As understood");
    assert!(host.asked().iter().all(|asked| asked.path.starts_with("/files/site/") && !asked.path.contains("api")));
    browser.go(&format!("{page}#r=1.AAAA")).shows("damaged");

    browser.go(server.url.as_str()).click("Check").shows("2 failed");
    sandbox.shell(&format!("echo >> {REPORT}")).exits(0);
    browser.reload().shows("Out of date: conversion-report.json changed").hides("2 failed");
}

#[test]
fn a_verification_outlives_other_jobs_and_a_reload_of_pasted_text() {
    let (sandbox, _server, browser) = demo();
    browser.click("Check").shows("2 failed").click("Scan").click("Scan all weights").shows("1 NaN among");
    browser.click("Overview").shows("2 failed").click("Scan").shows("1 NaN among");

    browser.click("Shardlens").shows("Look inside").paste(&String::from_utf8(sandbox.read(REPORT)).unwrap());
    browser.shows("pasted text").type_in("input[name=root]", &format!("{}\n", sandbox.path("conversion/nvfp4")));
    browser.shows("2 failed").reload().shows("2 failed");
}

#[test]
fn the_pointer_reads_zooms_and_pans_a_picture() {
    let sandbox = Sandbox::new();
    sandbox.model("m", &[weight("w", &[64, 64], 0)]);
    let server = sandbox.serve("m");
    let browser = Browser::open(server.url.as_str());
    browser.click("w").drag(".heatmap", 0).shows("rows 24:40, columns 24:40").shows("]: code");
    browser.drag(".heatmap", -300).shows("rows 24:40, columns 29:45");
}

#[test]
fn long_lists_are_virtual_and_sort_filter_fold_and_export() {
    let (sandbox, name) = (Sandbox::new(), |n: usize| format!("layers.{}.experts.{}.w", n / 100, n % 100));
    let all: Vec<_> = (0..3000)
        .map(|n| weight(&name(n), &[1 + usize::from(n == 1234)], 0))
        .chain([tensors::bf16("head", &[1], &[1.0])])
        .collect();
    sandbox.sharded("m", &all.chunks(1000).map(<[_]>::to_vec).collect::<Vec<_>>());
    let server = sandbox.serve("m");
    let browser = Browser::open(server.url.as_str());
    assert!(
        browser
            .shows("3,001 tensors")
            .script("return document.querySelectorAll('.virtual tr').length")
            .as_u64()
            .unwrap()
            < 50
    );
    browser.click("tensor").shows("head").script("document.querySelector('.virtual').scrollTop = 1e9");
    browser.shows("layers.29.experts.99.w").script("document.querySelector('.virtual').scrollTop = 0");
    browser
        .click_on(".virtual th:nth-child(4) button")
        .shows(&name(1234))
        .click_on("option[value=BF16]")
        .shows("1 of 3,001")
        .click_on("button[title='Download tensors.csv']");
    assert!(browser.downloaded("tensors.csv").lines().nth(1).unwrap().starts_with("\"head\",\"BF16\""));
    browser.click("Structure").shows("layers.[0-29].experts.[0-99].w");
}

#[test]
fn scans_merge_checks_and_their_pictures() {
    let (sandbox, server, browser) = demo();
    browser
        .click("Scan")
        .click("Scan all weights")
        .shows("1 NaN among its scales")
        .click_on(".spot.bad")
        .shows("Code usage")
        .shows("[43, 192]");
    browser
        .click("+")
        .shows("rows 32:96")
        .type_in(".heatmap", "\u{e014}")
        .shows("columns 80:208")
        .shows("scale 0.00")
        .reload()
        .shows("columns 80:208");

    browser
        .click("merge-report.json")
        .click("Check the merge")
        .shows("headers only")
        .click("Compare values")
        .shows("12 of 12 targets as expected");
    browser.click("Share").click("Download as HTML").click("Save on this server");
    let saved = browser.value("input[aria-label^=Address]");
    assert!(browser.downloaded("shardlens-report.html").contains("mtp.fc"));
    browser.click_on(".spot.depth-7").shows("Difference").hides("Decoding");
    assert_eq!(browser.script("return document.querySelectorAll('canvas').length"), 3);

    browser.script("localStorage.clear()");
    browser.go(&saved).reload().shows("12 of 12 targets").shows("sender's claim");
    browser
        .go(&format!("file://{}", browser.downloads.path().join("shardlens-report.html").display()))
        .shows("12 of 12 targets");
    browser
        .go(server.url.as_str())
        .click("Shardlens")
        .shows("check-merge")
        .double_click("Revoke")
        .shows("will stop working")
        .click("Delete it")
        .hides("Saved reports")
        .go(&saved)
        .shows("revoked");

    let stacked = sandbox.serve(&fixture("quant/gguf_mixed/model.gguf"));
    browser
        .go(stacked.url.as_str())
        .click("blk.0.ffn_down_exps.weight")
        .type_in("input[type=number]", "2")
        .shows("slice 2, rows 0:20");
}
