//! Receipts and fingerprints on a page that has no server, and with one.

use super::{LINK, static_site};
use crate::fingerprint::by_definition;
use crate::receipts::{layers, with_receipt};
use crate::support::browser::Browser;
use crate::support::tensors::{self, shard_name, weight};

#[test]
fn a_receipt_from_a_link_is_shown_compared_and_passed_on() {
    let sandbox = with_receipt();
    let mut changed = layers();
    changed[4] = weight(&changed[4].name, &[8, 8], 99);
    sandbox.model("other", &changed);
    sandbox.run("manifest other --tensors -o other.json").exits(0);
    let (host, page) = static_site(&sandbox);
    let shown = sandbox.json(&format!("show receipt.json --viewer-url {page}"));

    let browser = Browser::open(shown.0["link"].as_str().unwrap());
    browser.shows(&by_definition(&layers())).screenshot("receipt");
    browser.click("Fingerprint").shows("model.layers.5.weight").screenshot("receipt-tensors");
    browser.click("Compare").type_in("input[name=other]", &format!("{}\n", host.file("other.json")));
    browser.shows("1 changed, 5 identical (by their digests)").screenshot("receipts-compared");
    let link = browser.click("Share").value(LINK);
    Browser::open(&link).shows("1 changed, 5 identical").click("Fingerprint").shows(&by_definition(&layers()));
}

#[test]
fn a_dropped_folder_is_fingerprinted_and_its_damaged_tensor_named() {
    let sandbox = with_receipt();
    let (_host, page) = static_site(&sandbox);
    let browser = Browser::open(&page);
    browser.shows("no server").drop_folder(&sandbox.path("m")).click("Fingerprint").click("Hash all tensors");
    browser.shows(&by_definition(&layers()));

    let mut first = layers()[..3].to_vec();
    first[1].data[0] ^= 1;
    sandbox.write(&format!("m/{}", shard_name(1, 2)), tensors::file(&first));
    sandbox.shell("cp receipt.json m/shardlens-manifest.json").exits(0);
    let browser = Browser::open(&page);
    browser
        .shows("no server")
        .drop_folder(&sandbox.path("m"))
        .has_verdict("failed")
        .shows("model.layers.1.weight: its values");
}

#[test]
fn a_server_computes_a_fingerprint_that_outlives_a_reload() {
    let sandbox = with_receipt();
    let server = sandbox.serve("m");
    let browser = Browser::open(server.url.as_str());
    browser.click("Fingerprint").click("Hash all tensors").shows(&by_definition(&layers())).screenshot("fingerprint");
    browser.reload().shows(&by_definition(&layers()));
}
