use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::UnusedClaim;
use crate::manifest;

fn digest(seed: u8) -> String {
    hex::encode(Sha256::digest([seed]))
}

fn unused(text: &str) -> Vec<UnusedClaim> {
    manifest::read(text).unwrap().unused_claims(text)
}

/// The fields of `extra` that are unused beside a sound list, and whether each may be of a file.
fn beside_a_list(mut extra: Value) -> Vec<(String, bool)> {
    extra["files"] = json!([{ "path": "a.bin", "size": 7, "sha256": digest(0) }]);
    unused(&extra.to_string()).iter().map(|claim| (claim.field.clone(), claim.may_be_of_file())).collect()
}

#[test]
fn what_may_describe_a_file_is_reported_as_such() {
    let d = digest(1);
    let base64 = "47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=";
    for (extra, field) in [
        (json!({ "captures": [{ "index": 0, "sha256": d, "shape": [8, 4] }] }), "captures[].sha256"),
        (json!({ "captures": [{ "name": "hidden_0", "sha256": d, "shape": [8, 4] }] }), "captures[].sha256"),
        (json!({ "runs": { "run_1": { "md5": &d[..32] } } }), "runs.run_1.md5"),
        (json!({ "shard_hashes": [&d[..16]] }), "shard_hashes[]"),
        (json!({ "outputs": [d] }), "outputs[]"),
        (json!({ "tokenizer_sha256": base64 }), "tokenizer_sha256"),
        (json!({ "latents": [{ "index": 0, "bytes": 9 }] }), "latents[].bytes"),
        (json!({ "shards": [{ "shard": 0, "log_path": "0.log", "sha256": d }] }), "shards[].sha256"),
        (json!({ "pairs": [{ "left_path": "l.bin", "right_path": "r.bin", "sha256": d }] }), "pairs[].sha256"),
        // The listed file has the same content, but this is another file.
        (json!({ "copies": [{ "asset": "b.txt", "sha256": digest(0) }] }), "copies[].sha256"),
    ] {
        assert_eq!(beside_a_list(extra), [(field.to_owned(), true)]);
    }
}

#[test]
fn what_plainly_describes_something_else_is_only_named() {
    let d = digest(1);
    for (extra, field) in [
        (json!({ "git_commit": &d[..40] }), "git_commit"),
        (json!({ "sha": &d[..40] }), "sha"),
        (json!({ "config_path": "train.yaml", "config_hash": d }), "config_hash"),
        (json!({ "script": "train.py", "script_sha256": d }), "script_sha256"),
        (json!({ "source": { "repo": "org/model", "sha256": d } }), "source.sha256"),
        (json!({ "tensors": { "layers.0.weight": { "sha256": d } } }), "tensors.*.sha256"),
        (json!({ "merkle_root": d }), "merkle_root"),
        (json!({ "weight_bytes": 5 }), "weight_bytes"),
        (json!({ "more_files": [{ "path": "b.bin", "sha256": d, "crc32": "0a1b2c3d" }] }), "more_files[].crc32"),
    ] {
        assert_eq!(beside_a_list(extra), [(field.to_owned(), false)]);
    }
    let settings = json!({ "hidden_size": 64, "max_bytes": 9, "image": { "size": 224 }, "total_bytes": 7 });
    assert_eq!(beside_a_list(settings), []);
}

#[test]
fn indexes_and_checksum_lists_are_audited_too() {
    let index = json!({ "metadata": { "total_size": 8, "hashes": [digest(1)] }, "weight_map": { "w": "a.bin" } });
    assert_eq!(unused(&index.to_string()), [UnusedClaim::nameless_digests("metadata.hashes[]", 1)]);
    let list = format!("# commit {}\n{}  a.bin\n{}\n", &digest(3)[..40], digest(1), digest(2));
    assert_eq!(unused(&list), [UnusedClaim::nameless_digests("line 3", 1)]);
}

#[test]
fn a_message_names_the_place_and_the_fix() {
    let claim = UnusedClaim { list: Some("m.json".into()), ..UnusedClaim::nameless_digests("captures[].sha256", 4) };
    assert_eq!(
        claim.message(),
        "m.json: 4 digests in captures[].sha256 are not checked: no file could be named; \
         list each beside its file's `path`"
    );
}

/// Trees whose keys mean something to one reader or another. The leaf `"?"` stands for a digest.
fn any_tree() -> impl Strategy<Value = Value> {
    #[rustfmt::skip]
    const KEYS: &[&str] = &[
        "files", "shards", "deps", "outs", "layers", "weight_map", "shard_windows", "distribution", "@type", "metadata",
        "path", "name", "sha256", "hash", "digest", "size", "model_path", "model_sha", "source", "mediaType", "a.bin",
        "name_pattern", "shard", "raw_data", "basename", "contentUrl",
    ];
    let leaves = vec![json!("?"), json!("?"), json!("a.bin"), json!("b.txt"), json!("s{shard}.npy"), json!(7)];
    prop::sample::select(leaves).prop_recursive(4, 40, 5, |inner| {
        let fields = prop::collection::vec((prop::sample::select(KEYS), inner.clone()), 1..5);
        prop_oneof![1 => prop::collection::vec(inner, 1..3).prop_map(Value::from), 3 => fields.prop_map(Value::from_iter)]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_digest_is_dropped_silently(tree in any_tree()) {
        let (mut text, mut digests) = (json!([tree]).to_string(), Vec::new());
        if tree.is_object() {
            text = tree.to_string();
        }
        while text.contains('?') {
            digests.push(digest(digests.len() as u8));
            text = text.replacen('?', &digests[digests.len() - 1], 1);
        }
        let manifest = manifest::read(&text).unwrap();
        let claims = format!("{:?}", manifest.files);
        let dropped = digests.iter().filter(|digest| !claims.contains(&digest[..50])).count();
        let reported: usize = manifest.unused_claims(&text).iter().filter(|claim| claim.is_digest()).map(|claim| claim.count).sum();
        prop_assert!(reported >= dropped, "{text}");
    }
}
