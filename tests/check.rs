//! `check`: one verdict on all that can be checked of a source, from one reading of it.

use serde_json::json;

use crate::receipts::{layers, with_receipt};
use crate::support::hub::Hub;
use crate::support::tensors::{floats, shard_name, weight};
use crate::support::{Sandbox, fixture, folders_in, read_json, sha256};

const REPORT: &str = "conversion/nvfp4/conversion-report.json";

#[test]
fn it_finds_what_verify_and_scan_do_and_tells_each_fault_once() {
    let sandbox = Sandbox::with_demo();
    let [checked, verified, scanned] = ["check", "verify", "scan"].map(|it| sandbox.json(&format!("{it} {REPORT}")));
    assert_eq!((&checked.0["files"], &checked.0["tensors"]), (&verified.0["files"], &scanned.0["tensors"]));
    let checked = checked.is("failed").finds("digest-mismatch", "").finds("non-finite", "1 NaN");
    let mut messages: Vec<String> = serde_json::from_value(checked.column("findings", "message")).unwrap();
    messages.sort();
    messages.dedup();
    assert_eq!(messages.len(), checked.list("findings").len());

    let hashed = sandbox.json(&format!("check {REPORT} --depth hash")).finds("digest-mismatch", "").lacks("non-finite");
    assert_eq!(hashed.0["coverage"]["depth"], "digests");
    let shallow = sandbox.json(&format!("check {REPORT} --depth headers")).lacks("digest-mismatch");
    assert_eq!((&shallow.0["coverage"]["depth"], &shallow.0["bytes_hashed"]), (&json!("headers"), &json!(0)));
    sandbox.run(&format!("verify {REPORT} --depth values")).exits(2).says("`shardlens check`");
}

#[test]
fn one_pass_gives_the_statistics_of_a_scan_in_every_format_here_and_on_the_hub() {
    for folder in folders_in(&fixture("quant")) {
        let sandbox = Sandbox::new();
        sandbox.shell(&format!("cp -r {folder} m && $S manifest m -o m/SHA256SUMS")).exits(0);
        let hub = Hub::serve(&sandbox.path("m"));
        let sandbox = sandbox.with("HF_ENDPOINT", &hub.url);
        let scanned = sandbox.json("scan m");
        for source in ["m", "hf://org/repo"] {
            let checked = sandbox.json(&format!("check {source}")).lacks("digest-mismatch").lacks("no-digests");
            assert_eq!(checked.0["tensors"], scanned.0["tensors"], "{folder} {source}");
        }
    }
}

/// Shards of odd sizes, so that their pieces end anywhere in a block.
fn many_shards() -> Sandbox {
    let sandbox = Sandbox::new();
    let shard = |n: usize| {
        [0, 1].map(|part| weight(&format!("layers.{n}.w{part}"), &[300 + n, 301 + part], (2 * n + part) as u64))
    };
    sandbox.sharded("m", &Vec::from_iter((0..20).map(|n| shard(n).to_vec())));
    sandbox.run("manifest m -o m/SHA256SUMS").exits(0);
    sandbox
}

#[test]
fn files_that_share_the_lanes_of_a_core_are_hashed_and_scanned_rightly() {
    let sandbox = many_shards();
    let scanned = sandbox.json("scan m");
    for options in ["--jobs 1", "--jobs 2 --kernel single", "--jobs 64"] {
        assert_eq!(sandbox.json(&format!("check m {options}")).is("passed").0["tensors"], scanned.0["tensors"]);
    }
    sandbox.shell(&format!("printf x | dd of=m/{} bs=1 seek=500001 conv=notrunc", shard_name(7, 20))).exits(0);
    sandbox.json("check m --jobs 1").is("failed").finds("digest-mismatch", &shard_name(7, 20));
}

