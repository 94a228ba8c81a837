//! `verify` and `manifest` on local files.

use serde_json::json;

use crate::support::hub::{COMMIT, git_blob};
use crate::support::tensors::{self, weight};
use crate::support::{Sandbox, read_json, sha256};

#[test]
fn one_bad_shard_does_not_hide_the_others() {
    let sandbox = Sandbox::with_demo();
    sandbox.shell("cd conversion/nvfp4; rm model-00001*; mv conversion-report.json ../..").exits(0);
    let verify =
        |more| sandbox.json(&format!("verify conversion-report.json --root conversion/nvfp4 {more}")).is("failed");
    let answer = verify("")
        .finds("missing-file", "00001")
        .finds("digest-mismatch", "00003")
        .finds("truncated", "20,000")
        .finds("size-meaning", "payload");
    assert_eq!(
        answer.column("files", "status"),
        json!(["failed", "passed", "failed", "passed", "passed", "failed", "passed", "passed"])
    );
    assert_eq!(verify("--depth headers").lacks("digest-mismatch").0["bytes_hashed"], 0);
}

#[test]
fn sizes_and_counts_are_checked() {
    let (sandbox, content) = (Sandbox::new(), tensors::file(&[weight("w", &[5, 2], 0)]));
    sandbox.write("a.safetensors", &content);
    let verify = |claim: serde_json::Value| {
        sandbox.write("m.json", json!({ "shards": [claim] }).to_string());
        sandbox.json("verify m.json --depth headers")
    };
    verify(json!({ "file": "a.safetensors", "bytes": content.len(), "keys": 1 })).is("passed");
    verify(json!({ "file": "a.safetensors", "bytes": 40, "rows": 5 })).is("passed");
    verify(json!({ "file": "a.safetensors", "bytes": 41, "keys": 2 }))
        .is("failed")
        .finds("size-mismatch", "41")
        .finds("count-mismatch", "1 key");
    verify(json!({ "file": "a.safetensors", "rows": 6 })).finds("count-mismatch", "5 rows");
    verify(json!({ "file": "a.safetensors", "rows": 5 }));
    sandbox.json("verify m.json").is("incomplete").finds("not-checked", "no digest");
}

#[test]
fn an_absent_pinned_input_is_not_checked_until_it_is_mapped() {
    let sandbox = Sandbox::with_demo();
    sandbox.json("verify cache/cache_manifest.json").is("passed");
    let pinned = read_json(sandbox.path("cache/cache_manifest.json"))["encoder"]["path"]
        .as_str()
        .unwrap()
        .replace("/encoder.safetensors", "");
    sandbox.shell("mv cache/inputs moved").exits(0);
    sandbox.json("verify cache/cache_manifest.json").is("incomplete").finds("not-checked", "--map");
    sandbox.json(&format!("verify cache/cache_manifest.json --map {pinned}=moved")).is("passed");
    sandbox.json(&format!("verify cache/cache_manifest.json --map {pinned}=gone")).finds("not-checked", "gone/encoder");
    sandbox.json("verify cache/cache_manifest.json --map /other=moved").finds("not-checked", "no --map matches");
}

#[test]
fn a_folder_without_digests_points_to_its_report() {
    let sandbox = Sandbox::with_demo();
    sandbox.json("verify conversion/nvfp4").finds("next-step", "nvfp4/conversion-report.json");
    sandbox.json("verify conversion/mxfp4").is("incomplete").lacks("next-step");
}

#[test]
fn every_algorithm_verifies() {
    let sandbox = Sandbox::new();
    let digests = [
        ("sha1", "a9993e364706816aba3e25717850c26c9cd0d89d"),
        ("md5", "900150983cd24fb0d6963f7d28e17f72"),
        ("blake3", "6437b3ac38465133ffb63b75273a8db548c558465d79db03fd359c6cd5bd9d85"),
        ("git_blob_id", "f2ba8f84ab5c1bce84a7b441cb1959cfc7093b7f"),
        ("checksum", &sha256("abc")),
        ("sha256", &sha256("abc")[..16]),
    ];
    for (field, digest) in digests {
        sandbox.write("m.json", json!([{ "path": "f.dat", field: digest }]).to_string());
        sandbox.write("f.dat", "abc");
        sandbox.json("verify m.json").is("passed");
        sandbox.write("f.dat", "abd");
        sandbox
            .json("verify m.json")
            .is("failed")
            .finds("digest-mismatch", if field == "checksum" { "(guessed)" } else { "f.dat" });
    }
}

