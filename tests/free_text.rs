//! Only what is understood is shared, and the sender may add the rest.

use proptest::prelude::*;
use serde_json::{Value, json};
use shardlens_shared::manifest;
use shardlens_shared::share::Bundle;

use crate::sharing::unpack;
use crate::support::tensors::{floats, weight, with_header};
use crate::support::{Sandbox, fixture, seeded, sha256};

/// All that `command` sends, in every way that it can. The command itself must have come to a result.
#[track_caller]
fn sent(sandbox: &Sandbox, command: &str) -> String {
    let answer =
        sandbox.json(&format!("{command} --link --save --html o.html --markdown o.md --bundle o.json --table o.csv")).0;
    assert!(answer["saved"].is_string(), "{command}: {answer:#}");
    let id = answer["saved"].as_str().unwrap().rsplit('=').next().unwrap();
    let files = ["o.html", "o.md", "o.json", "o.csv", &format!("state/reports/{id}.json")];
    let written = files.map(|name| String::from_utf8(sandbox.read(name)).unwrap());
    json!(unpack(&answer["link"])).to_string() + &written.concat()
}

/// Manifests of each syntax and of several families, with `text` wherever people write, and under `key`.
fn manifests(key: &str, text: &str) -> Vec<String> {
    let digest = sha256("a");
    let record = json!({ "path": "a.bin", "size": 1, "sha256": digest, key: text });
    let blob =
        json!({ "mediaType": text, "digest": format!("sha256:{digest}"), "size": 1, "annotations": { key: text } });
    let trees = [
        json!({ key: text, "argv": ["x", text], "env": { key: text }, format!("{text} too"): 1, "files": [record] }),
        json!({ "note": text, "source_revision": text, "shards_written": 1, "shard_reports": [record] }),
        json!({ "dtype": format!("{text} too"), "a_pattern": "a{shard}.npy", "a_fields": [text], "shards": [{ "shard": 0, "rows": text }] }),
        json!({ key: text, "base": "b", "out": "o", "shard_windows": { "a.bin": { "size_base": 1, key: text } } }),
        json!({ "metadata": { key: text }, "weight_map": { "w": "a.safetensors" } }),
        json!({ "layers": [blob] }),
        json!({ "files": [record, { "path": "b.bin", "size": text, "sha256": text }, { "path": "c.bin", "md5": format!("{text}:x") }] }),
        json!({ "a_pattern": "a{shard}", "shards": [{ "shard": 0 }], "b_template": format!("say {text} {{x}}"), "run": { key: format!("go {text} a.npz") } }),
        json!({ format!("{text} too"): digest, format!("{text} as well"): "a.bin", "files": [record, { "url": format!("https://h.test/b.bin#{}", text.replace(' ', "+")), "size": 1 }] }),
        json!({ key: { "no": ["list", text] } }),
    ];
    let quoted = json!(text);
    let lines = [
        format!("# {text}\n{key}: {quoted}\nfiles:\n  - path: a.bin\n    size: 1\n"),
        format!("# {text}\n{digest}  a.bin\n"),
        format!("path,size,{key}\na.bin,1,{quoted}\n"),
        format!("{text}\n{}", json!([record])),
    ];
    trees.iter().map(Value::to_string).chain(lines).collect()
}

fn gguf(strings: &[(&str, &str)]) -> Vec<u8> {
    let spell = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let mut bytes = [&b"GGUF\x03\0\0\0"[..], &1u64.to_le_bytes(), &(strings.len() as u64).to_le_bytes()].concat();
    for (name, value) in strings {
        bytes.extend([spell(name), 8u32.to_le_bytes().into(), spell(value)].concat());
    }
    // One tensor, of one axis and one F32, at the start of the data.
    bytes.extend([&spell("w")[..], &1u32.to_le_bytes(), &1u64.to_le_bytes(), &[0; 12]].concat());
    bytes.resize(bytes.len().next_multiple_of(32), 0);
    [bytes, 1f32.to_le_bytes().into()].concat()
}

