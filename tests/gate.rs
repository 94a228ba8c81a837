//! A receipt as the gate of a release: it never passes what would fail without it, and overlooks no file.

use serde_json::json;

use crate::receipts::{layers, with_receipt};
use crate::support::Sandbox;
use crate::support::hub::Hub;

const GATE: &str = "verify m/shardlens-manifest.json --strict";

fn with_receipt_in_folder() -> Sandbox {
    let sandbox = with_receipt();
    sandbox.shell("cp receipt.json m/shardlens-manifest.json").exits(0);
    sandbox
}

#[test]
fn the_gate_notices_every_file_that_was_added() {
    let sandbox = with_receipt_in_folder();
    sandbox.write("m/.cache/huggingface/download/config.json.metadata", "");
    sandbox.json(GATE).is("passed");
    for name in [
        ".env",
        "sub/.hidden/run.py",
        "SHA256SUMS",
        "weights.sha256",
        "sub/shardlens-manifest.json",
        ".cache/huggingface/modules/run.py",
        "sub/.cache/huggingface/download/model.safetensors",
        "model.safetensors.incomplete",
    ] {
        sandbox.write(&format!("m/{name}"), "x");
        sandbox.json(GATE).is("failed").finds("unlisted-file", name);
        sandbox.shell(&format!("rm m/{name}")).exits(0);
    }
    for target in ["config.json", "nowhere"] {
        sandbox.link("m/link", target);
        sandbox.json(GATE).is("failed").finds("unlisted-file", "link");
        sandbox.shell("rm m/link").exits(0);
    }
}

#[test]
fn the_gate_stays_shut_where_no_folder_can_be_listed() {
    let sandbox = with_receipt_in_folder();
    let server = Hub::serve(&sandbox.path("m"));
    let command = format!("verify {}", server.file("shardlens-manifest.json"));
    sandbox.json(&command).is("passed").finds("unlisted-file", "cannot be listed");
    sandbox.json(&format!("{command} --strict")).is("incomplete");
}

#[test]
fn the_shards_that_a_resharded_copy_lacks_are_excluded_and_not_passed() {
    let sandbox = with_receipt();
    sandbox.model("single", &layers());
    sandbox.shell("cp m/config.json single").exits(0);
    let answer = sandbox.json("verify receipt.json --root single").is("passed");
    assert_eq!(answer.column("files", "status"), json!(["passed", "excluded", "excluded", "excluded"]));
}
