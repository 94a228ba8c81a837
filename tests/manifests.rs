//! `show`: every family of manifest, however it was saved or pasted.

use base64::Engine;
use serde_json::{Value, json};

use crate::support::{Answer, Sandbox, sha256};

fn show(content: impl AsRef<[u8]>) -> Answer {
    let sandbox = Sandbox::new();
    sandbox.write("manifest", content);
    sandbox.json("show manifest")
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

fn files(answer: &Answer) -> Value {
    answer.list("files").iter().map(|file| json!([file["name"], file["size"], file["sha256"]])).collect()
}

#[test]
fn each_family_is_read() {
    let (a, md5) = (sha256("a"), &sha256("b")[..32]);
    let statement = json!({ "_type": "https://in-toto.io/Statement/v1", "subject": [{ "name": "m", "digest": { "sha256": sha256("all") } }],
        "predicate": { "resources": [{ "name": "w.bin", "digest": a, "algorithm": "sha256" }] } });
    let shard = json!({ "raw_data": { "basename": "s.mds", "bytes": 7, "hashes": { "sha256": a } }, "zip_data": null, "samples": 2, "format": "mds" });
    let cases = [
        ("file-list", json!({ "deep": { "items": [{ "relativePath": "w.bin", "sizeBytes": "7", "SHA256": a.to_uppercase() }] } }).to_string(), json!([["w.bin", 7, a]])),
        ("file-list", json!({ "files": { "w.bin": { "bytes": 7, "hash": format!("sha256:{a}") } } }).to_string(), json!([["w.bin", 7, a]])),
        ("file-list", json!([{ "file": r"d\w.bin", "sha256": base64(hex::decode(&a).unwrap()) }]).to_string(), json!([[r"d\w.bin", null, a]])),
        ("file-list", "{\"path\": \"x.bin\", \"size\": 1}\n{\"path\": \"y.bin\", \"size\": 2}\n".to_owned(), json!([["x.bin", 1, null], ["y.bin", 2, null]])),
        ("weight-index", json!({ "weight_map": { "t": "s1.bin", "u": "s1.bin" } }).to_string(), json!([["s1.bin", null, null]])),
        ("checksum-list", format!("{a} *w.bin\n"), json!([["w.bin", null, a]])),
        ("checksum-list", format!("SHA256 (w (1).bin) = {a}\nMD5 (v) = {md5}\n"), json!([["w (1).bin", null, a], ["v", null, null]])),
        ("lfs-pointer", format!("version https://git-lfs.github.com/spec/v1\noid sha256:{a}\nsize 7\n"), json!([[null, 7, a]])),
        ("oci", json!({ "schemaVersion": 2, "layers": [{ "mediaType": "x", "digest": format!("sha256:{a}"), "size": 7 }] }).to_string(), json!([[format!("sha256:{a}"), 7, a]])),
        ("mlc", json!({ "metadata": { "ParamSize": 1 }, "records": [{ "dataPath": "p_0.bin", "format": "raw-shard", "nbytes": 7, "md5sum": md5, "records": [{ "name": "t.w", "nbytes": 7 }] }] }).to_string(), json!([["p_0.bin", 7, null]])),
        ("tfjs", json!([{ "paths": ["g-shard1"], "weights": [{ "name": "t", "shape": [1], "dtype": "float32" }] }]).to_string(), json!([["g-shard1", null, null]])),
        ("mds", json!({ "version": 2, "shards": [shard] }).to_string(), json!([["s.mds", 7, a]])),
        ("web-dataset", json!({ "wids_version": 1, "shardlist": [{ "url": "s.tar", "nsamples": 2, "filesize": 7 }] }).to_string(), json!([["s.tar", 7, null]])),
        ("dataset-info", json!({ "builder_name": "b", "download_checksums": { "https://h.test/d.zip": { "num_bytes": 7, "checksum": a } } }).to_string(), json!([["https://h.test/d.zip", 7, a]])),
        ("dvc", format!("outs:\n- md5: {md5}\n  size: 7\n  path: w.bin\n"), json!([["w.bin", 7, null]])),
        ("croissant", json!({ "@type": "sc:Dataset", "@context": {}, "distribution": [{ "@type": "cr:FileObject", "name": "d.csv", "contentUrl": "d.csv", "contentSize": "7 B", "sha256": a }] }).to_string(), json!([["d.csv", 7, a]])),
        ("sigstore", json!({ "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "dsseEnvelope": { "payload": base64(statement.to_string()) } }).to_string(), json!([["w.bin", null, a]])),
    ];
    for (kind, text, expected) in cases {
        let answer = show(&text).is("passed");
        assert_eq!((&answer.0["kind"], files(&answer)), (&json!(kind), expected), "{text}");
        if kind == "sigstore" {
            answer.finds("not-checked", "signature");
        }
    }
}

#[test]
fn a_destination_goes_before_a_remote_path_and_an_attested_digest_is_one() {
    let a = sha256("a");
    for (record, name, digest) in [
        (json!({ "path": "release/w.bin", "destination": "loras/x.bin", "sha256": a }), "loras/x.bin", json!(a)),
        (json!({ "filename": "w.bin", "local_path": "m/w.bin", "sha256": a }), "m/w.bin", json!(a)),
        (json!({ "path": "w.bin", "local_path": "/home/me/w.bin", "sha256": a }), "w.bin", json!(a)),
        (json!({ "path": "w.bin", "sha256_verified": a }), "w.bin", json!(a)),
        (json!({ "path": "w.bin", "publishedChecksum": a }), "w.bin", json!(a)),
        (json!({ "path": "w.bin", "sha256": a, "sha256_verified": "2026-08-14" }), "w.bin", json!(a)),
        (json!({ "path": "w.bin", "checksum_verified": true }), "w.bin", Value::Null),
    ] {
        let answer = show(json!({ "files": [record] }).to_string()).is("passed");
        assert_eq!(files(&answer), json!([[name, null, digest]]), "{record}");
    }
    let sandbox = Sandbox::new();
    sandbox.write("loras/w.txt", "a");
    sandbox.write("list.json", json!([{ "path": "release/w.txt", "dest": "loras/", "sha256": a }]).to_string());
    sandbox.json("verify list.json").is("passed");
}

#[test]
fn names_may_count_from_the_folder_above_the_list() {
    let sandbox = Sandbox::new();
    sandbox.write("models/a.txt", "a");
    sandbox.write("models/deep/b.txt", "b");
    sandbox
        .shell("mkdir lists && sha256sum models/a.txt models/deep/b.txt | tee lists/all.txt > models/SHA256SUMS")
        .exits(0);
    let sources = ["models/SHA256SUMS", "models", "lists/all.txt"];
    for source in sources {
        sandbox.json(&format!("verify {source}")).is("passed").finds("renamed", "the folder above");
    }
    sandbox.shell(&format!("cd models && {} verify SHA256SUMS", crate::support::binary())).exits(0);
    sandbox.write("models/deep/b.txt", "c");
    for source in sources {
        sandbox.json(&format!("verify {source}")).is("failed").finds("digest-mismatch", "b.txt").lacks("missing-file");
    }
    // A copy that has lost a file is not passed on the strength of the original above it.
    sandbox.shell("cd models && sha256sum a.txt deep/b.txt > list && mkdir copy && cp list a.txt copy").exits(0);
    sandbox.json("verify models/copy/list").is("failed").finds("missing-file", "b.txt");
}

#[test]
fn files_are_found_however_a_script_lays_them_out() {
    let a = sha256("a");
    let (bare, whole) = (|name| json!([name, null, null]), |name| json!([name, 7, a]));
    let digested = |name| json!([name, null, a]);
    let file = |name| json!({ "file": name, "bytes": 7, "sha256": a });
    let cases = [
        (
            json!([{ "onnx": "e.onnx", "checkpoint": "e.pt", "url": "https://h.test/e.pt", "bytes": 7, "sha256": a }]),
            json!([whole("e.pt")]),
        ),
        (
            json!([{ "weights": "m.pt", "weights_sha256": a, "base": "b.pt", "base_sha256": a }]),
            json!([digested("m.pt"), digested("b.pt")]),
        ),
        (
            json!([{ "file": "m.onnx", "bytes": 7, "onnx_sha256": a, "source_sha256": sha256("b") }]),
            json!([whole("m.onnx")]),
        ),
        (
            json!({ "model_relpath": "m.gguf", "model_sha256": a, "config": "c.json", "config_sha256": a, "files": [file("t.json")] }),
            json!([digested("m.gguf"), digested("c.json"), whole("t.json")]),
        ),
        (
            json!({ "model": "m.pt", "model_sha256": a, "config_path": "c.yaml", "config_sha256": a }),
            json!([digested("m.pt"), digested("c.yaml")]),
        ),
        (json!({ "file": "q.bin", "sha256": a, "made_from": file("m.pt") }), json!([digested("q.bin"), whole("m.pt")])),
        (
            json!({ "train": { "source": "all.jsonl", "rows": 5, "shards": [file("0.jsonl")] } }),
            json!([whole("0.jsonl")]),
        ),
        (
            json!({ "files": ["a.bin", "b.bin"], "sizes": [7, 7], "sha256": [a, a] }),
            json!([whole("a.bin"), whole("b.bin")]),
        ),
        (
            json!([{ "dir": "x", "files": [file("w.bin")] }, { "dir": "y", "files": [file("w.bin")] }]),
            json!([whole("x/w.bin"), whole("y/w.bin")]),
        ),
        (
            json!([{ "title": "A", "name": "a", "file": { "path": "a.bin" }, "size": "1 234 567" }]),
            json!([["a.bin", 1_234_567, null]]),
        ),
        (
            json!({ "chunks": [{ "filename": "c.bin", "chunk_bytes": 7, "chunk_size": 2 }] }),
            json!([["c.bin", 7, null]]),
        ),
        (json!({ "models": [{ "filename": "a.gguf", "size_mb": 1.5, "sha256": null }] }), json!([bare("a.gguf")])),
        (json!({ "checkpoint_files": { "left": "l.pt" } }), json!([bare("l.pt")])),
        (json!({ "0.tar": 100 }), json!([bare("0.tar")])),
        (
            json!({ "tensors": [{ "name": "blk.0.attn.q", "bytes": 64, "sha256": a }], "splits": [{ "name": "train.v2", "rows": 9 }] }),
            json!([]),
        ),
    ];
    for (document, expected) in cases {
        assert_eq!(files(&show(document.to_string())), expected, "{document}");
    }
    for text in [
        format!("\"path\",bytes,sha256\r\n\"a,b.bin\",7,{a}\r\n"),
        format!("sep=;\nOur shards;;\n;;\nfile;size;sha256\na,b.bin;7;{a}\nTotal;7;\n"),
        format!("note,path,bytes,sha256\n\"two\nlines\",\"a,b.bin\",7,{a}\n"),
        format!(
            "common: &common\n  size: 7\nfiles:\n- <<: *common\n  path: a,b.bin\n  sha256: &sum {a}\nlatest: *sum\n"
        ),
        format!("sha256\tfile\tsize\n{a}\ta,b.bin\t7\n"),
        format!("| File | Size | SHA-256 |\n| --- | --: | --- |\n| `a,b.bin` | 7 | {a} |\n"),
        format!("name: x\nshape:\n  [1, 2]\nfiles:\n- path: a,b.bin\n  size: 7\n  sha256: {a}\n"),
    ] {
        assert_eq!(files(&show(&text).is("passed")), json!([whole("a,b.bin")]), "{text}");
    }
}

#[test]
fn a_listed_file_that_cannot_be_read_is_never_dropped() {
    let a = sha256("a");
    for text in [
        json!({ "files": { "a.bin": a, "b.bin": null } }).to_string(),
        json!({ "files": { "a.bin": a, "b.bin": "ERROR" } }).to_string(),
        json!({ "files": [{ "path": "a.bin", "sha256": a }, { "pth": "b.bin", "sha256": a }] }).to_string(),
        json!({ "files": [["a.bin", 1, a], ["b.bin", 1, a]] }).to_string(),
        json!({ "layers": [{ "mediaType": "x", "digest": format!("sha256:{a}") }, { "digest": format!("sha256:{}", sha256("b")) }] }).to_string(),
        json!({ "files": ["a.bin"], "sha256": [a, a] }).to_string(),
        format!("path,sha256\na.bin,{a}\nb.bin\n"),
        format!("path,sha256\na.bin,{a}\nsum,{a}\n"),
        format!("deadbeef  b.bin\n{a}  a.bin\n"),
        format!("files:\n- path: a.bin\n  sha256: {a}\n---\nfiles:\n- path: b.bin\n"),
    ] {
        let answer = show(&text).0;
        assert!(answer["status"] == "incomplete" || answer["files"].as_array().unwrap().len() == 2, "{text}");
    }
}

#[test]
fn any_way_of_saving_or_pasting_gives_the_clean_result() {
    let sandbox = Sandbox::with_demo();
    for name in ["conversion/nvfp4/conversion-report.json", "cache/cache_manifest.json", "merge/merge-report.json"] {
        let clean = String::from_utf8(sandbox.read(name)).unwrap();
        let utf16 =
            |order: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(order).collect::<Vec<u8>>();
        let texts = [
            format!("\u{feff}{clean}"),
            clean.replace('\n', "\r\n"),
            format!("report.json\n\n{clean}"),
            format!("```json\n{clean}```\n"),
            clean.lines().map(|line| format!("| {} |\n", line.trim())).collect(),
            clean
                .replacen('{', "{ // a comment\n /* another */ \"loss\": NaN, \"best\": -Infinity,", 1)
                .replace("\n}", ",\n}"),
        ];
        let expected = show(&clean);
        for content in
            texts.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)])
        {
            let answer = show(&content);
            assert_eq!(
                (files(&answer), &answer.0["findings"]),
                (files(&expected), &expected.0["findings"]),
                "{}",
                String::from_utf8_lossy(&content)
            );
        }
    }
}

#[test]
fn the_three_kinds_are_checked_against_themselves() {
    let sandbox = Sandbox::with_demo();
    sandbox.run("show conversion/nvfp4/conversion-report.json").exits(0).says("all exact in E4M3");
    sandbox
        .run("show cache/cache_manifest.json")
        .exits(0)
        .says("4 shards × 250 rows = 1,000 rows")
        .says("latents_s2.shard3of4.u16.npy");
    sandbox
        .json("show merge/merge-report.json")
        .is("passed")
        .finds("resharded", "4 of 4")
        .finds("size-changed", "147,536 bytes");
    sandbox
        .shell("sed 's/\"total_rows\": 1000/\"total_rows\": 999/' cache/cache_manifest.json | $S show - --json")
        .answer()
        .is("failed")
        .finds("total-mismatch", "999");
}

#[test]
fn only_a_total_that_describes_the_list_is_an_error() {
    let listed = json!([{ "path": "a.bin", "size": 1 }, { "path": "b.bin", "size": 2 }]);
    show(json!({ "total_bytes": 4, "files": listed }).to_string()).is("failed").finds("total-mismatch", "1 fewer");
    show("file,bytes\na.bin,1\nb.bin,2\nTotal,4\n").is("failed").finds("total-mismatch", "1 fewer");
    show(json!({ "verification": { "file_count": 9 }, "files": listed }).to_string())
        .is("passed")
        .finds("total-mismatch", "something else");
    let shards = json!([{ "file": "0.bin", "num_samples": 2, "num_tokens": 8 }]);
    show(json!({ "total_tokens": 9, "shards": shards }).to_string())
        .is("failed")
        .finds("total-mismatch", "tokens is 8");
}

#[test]
fn bad_input_names_the_file_and_the_cause() {
    for (content, cause) in [
        ("title\n{\n  \"a\": [1 2]\n}".to_owned(), "manifest: line 3, column 11"),
        (String::new(), "empty"),
        ("<!doctype html><html>".to_owned(), "web page"),
        ("[".repeat(100_000), "nest"),
    ] {
        show(content).is("incomplete").finds("unusable-input", cause);
    }
    show("{\"a\": 1}").is("incomplete").finds("no-file-list", "");
    let sandbox = Sandbox::new();
    sandbox.shell(r#"echo '{"a": {"b": 42}}' | $S show -"#).exits(2).says("    \"b\": 42");
    sandbox.json("show absent.json").is("incomplete").finds("unusable-input", "absent.json: No such file");
    sandbox.json("show").is("incomplete").finds("unusable-input", "required");
    std::fs::File::create(sandbox.path("huge.json")).unwrap().set_len(1 << 40).unwrap();
    sandbox.json("show huge.json").finds("unusable-input", "limit");
}

#[test]
fn text_from_files_cannot_steer_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.write("m.json", json!([{ "path": "a\u{1b}[2J.bin", "size": 1 }]).to_string());
    for command in ["show m.json", "verify m.json"] {
        assert!(!sandbox.run(command).says(r"a\u{1b}[2J.bin").stdout.contains('\u{1b}'));
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_shells_get_completions() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "m.json",
        Value::from_iter((0..9000).map(|n| json!({ "path": format!("file-{n}.bin"), "size": n }))).to_string(),
    );
    assert_eq!(sandbox.shell("$S show m.json | head -1").stderr, "");
    assert!(
        !sandbox
            .shell("NO_COLOR=1 script -qec \"$S show m.json\" /dev/null")
            .says("PASSED")
            .stdout
            .contains("\u{1b}[32m")
    );
    sandbox.shell("$S completions bash | bash -n && $S completions zsh").exits(0).says("check-merge");
}
