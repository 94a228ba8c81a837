//! Receipts in `manifest`, `verify` and `diff`, and the summaries that go into a pull request.

use safetensors::Dtype;
use serde_json::{Value, json};

use crate::fingerprint::by_definition;
use crate::sharing::unpack;
use crate::support::hub::Hub;
use crate::support::tensors::{self, Tensor, bf16, raw, shard_name, values, weight};
use crate::support::{Answer, Sandbox, fixture, read_json};

pub fn layers() -> Vec<Tensor> {
    (0..6).map(|n| weight(&format!("model.layers.{n}.weight"), &[8, 8], n)).collect()
}

/// The folder `m` with two shards and a config, and its receipt, `receipt.json`.
pub fn with_receipt() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sharded("m", &[layers()[..3].to_vec(), layers()[3..].to_vec()]);
    sandbox.write("m/config.json", "{}");
    sandbox.run("manifest m --tensors -o receipt.json").exits(0).says(&by_definition(&layers()));
    sandbox
}

/// What `diff` says of `receipt.json` and these tensors, which is the same for their own receipt.
fn diff_with(sandbox: &Sandbox, tensors: &[Tensor], options: &str) -> Answer {
    sandbox.model("other", tensors);
    sandbox.write("other/config.json", "{}");
    sandbox.run("manifest other --tensors -o other.json").exits(0);
    let [of_files, of_receipt] =
        ["other", "other.json"].map(|it| sandbox.json(&format!("diff receipt.json {it} {options}")));
    assert_eq!((&of_files.0["tensors"], &of_files.0["status"]), (&of_receipt.0["tensors"], &of_receipt.0["status"]));
    of_receipt
}

#[test]
fn a_receipt_is_a_manifest_with_tensors_that_checks_itself() {
    let sandbox = with_receipt();
    let mut receipt = read_json(sandbox.path("receipt.json"));
    assert_eq!((&receipt["version"], &receipt["files"]), (&json!(2), &sandbox.json("manifest m").0["files"]));
    assert_eq!(sandbox.json("manifest m").0["version"], 1);
    assert_eq!(sandbox.json("show receipt.json").is("passed").0["fingerprint"], by_definition(&layers()));
    assert_eq!(sandbox.json("verify receipt.json --root m").is("passed").list("findings"), [] as [Value; 0]);

    receipt["models"][0]["tensors"][0]["shape"] = json!([64]);
    sandbox.write("edited.json", receipt.to_string());
    sandbox.json("verify edited.json --root m").is("failed").finds("total-mismatch", "does not follow");
    sandbox.json("diff edited.json m").is("incomplete").finds("unusable-input", "edited.json");
    sandbox.run("manifest m --tensors -o SHA256SUMS").exits(2).says("only the JSON format");
}

#[test]
fn a_later_version_is_told_from_one_that_another_program_respelled() {
    let sandbox = with_receipt();
    let mut receipt = read_json(sandbox.path("receipt.json"));
    for (version, cause) in [(json!(3), "upgrade"), (json!(2.0), "rewritten"), (json!("2"), "rewritten")] {
        receipt["version"] = version;
        sandbox.write("other.json", receipt.to_string());
        sandbox.json("diff other.json m").is("incomplete").finds("unusable-input", cause);
    }
}

#[test]
fn verify_names_the_damaged_tensors() {
    let sandbox = with_receipt();
    let mut second = layers()[3..].to_vec();
    second[1].data[17] ^= 1;
    sandbox.write(&format!("m/{}", shard_name(2, 2)), tensors::file(&second));
    sandbox.shell("cp receipt.json m/shardlens-manifest.json").exits(0);
    for source in ["receipt.json --root m", "m"] {
        let answer = sandbox.json(&format!("verify {source}")).is("failed").finds("digest-mismatch", "00002");
        assert_eq!(answer.finds("tensor-changed", "layers.4").0["damaged_tensors"], json!(["model.layers.4.weight"]));
    }
    sandbox.shell("truncate -s -1 m/model-00002*; rm m/model-00001*").exits(0);
    assert_eq!(sandbox.json("verify m").finds("tensor-removed", "layers.0").list("damaged_tensors").len(), 5);
}

