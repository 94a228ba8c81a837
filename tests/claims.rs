//! Every claim of a manifest is checked, wherever in the document it lies.

use serde_json::{Value, json};

use crate::support::{Answer, Sandbox, sha256};

/// A folder in which each of these files holds its own name.
fn with_files(names: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    names.iter().for_each(|name| _ = sandbox.write(name, name));
    sandbox
}

fn verify(sandbox: &Sandbox, document: impl ToString) -> Answer {
    sandbox.write("list", document.to_string());
    sandbox.json("verify list")
}

/// The document passes as it is, and fails when any one of `names` changes.
#[track_caller]
fn checks_each(names: &[&str], document: impl ToString) {
    let (sandbox, document) = (with_files(names), document.to_string());
    let answer = verify(&sandbox, &document);
    assert_eq!(
        (&answer.0["status"], answer.list("files").len()),
        (&json!("passed"), names.len()),
        "{document} {answer:#?}"
    );
    for name in names {
        sandbox.write(name, name.to_uppercase());
        verify(&sandbox, &document).is("failed").finds("digest-mismatch", name);
        sandbox.write(name, name);
    }
}

fn record(name: &str) -> Value {
    json!({ "path": name, "sha256": sha256(name) })
}

#[test]
fn a_second_list_is_read_beside_that_of_any_family() {
    let first = sha256("s0.dat");
    for mut document in [
        json!({ "deps": [record("s0.dat")] }),
        json!({ "stages": { "train": { "outs": [record("s0.dat")] } } }),
        json!({ "name_template": "s{shard}.dat", "shards": [{ "shard": 0, "checksum": first }] }),
        json!({ "shards": [{ "raw_data": { "basename": "s0.dat", "hashes": { "sha256": first } } }] }),
        json!({ "@type": "Dataset", "distribution": [{ "contentUrl": "s0.dat", "sha256": first }] }),
        json!({ "weight_map": { "w": "s0.dat" }, "metadata": { "sha256": { "s0.dat": first } } }),
    ] {
        document["files"] = json!([record("b.bin")]);
        checks_each(&["s0.dat", "b.bin"], document);
    }
    checks_each(
        &["a.bin"],
        json!({ "metadata": { "sha256": { "a.bin": sha256("a.bin") } }, "weight_map": { "w": "a.bin" } }),
    );

    let sandbox = with_files(&["a.bin"]);
    verify(&sandbox, json!({ "files": [record("a.bin")], "shards": ["b.bin"] })).finds("missing-file", "b.bin");
    let merge =
        json!({ "shard_windows": { "m.safetensors": {} }, "files": [{ "path": "a.bin", "sha256": sha256("") }] });
    verify(&sandbox, merge).finds("digest-mismatch", "a.bin");
    let shown = verify(&sandbox, json!({ "files": [record("a.bin")], "deps": [record("z.py")] }));
    assert_eq!(shown.column("files", "name"), json!(["a.bin", "z.py"]));
}

#[test]
fn a_digest_one_level_down_belongs_to_its_record() {
    let (model, data) = (sha256("m.bin"), sha256("m.tar.gz"));
    for record in [
        json!({ "model": "M", "model_path": "m.bin", "metadata": {
            "model_sha": model, "model_bytes": 5, "tags": ["text"],
            "model_with_data_path": "m.tar.gz", "model_with_data_sha": data, "model_with_data_bytes": 8,
        } }),
        json!({ "path": "m.bin", "meta": { "sha256": model }, "archive": record("m.tar.gz") }),
        json!({ "file": "m.bin", "file_info": { "size": 5, "hash": model }, "data_path": "m.tar.gz", "data_sha256": data }),
        json!({ "model_path": "m.bin", "data_path": "m.tar.gz", "info": { "model_sha256": model, "data_sha256": data } }),
    ] {
        checks_each(&["m.bin", "m.tar.gz"], json!([record]));
    }
}

#[test]
fn a_record_keeps_its_own_digest_apart_from_its_source_s() {
    let (whole, piece) = (sha256("all.bin"), sha256("cut/0.bin"));
    for record in [
        json!({ "shard": "all.bin", "shard_lfs_sha256": whole, "byte_length": 9, "local_path": "cut/0.bin", "sha256": piece }),
        json!({ "file": "all.bin", "file_sha256": whole, "output_path": "cut/0.bin", "sha256": piece }),
        json!({ "path": "cut/0.bin", "sha256": piece, "source": "all.bin", "source_sha256": whole }),
        json!({ "path": "cut/0.bin", "sha256": piece, "source": record("all.bin") }),
    ] {
        let document = json!({ "pieces": [record] });
        checks_each(&["all.bin", "cut/0.bin"], &document);
        verify(&with_files(&["cut/0.bin"]), document).is("incomplete").finds("not-checked", "all.bin");
    }
    let (old, new) = (sha256("old/m.bin"), sha256("m.bin"));
    let namesakes = json!([{ "path": "m.bin", "sha256": new, "source_path": "old/m.bin", "source_sha256": old }]);
    checks_each(&["m.bin", "old/m.bin"], namesakes);
    let peers =
        json!([{ "shard": "all.bin", "shard_sha256": whole, "piece": "cut/0.bin", "piece_sha256": piece, "bytes": 9 }]);
    checks_each(&["all.bin", "cut/0.bin"], peers);
    let rivals = json!([{ "shard": "all.bin", "lfs_sha256": whole, "local_path": "cut/0.bin", "sha256": piece }]);
    verify(&with_files(&["cut/0.bin"]), rivals).lacks("digest-mismatch");
    let range = |offset| json!({ "file": "all.bin", "offset": offset, "sha256": sha256([offset]) });
    verify(&with_files(&["all.bin"]), json!([range(0), range(4)])).is("incomplete");
}