/// Models in the folders `a` and `b`, whose free text differs, and broken ones in `c`.
fn write_models(sandbox: &Sandbox, key: &str, text: &str) {
    for (folder, text) in [("a", text.to_owned()), ("b", format!("{text} too"))] {
        let tensor = json!({ "dtype": "F32", "shape": [2], "data_offsets": [0, 8] });
        let header = json!({ "__metadata__": { key: text }, "w": tensor });
        sandbox.write(&format!("{folder}/model.safetensors"), with_header(&header, 8));
        let config = json!({ key: text, "_name_or_path": text, "architectures": [format!("{text} too")], "id2label": { "0": text } });
        sandbox.write(&format!("{folder}/config.json"), config.to_string());
        sandbox.write(&format!("{folder}/tokenizer_config.json"), json!({ "chat_template": text }).to_string());
        let strings = [
            ("general.architecture", "llama"),
            ("general.name", &text),
            ("tokenizer.ggml.model", "gpt2"),
            ("tokenizer.chat_template", &text),
            (key, &text),
        ];
        sandbox.write(&format!("{folder}.gguf"), gguf(&strings));
    }
    sandbox.write("c/text.safetensors", format!("{text} is all that came"));
    sandbox.write("c/page.safetensors", format!("<html><title>{text}</title>"));
    sandbox.write("c/header.safetensors", with_header(&json!({ "w": text }), 0));
    sandbox.write("c/align.gguf", gguf(&[("general.alignment", text)]));
    sandbox.write("c/config.json", format!("{{\"{key}\": {text}"));
    // A pickle of `{key: [text]}`.
    let spell = |text: &str| [b"X", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat();
    sandbox.write("c/saved.pt", [&b"\x80\x02}"[..], &spell(key), b"]", &spell(text), b"as."].concat());
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(3) })]

    #[test]
    fn text_that_is_planted_anywhere_is_in_no_export(
        key in "comment|command|author|x_[a-z]{4}",
        marker in "zq[a-z0-9]{8}",
        before in "|run --name |a=",
        after in "| and more|/x",
    ) {
        let (sandbox, text) = (Sandbox::new(), format!("{before}{marker}{after}"));
        let mut commands = Vec::new();
        for (n, manifest) in manifests(&key, &text).iter().enumerate() {
            sandbox.write(&format!("m{n}.txt"), manifest);
            commands.extend(["show", "verify"].map(|command| format!("{command} m{n}.txt")));
        }
        write_models(&sandbox, &key, &text);
        let of_models = ["peek a", "peek a.gguf", "peek c", "scan c", "diff a b", "diff a.gguf b.gguf", "check-conversion a b.gguf"];
        commands.extend(of_models.map(str::to_owned));
        let leak = |command: &String| {
            let all = sent(&sandbox, command);
            let start = all.find(&marker)?.saturating_sub(100);
            Some(format!("{command}: {}", String::from_utf8_lossy(&all.as_bytes()[start..start + 110])))
        };
        prop_assert_eq!(commands.iter().filter_map(leak).collect::<Vec<_>>(), Vec::<String>::new());
        for command in ["show m0.txt", "peek a.gguf", "scan c"] {
            let all = sent(&sandbox, &format!("{command} --include all"));
            prop_assert!(all.contains(&marker), "{}", command);
        }
    }
}