#[test]
fn hub_downloads_verify_offline() {
    let (sandbox, weights) = (Sandbox::new().with("HF_HUB_OFFLINE", "1"), tensors::file(&[weight("w", &[4], 0)]));
    let repository = "home/.cache/huggingface/hub/models--org--repo";
    sandbox.write(&format!("{repository}/refs/main"), COMMIT);
    for (name, content, id) in
        [("model.safetensors", &weights[..], sha256(&weights)), ("config.json", b"{}", git_blob(b"{}"))]
    {
        sandbox.write(&format!("{repository}/blobs/{id}"), content);
        sandbox.link(&format!("{repository}/snapshots/{COMMIT}/{name}"), &format!("../../blobs/{id}"));
        sandbox.write(&format!("local/{name}"), content);
        sandbox.write(&format!("local/.cache/huggingface/download/{name}.metadata"), format!("{COMMIT}\n{id}\n1.0\n"));
    }
    let sources = [repository, "hf://org/repo", "local"];
    sources
        .iter()
        .for_each(|source| assert_eq!(sandbox.json(&format!("verify {source}")).is("passed").list("files").len(), 2));
    let snapshot = sandbox.path(&format!("{repository}/snapshots/{COMMIT}"));
    sandbox.serve(&snapshot).report(json!({ "kind": "verify", "source": snapshot })).is("passed");
    sandbox.write(&format!("{repository}/blobs/{}", git_blob(b"{}")), "[]");
    sandbox.write("local/config.json", "[]");
    sources
        .iter()
        .for_each(|source| _ = sandbox.json(&format!("verify {source}")).finds("digest-mismatch", "config.json"));
}

#[test]
fn a_merge_report_has_its_windows_recomputed() {
    let sandbox = Sandbox::with_demo();
    sandbox
        .json("verify merge/merge-report.json")
        .is("incomplete")
        .finds("windows-agree", "4 shards")
        .finds("next-step", "shardlens check-merge");
    sandbox.shell("cp merge/base/model-00002* merge/merged").exits(0);
    sandbox
        .json("verify merge/merge-report.json")
        .is("failed")
        .finds("window-mismatch", "head window now equals")
        .finds("size-mismatch", "00002");
}

#[test]
fn a_written_manifest_verifies_and_never_lists_itself() {
    let sandbox = Sandbox::new();
    sandbox.three_shards("m");
    sandbox.write("m/sub/odd\nname", "x");
    for _ in 0..2 {
        sandbox.run("manifest m --output m/list.json").exits(0);
        assert_eq!(sandbox.json("verify m/list.json").is("passed").list("files").len(), 5);
    }
    assert_eq!(read_json(sandbox.path("m/list.json"))["version"], 1);
    sandbox
        .shell("$S manifest m --format sha256sums > m/SHA256SUMS && cd m && sha256sum --strict -c SHA256SUMS")
        .exits(0);
    sandbox.json("verify m").is("passed");
    sandbox.shell("sed 's/$/ /' m/SHA256SUMS | $S verify - --root m").exits(0);
    sandbox
        .shell("mkfifo m/pipe; $S manifest m -o out.json; test $? = 2 -a ! -e out.json")
        .exits(0)
        .says("m/pipe: it is a FIFO");
}

#[test]
fn a_copied_manifest_with_absolute_paths_checks_the_copy() {
    let sandbox = Sandbox::new();
    sandbox.write("original/a", "a");
    sandbox.shell("sha256sum $PWD/original/a > original/SHA256SUMS; cp -r original copy; echo >> copy/a").exits(0);
    for source in ["/SHA256SUMS", ""] {
        sandbox.json(&format!("verify original{source}")).is("passed");
        sandbox.json(&format!("verify copy{source}")).finds("digest-mismatch", "");
    }
}

#[test]
fn a_digest_alone_is_of_the_file_beside_it() {
    let sandbox = Sandbox::new();
    sandbox.write("m/a.dat.sha256", sha256("a") + "\n");
    for (content, status) in [("a", "passed"), ("b", "failed")] {
        sandbox.write("m/a.dat", content);
        ["m", "m/a.dat.sha256"].iter().for_each(|source| _ = sandbox.json(&format!("verify {source}")).is(status));
    }
}

#[test]
fn files_are_found_under_windows_paths_in_their_groups_folder_and_unpacked() {
    let sandbox = Sandbox::new();
    sandbox.write("d/s.mds", "a");
    let form = |name, content| json!({ "basename": name, "bytes": 1, "hashes": { "sha256": sha256(content) } });
    for document in [
        json!([{ "path": r"C:\runs\d\s.mds", "sha256": sha256("a") }]),
        json!({ "folder": "d", "files": { "s.mds": sha256("a") } }),
        json!({ "shards": [{ "raw_data": form("d/s.mds", "a"), "zip_data": form("d/s.mds.zstd", "z") }] }),
    ] {
        sandbox.write("m.json", document.to_string());
        assert_eq!(sandbox.json("verify m.json").is("passed").0["bytes_hashed"], 1, "{document}");
    }
}