#[test]
fn a_resharded_copy_is_the_same_model_unless_anything_else_differs() {
    let sandbox = with_receipt();
    let shards = |tensors: Vec<Tensor>| tensors.chunks(2).map(<[Tensor]>::to_vec).collect::<Vec<_>>();
    sandbox.sharded("copy", &shards(layers()));
    sandbox.model("single", &layers());
    sandbox
        .shell("cp m/config.json copy; cp m/config.json single; cp receipt.json single/shardlens-manifest.json")
        .exits(0);
    for source in ["receipt.json --root copy", "receipt.json --root single", "single"] {
        sandbox
            .json(&format!("verify {source}"))
            .is("passed")
            .finds("resharded", "its files differ")
            .lacks("unlisted-file")
            .lacks("missing-file");
    }
    sandbox.json("verify receipt.json --root copy --strict").is("failed");
    sandbox.write("single/config.json", "[]");
    sandbox.json("verify single").is("failed").finds("digest-mismatch", "config.json");

    sandbox.sharded("copy", &shards([layers(), vec![weight("extra", &[1], 0)]].concat()));
    sandbox.shell("rm copy/*-of-00003*").exits(0);
    sandbox.json("verify receipt.json --root copy").is("failed").finds("tensor-added", "extra");
}

#[test]
fn another_copy_of_a_model_does_not_excuse_a_destroyed_one() {
    let sandbox = Sandbox::new();
    let sound = tensors::file(&layers());
    sandbox.write("m/model.safetensors", &sound);
    sandbox.run("manifest m --tensors -o alone.json").exits(0);
    sandbox.write("m/ema.safetensors", &sound);
    sandbox.run("manifest m --tensors -o both.json").exits(0);

    sandbox.write("m/model.safetensors", [0; 5000]);
    for receipt in ["alone.json", "both.json"] {
        let answer = sandbox.json(&format!("verify {receipt} --root m")).is("failed").lacks("resharded");
        assert_eq!(answer.list("damaged_tensors").len(), 6);
    }
    sandbox.shell("rm m/model.safetensors").exits(0);
    sandbox.json("verify both.json --root m").is("failed").finds("missing-file", "model.safetensors");
    sandbox.json("verify alone.json --root m").is("passed").finds("resharded", "ema.safetensors");
}

#[test]
fn a_resharded_copy_needs_an_index_that_fits() {
    let sandbox = with_receipt();
    sandbox.sharded("copy", &layers().chunks(2).map(<[Tensor]>::to_vec).collect::<Vec<_>>());
    sandbox.shell("cp m/config.json copy").exits(0);
    for (spoil, code) in [
        ("cp m/*.index.json copy", "stale-index"),
        ("echo garbage > copy/model.safetensors.index.json", "digest-mismatch"),
        ("rm copy/*.index.json", "missing-file"),
    ] {
        sandbox.shell(spoil).exits(0);
        sandbox.json("verify receipt.json --root copy").is("failed").finds(code, "index.json");
    }
}

#[test]
fn damage_is_named_beside_other_models_and_on_a_web_server() {
    let sandbox = Sandbox::new();
    sandbox.write("m/llama.safetensors", tensors::file(&layers()));
    sandbox.run("manifest m --tensors -o m/receipt.json").exits(0);
    let mut damaged = layers();
    damaged[4].data[0] ^= 1;
    sandbox.write("m/llama.safetensors", tensors::file(&damaged));
    sandbox.write("m/projector.safetensors", tensors::file(&layers()[..1]));
    let server = Hub::serve(&sandbox.path("m"));
    for receipt in ["m/receipt.json", &server.file("receipt.json")] {
        let answer = sandbox.json(&format!("verify {receipt}")).is("failed");
        assert_eq!(answer.0["damaged_tensors"], json!(["model.layers.4.weight"]), "{receipt}");
    }
}