#[test]
fn the_sender_sees_what_was_left_out_and_adds_some_of_it() {
    let sandbox = Sandbox::new();
    let files = json!([{ "path": "https://me:S3CRET@h.test/a.bin?signature=S3CRET", "size": 1 }]);
    let manifest = json!({ "note": "hello", "argv": ["--hub-token", "S3CRET"], "seed": 7, "files": files });
    sandbox.write("m.json", manifest.to_string());
    sandbox.run("show m.json --link").exits(0).says("free text is left out: note, argv, document").says("--include");

    let answer = sandbox.json("show m.json --bundle b.json --include argv").0;
    assert_eq!(answer["left_out"], json!(["note", "document"]));
    let taken_out = ["the value of --hub-token", "the credentials in a URL", "the query of a URL"];
    assert_eq!(answer["redacted"], json!([&["the value of note", "the document as written"][..], &taken_out].concat()));
    // What was added stays when the bundle is shared again.
    let bundle = unpack(&sandbox.json("share b.json").0["link"]);
    let read = manifest::read(bundle.manifest().unwrap()).unwrap();
    assert_eq!(json!(read.facts), json!([["argv", r#"["--hub-token","REDACTED"]"#], ["seed", "7"]]));
    assert_eq!((read.files[0].label(), bundle.document()), ("https://h.test/a.bin", None));

    let all = sent(&sandbox, "show m.json --include all");
    assert!(all.contains("hello") && all.contains("As written") && !all.contains("S3CRET"), "{all}");
    sandbox.run("show m.json --link --include nose").says("--include nose adds nothing");
}

#[test]
fn the_server_saves_only_what_is_understood_or_was_included() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve("");
    let manifest = json!({ "note": "hello", "setup": "login S3CRET", "files": [{ "path": "a.bin", "size": 1 }] });
    let saved =
        server.json("POST", "reports", json!({ "name": "m", "manifest": manifest.to_string(), "included": ["note"] }));
    let text = server.get(&format!("saved/{}", saved["id"].as_str().unwrap())).1;
    assert!(text.contains("a.bin") && text.contains("hello") && !text.contains("S3CRET"), "{text}");
}

#[test]
fn names_of_tensors_and_files_are_never_altered() {
    let sandbox = Sandbox::new();
    let names = [&format!("hf_{}.weight", "a".repeat(34)), "/params/layer_0/kernel", "api_key=x.weight"];
    let file = format!("sk-{}.safetensors", "b".repeat(32));
    sandbox
        .write(&format!("m/{file}"), crate::support::tensors::file(&names.map(|name| floats(name, &[1], &[f32::NAN]))));
    sandbox.model("n", &[weight("other", &[1], 0)]);
    for command in ["peek m", "scan m", "diff m n", "fingerprint m"] {
        let all = sent(&sandbox, &format!("{command} --strip-paths --include all"));
        let table = String::from_utf8(sandbox.read("o.csv")).unwrap();
        assert!(names.iter().all(|name| table.contains(name)), "{command}: {table}");
        assert!(!all.contains("REDACTED") && !all.contains(&sandbox.path("")), "{command}");
        assert_eq!(all.matches("/kernel").count(), all.matches("_0/kernel").count(), "{command}");
    }
    assert!(sent(&sandbox, "peek m").contains(&file));
}

#[test]
fn models_that_are_listed_by_absolute_paths_bring_no_folder_into_their_tensors_names() {
    let sandbox = Sandbox::new();
    let record = |folder| json!({ "path": sandbox.model(folder, &[weight("w", &[1], 0)]) });
    let files = ["me/first/final", "me/second/final"].map(record);
    sandbox.write("m.json", json!({ "files": files }).to_string());
    assert_eq!(sandbox.json("scan m.json").column("tensors", "name"), json!(["first/final/w", "second/final/w"]));
    for command in ["peek", "scan", "fingerprint"] {
        assert!(!sent(&sandbox, &format!("{command} m.json --strip-paths")).contains(&sandbox.path("")), "{command}");
    }
}

/// Shares the manifest at `path`, and holds what a reader gets against what the sender had.
#[track_caller]
pub fn assert_survives_sharing(sandbox: &Sandbox, path: &str, options: &str) {
    let shown = sandbox.json(&format!("show {path} --link")).0;
    let bundle: Bundle = unpack(&shown["link"]);
    assert_eq!(json!(bundle.status()), shown["status"], "{path}");
    let copy = sandbox.write(&format!("received/{}", path.rsplit('/').next().unwrap()), bundle.manifest().unwrap());
    let received = sandbox.json(&format!("show {copy}")).0;
    for field in ["status", "kind", "totals", "columns", "fingerprint"] {
        assert_eq!(received[field], shown[field], "{field} of {path}");
    }
    let without_query = |mut file: Value| {
        file["name"] = json!(file["name"].as_str().and_then(|name| name.split('?').next()));
        file
    };
    let files = |answer: &Value| Vec::from_iter(answer["files"].as_array().unwrap().iter().cloned().map(without_query));
    assert_eq!(files(&received), files(&shown), "{path}");
    let outcome = |source: &str| {
        let verified = sandbox.json(&format!("verify {source} {options}"));
        (verified.column("files", "status"), verified.column("findings", "code"), verified.0["manifest_id"].clone())
    };
    assert_eq!(outcome(&copy), outcome(path), "{path}");
}

#[test]
fn a_reader_verifies_against_a_shared_manifest_as_its_sender_does() {
    let sandbox = Sandbox::with_demo();
    sandbox.run("manifest merge/base --tensors -o receipt.json").exits(0);
    let unused = json!({ "files": [{ "path": "config.json" }], "captures": [{ "sha256": sha256("x") }] });
    sandbox.write("unused.json", unused.to_string());
    for (path, root) in [
        ("conversion/nvfp4/conversion-report.json", "conversion/nvfp4"),
        ("conversion/nvfp4/model.safetensors.index.json", "conversion/nvfp4"),
        ("cache/cache_manifest.json", "cache"),
        ("merge/merge-report.json", "merge/merged"),
        ("receipt.json", "merge/base"),
        ("receipt.json", "merge/merged"),
        ("unused.json", "gguf/source"),
    ] {
        assert_survives_sharing(&sandbox, path, &format!("--root {root}"));
    }
}

#[test]
fn a_shared_manifest_with_an_empty_digest_passes_nothing() {
    let sandbox = Sandbox::new();
    let link = sandbox.json(&format!("show {} --link", sandbox.summed("m", &[("a", 1)]))).0["link"].take();
    sandbox.write("m/received.json", unpack(&link).manifest().unwrap().replace(&sha256(sandbox.read("m/a")), ""));
    sandbox.run("verify m/received.json").exits(2).says("damaged");
}

/// These files are never changed: users hold others like them.
#[test]
fn a_link_of_format_version_3_keeps_its_proofs() {
    let link = std::fs::read_to_string(fixture("stored/v3/proof-link.txt")).unwrap();
    let report = json!(unpack(&json!(link.trim())))["report"].take();
    assert_eq!(report["proof"], json!({ "equal": 9, "rounded": 27, "close": 0 }));
    let damaged = report["tensors"].as_array().unwrap().iter().filter(|tensor| tensor["damage"].is_object());
    assert_eq!(
        damaged.map(|tensor| &tensor["damage"]["rows"]).collect::<Vec<_>>(),
        [&json!({ "start": 120, "end": 121 })]
    );
}

#[test]
fn what_format_version_3_stored_opens_whole() {
    let sandbox = Sandbox::with_demo();
    sandbox.shell(&format!("mkdir -p state && cp -r {} state", fixture("stored/v3/reports"))).exits(0);
    let server = sandbox.serve("");
    let links = std::fs::read_to_string(fixture("stored/v3/links.txt")).unwrap();
    let mut seen = Vec::new();
    for (link, id) in links.lines().map(|line| line.split_once(' ').unwrap()) {
        let stored = &crate::support::read_json(fixture(&format!("stored/v3/reports/{id}.json")))["content"];
        let bundle = unpack(&json!(link));
        assert!(crate::sharing::holds(&json!(bundle), stored), "{id}");
        assert!(crate::sharing::holds(&server.json("GET", &format!("saved/{id}"), Value::Null), stored), "{id}");
        let manifest = manifest::read(bundle.manifest().unwrap()).unwrap();
        seen.push(format!("{}: {} files, {}", manifest.family, manifest.files.len(), bundle.overall().badge().1));
        if bundle.receipt().is_some() {
            sandbox.write("receipt.json", bundle.manifest().unwrap());
            sandbox.json("verify receipt.json --root gguf/source").is("passed");
        }
    }
    let expected = [
        "Conversion report: 8 files, failed",
        "Cache manifest: 5 files, no faults so far",
        "Merge report: 4 files, warnings so far",
        "Weight index: 4 files, no faults so far",
        "Shardlens manifest: 2 files, no faults so far",
    ];
    assert_eq!(seen, expected);
}
