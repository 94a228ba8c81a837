//! Entries of a folder that are not what their names say: links that lead nowhere, and the files that macOS adds.

use crate::receipts::layers;
use crate::support::Sandbox;

const COMMANDS: [&str; 8] = [
    "peek m",
    "scan m",
    "verify m --depth headers",
    "fingerprint m",
    "diff sound m",
    "diff m sound",
    "check-conversion sound m",
    "manifest m --tensors",
];

fn two_copies() -> Sandbox {
    let sandbox = Sandbox::new();
    for folder in ["sound", "m"] {
        sandbox.sharded(folder, &[layers()[..3].to_vec(), layers()[3..].to_vec()]);
    }
    sandbox
}

#[test]
fn a_link_that_cannot_be_read_never_leaves_a_pass() {
    let sandbox = two_copies();
    for name in ["config.json", "text_encoder", "tf_model.h5", "SHA256SUMS"] {
        for target in ["nowhere", name] {
            sandbox.link(&format!("m/{name}"), target);
            for command in COMMANDS {
                let answer = sandbox.json(command).0;
                assert_ne!(answer["status"], "passed", "{command} with {name} -> {target}");
                assert!(answer["findings"].to_string().contains(name), "{command}: {answer}");
            }
            sandbox.shell(&format!("rm m/{name}")).exits(0);
        }
    }
}

#[test]
fn a_broken_link_is_no_absent_config_and_no_shard() {
    let sandbox = Sandbox::new();
    sandbox.model("m", &layers());
    sandbox.link("m/config.json", "nowhere");
    sandbox.json("peek m/model.safetensors").is("incomplete");
    sandbox.shell("rm m/*; ln -s nowhere m/model.safetensors").exits(0);
    sandbox.json("peek m").is("failed").finds("missing-file", "it is a link");
}

#[test]
fn the_files_that_macos_adds_are_no_weights() {
    let sandbox = two_copies();
    sandbox.shell(r"cd m; for f in * SHA256SUMS a.sha256; do printf '\0\5\26\7\0\2\0\0Mac OS X' > ._$f; done").exits(0);
    for command in COMMANDS {
        sandbox.json(command).is("passed");
    }
    sandbox.run("manifest m --tensors -o m/shardlens-manifest.json").exits(0);
    for command in ["verify m/shardlens-manifest.json --strict", "verify m --strict", "scan m"] {
        sandbox.json(command).is("passed");
    }
}