#[test]
fn a_strict_verification_fails_on_files_that_came_after_the_receipt() {
    let sandbox = with_receipt();
    sandbox.shell("cp receipt.json m; mkdir m/.git; touch m/.git/HEAD").exits(0);
    sandbox.json("verify m/receipt.json --strict").is("passed");
    sandbox.write("m/modeling.py", "print()");
    sandbox.json("verify m/receipt.json").is("passed").finds("unlisted-file", "modeling.py");
    sandbox.json("verify m/receipt.json --strict").is("failed");
}

#[test]
fn a_changed_header_fails_although_the_tensors_are_intact() {
    let sandbox = with_receipt();
    let name = format!("m/{}", shard_name(1, 2));
    let mut bytes = sandbox.read(&name);
    let end = 8 + u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
    bytes.splice(end..end, *b"        ");
    bytes[..8].copy_from_slice(&(end as u64).to_le_bytes());
    sandbox.write(&name, bytes);
    sandbox.json("verify receipt.json --root m").is("failed").finds("digest-mismatch", "tensors are intact");
}

#[test]
fn diff_proves_changes_against_a_receipt_whose_files_are_gone() {
    let sandbox = with_receipt();
    sandbox.shell("rm -r m").exits(0);
    assert_eq!(diff_with(&sandbox, &layers(), "").is("passed").0["coverage"]["depth"], "digests");
    sandbox.json("diff other receipt.json").is("passed");
    sandbox.json("diff other receipt.json --headers").is("incomplete");

    let mut other = layers();
    other[0] = weight(&other[0].name, &[8, 8], 99);
    diff_with(&sandbox, &other, "--only-changed model.layers.1").is("failed");
    diff_with(&sandbox, &other, "--ignore model.layers.0").is("passed");
    other[1].shape = vec![64];
    other[2] = bf16(&other[2].name, &[8, 8], &values(64, 2));
    other[3].name = "new".to_owned();
    let changes = json!(["changed", "changed", "not-checked", "removed", "identical", "identical", "added"]);
    assert_eq!(diff_with(&sandbox, &other, "").is("failed").column("tensors", "change"), changes);

    let mut cast = layers();
    cast[2] = other[2].clone();
    diff_with(&sandbox, &cast, "").is("incomplete").finds("not-checked", "digests prove nothing");
    diff_with(&sandbox, &cast, "--only-changed model.layers.1").is("failed");
    let wrapped = layers().into_iter().map(|it| Tensor { name: format!("base.{}", it.name), ..it });
    diff_with(&sandbox, &Vec::from_iter(wrapped), "").is("passed").finds("renamed", "base.");
}

#[test]
fn a_manifest_without_tensors_proves_nothing_of_its_own_folder() {
    let sandbox = with_receipt();
    sandbox.run("manifest m -o m/plain.json").exits(0);
    sandbox.json("diff m/plain.json m").is("incomplete").finds("not-checked", "both sides are the same files");
    sandbox.shell("cp -r m copy").exits(0);
    sandbox.json("diff m/plain.json copy").is("passed");
}

#[test]
fn quantized_weights_compare_as_weights_and_never_across_formats() {
    let sandbox = Sandbox::new();
    let quantized = |scale: f32| {
        [raw("a.weight", Dtype::F8_E4M3, &[4, 4], vec![56; 16]), tensors::floats("a.weight_scale", &[], &[scale])]
    };
    sandbox.model("m", &quantized(1.0));
    sandbox.run("manifest m --tensors -o receipt.json").exits(0);
    assert_eq!(diff_with(&sandbox, &quantized(2.0), "").column("tensors", "change"), json!(["changed"]));
    let plain = diff_with(&sandbox, &[weight("a.weight", &[4, 4], 0)], "").is("incomplete");
    assert_eq!(plain.column("tensors", "change"), json!(["not-checked"]));

    sandbox.run(&format!("manifest {} --tensors -o gguf.json", fixture("quant/gguf_mixed"))).exits(0);
    sandbox.json("diff gguf.json gguf.json").is("passed");
    sandbox.json("diff gguf.json receipt.json").is("incomplete").lacks("tensor-removed");
}

