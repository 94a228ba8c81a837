use serde_json::json;

use super::support::*;
use crate::check::ShowCheck;
use crate::checkpoint::Document;
use crate::request::Depth;
use crate::verdict::Code;
use crate::verdict::Severity::{Note, Warning};
use crate::verdict::Status::{Incomplete, Passed};

/// A model, and a manifest of it that also has `field`.
fn listed(field: &str, value: serde_json::Value) -> Files {
    let files = Files::default().with_model("m", &[weight("w", &[2], 0)]);
    let mut manifest = files.manifest_of("m");
    manifest[field] = value;
    files.with("m/list.json", manifest.to_string())
}

#[test]
fn the_coverage_counts_claims_and_states_the_depth() {
    let files = listed("note", json!("fine"));
    files.verify("m/list.json", Depth::Hash).verdict.is(Passed).covers("1 of 1 file; 2 of 2 claims; content hashed");
    let shallow = files.verify("m/list.json", Depth::Headers).verdict;
    shallow.is(Passed).covers("1 of 1 file; 1 of 1 claim, 1 more excluded; headers only");
}

#[test]
fn a_digest_of_no_named_file_leaves_the_check_incomplete() {
    let files = listed("captures", json!([{ "layer": 1, "sha256": "ab".repeat(32) }]));
    let verdict = files.verify("m/list.json", Depth::Hash).verdict;
    verdict.is(Incomplete).finds(Warning, Code::UnusedClaim, "captures[].sha256");
    files.verify("m/list.json", Depth::Headers).verdict.is(Passed).finds(Note, Code::UnusedClaim, "captures");

    let document = Document::parse(String::from_utf8(files.0["m/list.json"].clone()).unwrap()).unwrap();
    ShowCheck::new("list.json", &document).verdict.is(Incomplete).finds(Warning, Code::UnusedClaim, "captures");
}

#[test]
fn a_commit_is_no_claim_about_a_file() {
    listed("git_commit", json!("ab".repeat(20))).verify("m/list.json", Depth::Hash).verdict.is(Passed);
}