#[test]
fn each_byte_is_read_once() {
    let sandbox = many_shards();
    let size: u64 = (1..=20).map(|n| sandbox.read(&format!("m/{}", shard_name(n, 20))).len() as u64).sum();
    // A shell counts what the children that it has waited for have read.
    let counted = sandbox.shell("$S check m --receipt r.json > /dev/null && grep rchar /proc/$$/io").exits(0);
    let read: u64 = counted.stdout.trim().rsplit(' ').next().unwrap().parse().unwrap();
    assert!((size..size * 3 / 2).contains(&read), "{read} bytes were read of {size}");
}

#[test]
fn weights_without_digests_pass_but_a_shard_that_a_list_leaves_out_does_not() {
    let sandbox = Sandbox::new();
    sandbox.three_shards("m");
    sandbox.write("m/README.md", "words");
    sandbox.json("check m --strict").is("passed").finds("no-digests", "the ones meant");
    sandbox.shell("cd m && sha256sum *.safetensors > SHA256SUMS").exits(0);
    sandbox.json("check m").is("passed").lacks("no-digests");
    sandbox.run("check m --receipt m/SHA256SUMS").exits(2).says("is not written");
    sandbox.shell("cp m/model-00001* m/extra.safetensors").exits(0);
    sandbox.json("check m").is("incomplete").finds("not-checked", "no digest is listed");
    sandbox.shell("rm m/extra.safetensors").exits(0);
    sandbox.shell("sed -i 1d m/SHA256SUMS").exits(0);
    sandbox.json("check m").is("incomplete").finds("not-checked", "no digest is listed");
    sandbox.write("data/notes.txt", "words");
    sandbox.json("check data").is("incomplete");
}