#[test]
fn files_that_are_not_read_count_by_their_own_digests() {
    let sandbox = with_receipt();
    for (name, content) in [("a", "one"), ("b", "two")] {
        sandbox.write("m/extra/encoder.h5", content);
        sandbox
            .json(&format!("manifest m --tensors -o {name}.json"))
            .is("incomplete")
            .finds("not-checked", "encoder.h5");
    }
    sandbox.json("diff a.json a.json").is("passed");
    sandbox.json("diff a.json b.json").is("failed").finds("file-changed", "encoder.h5");
    sandbox.json("diff a.json m").is("failed").finds("file-changed", "encoder.h5");
    sandbox.json("diff m b.json --strict").is("passed");
}

#[test]
fn settings_that_change_beside_equal_tensors_are_a_warning() {
    let sandbox = with_receipt();
    sandbox.shell("cp receipt.json m/shardlens-manifest.json").exits(0);
    sandbox.run("manifest m --tensors -o again.json").exits(0);
    for other in ["m", "again.json"] {
        sandbox.json(&format!("diff receipt.json {other} --strict")).is("passed");
    }
    sandbox.write("m/config.json", "{\"rope_theta\": 1}");
    sandbox.json("diff receipt.json m").is("passed").finds("file-changed", "config.json");

    let mut gguf = std::fs::read(fixture("quant/gguf_mixed/model.gguf")).unwrap();
    sandbox.write("g/model.gguf", &gguf);
    sandbox.run("manifest g --tensors -o g.json").exits(0);
    let key = gguf.windows(12).position(|bytes| bytes == b"architecture").unwrap();
    // Past the key lie the value's type and length, and then its first letter.
    gguf[key + 12 + 4 + 8] ^= 1;
    sandbox.write("g/model.gguf", &gguf);
    sandbox.json("diff g.json g").is("passed").finds("file-changed", "model.gguf");
}

#[test]
fn a_receipt_travels_whole_in_a_link() {
    let sandbox = Sandbox::new();
    let tensors = [weight("embed_tokens.weight", &[2, 2], 0), weight("attention.key.weight", &[2, 2], 1)];
    sandbox.model("m", &tensors);
    for command in ["manifest m --tensors", "fingerprint m"] {
        let bundle = unpack(&sandbox.json(&format!("{command} --link --strip-paths")).0["link"]);
        assert_eq!(bundle.receipt().unwrap().fingerprint, Some(by_definition(&tensors)), "{command}");
    }
}

#[test]
fn the_stored_receipt_of_version_2_still_proves_its_model() {
    let (sandbox, receipt) = (Sandbox::new(), fixture("stored/v2/receipt.json"));
    sandbox.json(&format!("show {receipt}")).is("passed");
    sandbox.json(&format!("verify {receipt} --root {}", fixture("quant/nvfp4_modelopt"))).is("passed");
    sandbox.json(&format!("diff {receipt} {}", fixture("quant/nvfp4_modelopt"))).is("passed");
}

#[test]
fn any_verdict_has_a_markdown_summary_in_which_names_stay_text() {
    let sandbox = with_receipt();
    sandbox.model("odd", &[weight("[x](y)|<img>", &[2], 0)]);
    let summary = |command: &str| {
        sandbox.run(&format!("{command} --markdown summary.md --bundle kept.json"));
        sandbox.run("share kept.json --markdown again.md").exits(0);
        assert_eq!(sandbox.read("summary.md"), sandbox.read("again.md"));
        String::from_utf8(sandbox.read("summary.md")).unwrap()
    };
    for command in ["peek m", "show receipt.json"] {
        assert!(summary(command).starts_with("### Shardlens: no faults so far"), "{command}");
    }
    for command in ["check m", "scan m", "verify receipt.json --root m", "check-conversion m m"] {
        assert!(summary(command).starts_with("### Shardlens: passed"), "{command}");
    }
    assert!(summary("fingerprint m").contains(&by_definition(&layers())));
    let failed = summary("diff m odd");
    assert!(failed.starts_with("### Shardlens: failed") && failed.contains(r"\[x\](y)\|\<img\>"), "{failed}");
    assert!(!failed.contains("<img>"));
}
