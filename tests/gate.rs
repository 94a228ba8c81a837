//! A receipt as the gate of a release: it never passes what would fail without it, and overlooks no file.

use serde_json::json;

use crate::receipts::{layers, with_receipt};
use crate::support::hub::Hub;
use crate::support::tensors::{self, floats, weight};
use crate::support::{Sandbox, fixture};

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

#[test]
fn no_manifest_vouches_for_an_archive_that_fails_its_crc() {
    for (sample, name) in
        [("step_035000.pt", "model.pt"), ("step_035000.pt", "optimizer.pt"), ("stats.npz", "stats.npz")]
    {
        let sandbox = Sandbox::new();
        sandbox.model("m", &layers());
        let mut bytes = std::fs::read(fixture(&format!("pytorch/{sample}"))).unwrap();
        sandbox.write(&format!("m/{name}"), &bytes);
        sandbox.run("manifest m --tensors").exits(0);
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        sandbox.write(&format!("m/{name}"), &bytes);
        sandbox.json("verify m").is("failed").finds("digest-mismatch", "CRC");
        for options in ["--tensors -o m/shardlens-manifest.json", "-o m/SHA256SUMS"] {
            sandbox.run(&format!("manifest m {options}")).exits(2).says("CRC").says("no manifest was written");
        }
        sandbox.json("verify m").is("failed");
    }
}

#[test]
fn no_receipt_vouches_for_files_that_fail_another_list() {
    for program in ["sha256sum", "md5sum"] {
        for (spoil, cause) in [("echo [] > config.json", "the content differs"), ("rm config.json", "not found")] {
            let sandbox = with_receipt();
            sandbox.shell(&format!("cd m; {program} *.* > {}S", program.to_uppercase())).exits(0);
            sandbox.run("manifest m --tensors").exits(0);
            sandbox.shell(&format!("cd m; {spoil}")).exits(0);
            sandbox.run("manifest m --tensors").exits(2).says("config.json").says(cause);
        }
    }
}

#[test]
fn a_fingerprint_that_contradicts_its_receipt_fails() {
    let sandbox = with_receipt();
    sandbox.shell("mkdir all; mv m all; cp receipt.json all/m/shardlens-manifest.json").exits(0);
    let sources = ["all/m", "all", "all/m/shardlens-manifest.json", "receipt.json --root all/m"];
    for source in sources {
        sandbox.json(&format!("fingerprint {source}")).is("passed");
    }
    let mut changed = layers();
    changed[4].data[0] ^= 1;
    sandbox.sharded("all/m", &[changed[..3].to_vec(), changed[3..].to_vec()]);
    for source in sources {
        sandbox.json(&format!("fingerprint {source}")).is("failed").finds("tensor-changed", "layers.4");
    }

    sandbox.shell("rm all/m/model*").exits(0);
    sandbox.model("all/m", &layers());
    sandbox.json("fingerprint all/m").is("passed");
    sandbox.model("all/m", &changed);
    sandbox.json("fingerprint all/m").is("failed").finds("tensor-changed", "layers.4");
    sandbox.run("manifest all/m --tensors -o all/m/shardlens-manifest.json").exits(0);
    sandbox.json("fingerprint all/m").is("passed");
    sandbox.shell("truncate -s 100 all/m/shardlens-manifest.json").exits(0);
    sandbox.json("fingerprint all/m").is("incomplete");
}

#[test]
fn weights_that_may_change_since_a_receipt_may_not_become_nan() {
    let sandbox = with_receipt();
    sandbox.write("new/config.json", "{}");
    let name = "model.layers.0.weight";
    let diff = |other: &str, options: &str| {
        sandbox.json(&format!("diff receipt.json {other} --only-changed {name} {options}"))
    };
    let write = |first| _ = sandbox.model("new", &[&[first], &layers()[1..]].concat());

    write(weight(name, &[8, 8], 99));
    diff("new", "--strict").is("passed");
    sandbox.run("manifest new --tensors -o new.json").exits(0);
    diff("new.json", "").is("incomplete").finds("not-checked", "not searched for NaN");
    for value in [f32::NAN, f32::INFINITY] {
        write(floats(name, &[8, 8], &[value; 64]));
        diff("new", "").is("failed").finds("non-finite", name);
    }
    write(floats(name, &[8, 8], &[0.0; 64]));
    diff("new", "").is("passed");
    diff("new", "--strict").is("failed");
}

#[test]
fn a_config_that_changed_came_or_went_since_a_receipt_is_noticed() {
    for (change, other) in [
        ("echo [] > new/config.json", "new/model.safetensors"),
        ("rm new/config.json", "new"),
        ("echo {} > new/generation_config.json", "new"),
    ] {
        let sandbox = with_receipt();
        sandbox.write("new/model.safetensors", tensors::file(&layers()));
        sandbox.write("new/config.json", "{}");
        let command = format!("diff receipt.json {other} --strict");
        sandbox.json(&command).is("passed");
        sandbox.shell(change).exits(0);
        sandbox.json(&command).is("failed").finds("file-changed", "config.json");
    }
}

#[test]
fn a_receipt_knows_gguf_by_its_content() {
    let sandbox = Sandbox::new();
    let mut gguf = std::fs::read(fixture("quant/gguf_mixed/model.gguf")).unwrap();
    sandbox.write("old/sha256-aa", &gguf);
    sandbox.write("moved/model.gguf", &gguf);
    sandbox.run("manifest old --tensors -o old.json").exits(0);
    // Past the key lie the value's type and length, and then its first letter.
    let key = gguf.windows(12).position(|bytes| bytes == b"architecture").unwrap();
    gguf[key + 12 + 4 + 8] ^= 1;
    sandbox.write("renamed/sha256-bb", &gguf);
    sandbox.write("namesake/sha256-aa", &gguf);
    sandbox.run("manifest renamed --tensors -o renamed.json").exits(0);

    sandbox.json("verify old.json --root renamed").is("incomplete").finds("not-checked", "GGUF");
    for other in ["namesake", "renamed", "renamed/sha256-bb", "renamed.json"] {
        sandbox.json(&format!("diff old.json {other} --strict")).is("failed").finds("file-changed", "sha256-aa");
    }
    for other in ["old", "moved", "moved/model.gguf"] {
        sandbox.json(&format!("diff old.json {other} --strict")).is("passed");
    }
}