#[test]
fn right_digests_do_not_excuse_a_config_that_cannot_be_read() {
    let sandbox = Sandbox::new();
    sandbox.three_shards("m");
    sandbox.write("m/config.json", r#"{"hidden_si"#);
    sandbox.run("manifest m -o m/SHA256SUMS").exits(0);
    for source in ["m", "m/SHA256SUMS", "m --depth hash", "m --depth headers"] {
        sandbox.json(&format!("check {source}")).is("incomplete").finds("not-checked", "config.json");
    }
}

#[test]
fn a_folder_is_held_against_the_report_in_it_and_not_against_a_stray_list() {
    let sandbox = Sandbox::new();
    let path = sandbox.model("m", &[weight("w", &[4, 4], 0)]);
    sandbox.write("m/a.json", json!([{ "path": "note-0.txt", "sha256": sha256("words") }]).to_string());
    (0..30).for_each(|n| _ = sandbox.write(&format!("m/note-{n}.txt"), "words"));
    let digest = sha256(sandbox.read("m/model.safetensors"));
    sandbox.write("m/zz.json", json!({ "files": [{ "path": path, "sha256": digest }] }).to_string());
    sandbox.json("check m").is("passed").finds("folder-report", "zz.json");

    // The report's absolute path still leads to the sound original.
    sandbox.shell("cp -r m copy").exits(0);
    sandbox.model("copy", &[weight("w", &[4, 4], 1)]);
    sandbox.json("check copy").is("failed").finds("digest-mismatch", "");
}

#[test]
fn a_list_written_after_the_damage_does_not_hide_what_a_receipt_says() {
    let sandbox = Sandbox::new();
    sandbox.three_shards("m");
    sandbox.model("one", &[weight("w", &[4, 4], 0)]);
    for (folder, file, status) in
        [("m", shard_name(2, 3).as_str(), "failed"), ("one", "model.safetensors", "incomplete")]
    {
        sandbox.json(&format!("check {folder} --receipt {folder}/receipt.json")).is("passed");
        let receipt = sandbox.read(&format!("{folder}/receipt.json"));
        let list = format!("cd {folder} && sha256sum *.safetensors > SHA256SUMS");
        sandbox.shell(&list).exits(0);
        sandbox.json(&format!("check {folder}")).is("passed");

        let mut bytes = sandbox.read(&format!("{folder}/{file}"));
        *bytes.iter_mut().nth_back(3).unwrap() ^= 1;
        sandbox.write(&format!("{folder}/{file}"), bytes);
        sandbox.shell(&list).exits(0);
        let code = if status == "failed" { "digest-mismatch" } else { "not-checked" };
        sandbox
            .json(&format!("check {folder} --receipt {folder}/receipt.json"))
            .is(status)
            .finds(code, "receipt.json: it and another");
        assert_eq!(sandbox.read(&format!("{folder}/receipt.json")), receipt);
    }
}

#[test]
fn weights_that_the_report_in_a_folder_leaves_out_are_not_passed() {
    let sandbox = Sandbox::new();
    let path = sandbox.model("m", &[weight("w", &[4, 4], 0)]);
    let digest = sha256(sandbox.read("m/model.safetensors"));
    sandbox.write("m/report.json", json!({ "files": [{ "path": path, "sha256": digest }] }).to_string());
    sandbox.model("m/extra", &[weight("v", &[4, 4], 1)]);
    sandbox.json("check m").is("incomplete").finds("not-checked", "extra/model.safetensors");
}

#[test]
fn its_receipt_is_that_of_manifest_and_is_not_written_for_a_failure() {
    let sandbox = with_receipt();
    sandbox.json("check m --receipt own.json").is("passed").finds("next-step", "own.json is a receipt");
    assert_eq!(read_json(sandbox.path("own.json")), read_json(sandbox.path("receipt.json")));
    sandbox.run("check m --receipt m/config.json").exits(2).says("is not written");

    sandbox.model("bad", &[floats("w", &[2], &[1.0, f32::NAN])]);
    sandbox.json("check bad --receipt bad.json").is("failed").finds("unusable-input", "would vouch");
    assert!(!std::path::Path::new(&sandbox.path("bad.json")).exists());
}

#[test]
fn a_resharded_copy_passes_against_its_receipt_with_all_its_values() {
    let sandbox = with_receipt();
    sandbox.model("copy", &layers());
    sandbox.write("copy/config.json", "{}");
    let against_receipt = sandbox.json("check receipt.json --root copy");
    sandbox.shell("cp receipt.json copy/shardlens-manifest.json").exits(0);
    for answer in [against_receipt, sandbox.json("check copy")] {
        assert_eq!(answer.is("passed").finds("resharded", "the same model").list("tensors").len(), 6);
    }
}

#[test]
fn it_resumes_and_its_result_travels_in_every_export() {
    let sandbox = many_shards();
    let first = sandbox.json("check m --html r.html --markdown r.md --table r.csv --link");
    let again = sandbox.json(&format!("check --resume {}", first.0["job"].as_str().unwrap())).is("passed");
    assert_eq!((&again.0["bytes_hashed"], &again.0["tensors"]), (&json!(0), &first.0["tensors"]));
    assert_eq!(crate::sharing::unpack(&first.0["link"]).overall().badge().1, "passed");
    for file in ["r.html", "r.md", "r.csv"] {
        assert!(String::from_utf8(sandbox.read(file)).unwrap().contains("layers."), "{file}");
    }
}

#[test]
fn the_terminal_fits_its_width_and_a_strict_failure_says_why() {
    let sandbox = Sandbox::new().with("COLUMNS", "80");
    let name = "down_blocks.0.attentions.0.transformer_blocks.0.attn1.to_out.0.with_a_very_long_name.weight";
    sandbox.model("pipeline/unet", &[floats(name, &[2], &[1.0, f32::NAN])]);
    sandbox.model("pipeline/vae", &[weight("conv.weight", &[4, 4], 0)]);
    for command in ["check pipeline --all", "diff pipeline/unet pipeline/vae"] {
        let printed = sandbox.run(command).exits(1).stdout;
        assert!(printed.lines().all(|line| line.chars().count() <= 80), "{printed}");
    }
    sandbox.run("--help").says("Check one model:").says("Compare two models:");

    let sandbox = with_receipt();
    sandbox.write("m/added.txt", "");
    sandbox
        .run("check receipt.json --root m --strict")
        .exits(1)
        .says("FAILED  It has warnings, and this check is strict.");
}