#[test]
fn a_digest_belongs_to_the_file_whose_key_shares_its_stem() {
    let source = sha256("old.pt");
    for key in ["source_checkpoint", "source_model_path", "sourceWeightsFile", "source_state_dict"] {
        let in_record = json!([{ "path": "m.bin", "sha256": sha256("m.bin"), key: "old.pt", "source_sha256": source }]);
        let beside_list = json!({ key: "old.pt", "source_sha256": source, "files": [record("m.bin")] });
        for document in [in_record, beside_list] {
            checks_each(&["m.bin", "old.pt"], &document);
            verify(&with_files(&["m.bin"]), document).is("incomplete").finds("not-checked", "old.pt");
        }
    }
    // Of two files, the digest could be either's.
    let two = json!({ "source_model": "old.pt", "source_data": "d.npy", "source_sha256": source, "files": [record("m.bin")] });
    verify(&with_files(&["m.bin", "old.pt", "d.npy"]), two).is("incomplete").finds("unused-claim", "source_sha256");
    let script = json!({ "source_script": "run.py", "source_sha256": source, "files": [record("m.bin")] });
    verify(&with_files(&["m.bin", "run.py"]), script).is("passed");
}

#[test]
fn every_path_of_a_record_is_looked_for() {
    let records = json!([{ "text_path": "a.txt", "tokens_path": "a.bin", "num_tokens": 10 }]);
    for (present, status) in [(&["a.txt", "a.bin"][..], "passed"), (&["a.txt"], "failed"), (&["a.bin"], "incomplete")] {
        let sandbox = with_files(present);
        sandbox.write("list", records.to_string());
        sandbox.json("verify list --depth headers").is(status);
    }
    for record in [
        json!({ "data_path": "x/a.bin", "label_path": "y/a.bin", "rows": 3 }),
        json!({ "tokens_file": "x/a.bin", "text_file": "y/a.txt" }),
    ] {
        assert_eq!(verify(&Sandbox::new(), json!([record])).list("files").len(), 2, "{record}");
    }
}

#[test]
fn the_path_of_a_log_is_no_shard() {
    let digest = sha256("s0.dat");
    for document in [
        json!({ "name_pattern": "s{shard}.dat", "shards": [{ "shard": 0, "sha256": digest, "log_path": "/jobs/0.out" }] }),
        json!({ "name_pattern": "s{shard}.dat", "log_pattern": "{shard}.txt", "shards": [{ "shard": 0, "sha256": digest }] }),
        json!({ "files": [{ "path": "s0.dat", "sha256": digest, "log_file": "run.jsonl" }] }),
        json!({ "files": [record("s0.dat")], "runs": [{ "path": "logs/run.log", "rows": 5 }] }),
        json!({ "files": [record("s0.dat")], "log": { "path": "run.txt", "lines": 90 } }),
        json!({ "files": [record("s0.dat")], "steps": [{ "log_path": "run.txt", "samples": 90 }] }),
    ] {
        checks_each(&["s0.dat"], document);
    }
    checks_each(
        &["train.log", "p.bin"],
        json!([record("train.log"), { "log_probs_path": "p.bin", "sha256": sha256("p.bin") }]),
    );
}

#[test]
fn a_script_s_columns_come_in_any_order() {
    let names = ["corpus-00000-of-00002-with-a-long-name.bin", "my file.bin"];
    let lines: [fn(&str, String, usize) -> String; 7] = [
        |name, digest, _| format!("{name} {digest}\n"),
        |name, digest, _| format!("{name}\tsha256:{digest}\r\n"),
        |name, digest, _| format!("{name},{digest}\n"),
        |name, digest, _| format!("{digest};{name}\n"),
        |name, digest, size| format!("{name}  {size}  {digest}\n"),
        |name, digest, size| format!("{digest} {size} {name}\n"),
        |name, digest, size| format!("{name} {digest} {size}\n"),
    ];
    for line in lines {
        checks_each(&names, names.map(|name| line(name, sha256(name), name.len())).concat());
    }
    checks_each(&["2024 a.bin"], format!("{}  2024 a.bin\n", sha256("2024 a.bin")));
    checks_each(&["a.bin"], format!("file rows sha256\na.bin 900 {}\n", sha256("a.bin")));
    checks_each(&["a.bin"], json!({ sha256("a.bin"): "a.bin" }));
}

#[test]
fn a_digest_that_names_no_file_leaves_the_result_incomplete() {
    let sandbox = with_files(&["m/a.bin"]);
    let files = json!([{ "path": "a.bin", "sha256": sha256("m/a.bin") }]);
    let nameless = json!({ "files": files, "captures": [{ "index": 0, "sha256": sha256("0") }] });
    let with_commit = json!({ "files": files, "git_commit": &sha256("0")[..40] });
    for (list, content, status, field) in [
        ("m/shardlens-manifest.json", nameless.to_string(), "incomplete", "captures[].sha256"),
        ("m/shardlens-manifest.json", with_commit.to_string(), "passed", "git_commit"),
        ("m/SHA256SUMS", format!("{}  a.bin\n{}\n", sha256("m/a.bin"), sha256("0")), "incomplete", "line 2"),
    ] {
        sandbox.write(list, content);
        for command in [format!("show {list}"), format!("verify {list}"), "verify m".to_owned()] {
            sandbox.json(&command).is(status).finds("unused-claim", field);
        }
    }
}
