//! Dropped files and folders, on a page that has no server.

use super::static_site;
use super::verdict::{corrupt, sound_model};
use crate::support::Sandbox;
use crate::support::browser::Browser;
use crate::support::tensors::{shard_name, weight};

#[test]
pub fn no_file_of_an_earlier_drop_stands_in_for_a_missing_one() {
    let sandbox = Sandbox::new();
    let manifest = sound_model(&sandbox, "good/m");
    sandbox
        .shell(&format!("cp -r good copy && rm copy/m/{} copy/m/shardlens-manifest.json", shard_name(2, 3)))
        .exits(0);
    let (_host, page) = static_site(&sandbox);
    let browser = Browser::open(&page);
    browser.shows("no server").drop_folder(&sandbox.path("good/m")).has_verdict("passed").screenshot("dropped");
    browser.drop_files(&[manifest]).has_verdict("no faults so far");
    browser
        .drop_folder(&sandbox.path("copy/m"))
        .has_verdict("failed")
        .shows("1 failed, 3 passed")
        .shows("missing-file");
    // The folder above holds the files too.
    browser.drop_folder(&sandbox.path("good")).has_verdict("passed").back().has_verdict("failed");
}

#[test]
fn a_copy_is_checked_against_the_open_manifest_and_not_its_own() {
    let sandbox = Sandbox::new();
    let manifest = sound_model(&sandbox, "m");
    sandbox.three_shards("copy");
    corrupt(&sandbox, &format!("copy/{}", shard_name(1, 3)));
    sandbox.shell("cd copy && sha256sum model* > SHA256SUMS").exits(0);
    let (_host, page) = static_site(&sandbox);
    let browser = Browser::open(&page);
    browser.shows("no server").drop_files(&[manifest]).has_verdict("no faults so far");
    browser.drop_folder(&sandbox.path("copy")).has_verdict("failed").shows("digest-mismatch");
    browser.shows("not their own SHA256SUMS").screenshot("own-list").click("Open them by themselves");
    browser.shows("Folder").has_verdict("passed");
}

#[test]
fn a_dropped_folder_gets_the_verdict_of_the_command_line() {
    let sandbox = Sandbox::with_demo();
    // Its list of digests is right, but its index needs a shard that is not there.
    sandbox.three_shards("lacking");
    sandbox.shell(&format!("cd lacking && rm {} && sha256sum model* > SHA256SUMS", shard_name(3, 3))).exits(0);
    let (_host, page) = static_site(&sandbox);
    let browser = Browser::open(&page);
    // Its tensors are those of its receipt, in other files.
    sandbox.three_shards("resharded");
    sandbox
        .shell("$S manifest resharded --tensors -o resharded/shardlens-manifest.json && rm resharded/model*")
        .exits(0);
    sandbox.model("resharded", &[0, 1, 2].map(|n| weight(&format!("layers.{n}.weight"), &[40, 32], n)));
    for (folder, status, word) in [
        ("cache", "passed", "passed"),
        ("conversion/nvfp4", "failed", "failed"),
        ("lacking", "failed", "failed"),
        ("resharded", "passed", "passed with warnings"),
    ] {
        let files = sandbox.json(&format!("check {folder}")).is(status).list("files").len();
        browser.click("Shardlens").shows("no server").drop_folder(&sandbox.path(folder));
        browser.shows(&format!("Of {files} files")).has_verdict(word);
    }
}

#[test]
fn a_pinned_input_can_be_dropped_after_the_shards() {
    let sandbox = Sandbox::with_demo();
    sandbox.shell("mv cache/inputs inputs").exits(0);
    let (_host, page) = static_site(&sandbox);
    let browser = Browser::open(&page);
    browser.shows("no server").drop_folder(&sandbox.path("cache")).shows("1 not checked").has_verdict("incomplete");
    browser
        .click("Open the report")
        .shows("Row arithmetic")
        .drop_files(&[sandbox.path("inputs/encoder.safetensors")])
        .has_verdict("passed")
        .shows("matches 1 listed path");
}
