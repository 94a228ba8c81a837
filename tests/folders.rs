//! What a folder must have: unfinished downloads, gaps in a set, and weights under other names.

use serde_json::{Map, Value, json};

use crate::support::hub::{COMMIT, git_blob};
use crate::support::tensors::{self, shard_name, weight};
use crate::support::{Sandbox, sha256};

const REPOSITORY: &str = "models--org--repo";

fn content(name: &str) -> Vec<u8> {
    if name.ends_with(".safetensors") { tensors::file(&[weight(name, &[4], 0)]) } else { b"{}".to_vec() }
}

/// A download of the `fetched` files out of the `listed` ones, in the cache and in the folder `local`.
fn downloaded(listed: &[&str], fetched: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    let entry =
        |name: &&str| ((*name).to_owned(), json!({ "size": content(name).len(), "blob_id": git_blob(&content(name)) }));
    let listing = json!({ "format_version": 1, "files": listed.iter().map(entry).collect::<Map<_, _>>() });
    if !listed.is_empty() {
        sandbox.write(&format!("{REPOSITORY}/trees/{COMMIT}.json"), listing.to_string());
        sandbox.write(&format!("local/.cache/huggingface/trees/{COMMIT}.json"), listing.to_string());
    }
    sandbox.write(&format!("{REPOSITORY}/refs/main"), COMMIT);
    for name in fetched {
        let id = git_blob(&content(name));
        let blob = sandbox.write(&format!("{REPOSITORY}/blobs/{id}"), content(name));
        sandbox.link(&format!("{REPOSITORY}/snapshots/{COMMIT}/{name}"), &blob);
        sandbox.write(&format!("local/{name}"), content(name));
        sandbox.write(&format!("local/.cache/huggingface/download/{name}.metadata"), format!("{COMMIT}\n{id}\n1.0\n"));
    }
    sandbox
}

#[test]
fn a_download_that_lacks_its_weights_does_not_verify() {
    let model = ["config.json", "model.safetensors", "training_args.bin", "onnx/config.json", "onnx/model.onnx"];
    let pipeline =
        ["model_index.json", "unet/config.json", "unet/m.safetensors", "vae/config.json", "vae/m.safetensors"];
    for (listed, fetched, status, code) in [
        (&model[..], &model[..1], "failed", "missing-file"),
        (&model, &["config.json", "training_args.bin"], "failed", "missing-file"),
        (&model, &["config.json", "model.safetensors", "onnx/config.json"], "passed", "partial-copy"),
        (&pipeline, &pipeline[..4], "incomplete", "partial-copy"),
        (&pipeline, &pipeline[..3], "incomplete", "partial-copy"),
        (&[], &model[..1], "incomplete", "partial-copy"),
    ] {
        let sandbox = downloaded(listed, fetched);
        for source in [REPOSITORY, &format!("{REPOSITORY}/snapshots/{COMMIT}"), "local"] {
            sandbox.json(&format!("verify {source}")).is(status).finds(code, "");
        }
    }
    let sandbox = downloaded(&pipeline, &pipeline[..4]);
    sandbox.json(&format!("verify {REPOSITORY}/snapshots/{COMMIT}/vae")).finds("missing-file", "m.safetensors");
    sandbox.json(&format!("verify {REPOSITORY}/snapshots/{COMMIT}/unet")).is("passed");
    sandbox.shell(&format!("cd {REPOSITORY}/snapshots/{COMMIT} && $S verify . --json")).answer().is("incomplete");
}

#[test]
fn a_started_download_and_a_damaged_listing_are_noticed() {
    let files = ["a.safetensors", "b.safetensors"];
    let sandbox = downloaded(&files, &files[..1]);
    sandbox.json(&format!("verify {REPOSITORY}")).is("passed");
    sandbox.write(&format!("{REPOSITORY}/blobs/{}.incomplete", git_blob(&content(files[1]))), "");
    sandbox.json(&format!("verify {REPOSITORY}")).finds("missing-file", files[1]);
    sandbox.write(&format!("{REPOSITORY}/trees/{COMMIT}.json"), "{");
    sandbox.json(&format!("verify {REPOSITORY}")).is("incomplete").finds("unusable-input", "listing");
    sandbox.write("local/b.safetensors.part", "");
    sandbox.json("peek local").finds("missing-file", files[1]);
}

/// Writes the shards with these `numbers` of a set of `of`, and returns an index of them.
fn write_shards(sandbox: &Sandbox, numbers: &[usize], of: usize) -> String {
    let names = numbers.iter().map(|&number| shard_name(number, of));
    names.clone().for_each(|name| _ = sandbox.write(&format!("m/{name}"), content(&name)));
    json!({ "weight_map": Value::from_iter(names.map(|name| (name.clone(), name))) }).to_string()
}

const INDEX: &str = "m/model.safetensors.index.json";

#[test]
fn an_index_does_not_excuse_a_gap_in_its_set() {
    for (numbers, missing) in [(&[2, 3, 4][..], "00001-of"), (&[1, 2, 3], "00004-of"), (&[1, 3, 4], "00002-of")] {
        let sandbox = Sandbox::new();
        sandbox.write(INDEX, write_shards(&sandbox, numbers, 4));
        for source in ["m", INDEX] {
            sandbox.json(&format!("peek {source}")).is("failed").finds("missing-file", missing);
        }
    }
    for numbers in [&[0, 1][..], &[0, 1, 2]] {
        let sandbox = Sandbox::new();
        sandbox.write(INDEX, write_shards(&sandbox, numbers, 2));
        ["m", INDEX].iter().for_each(|source| _ = sandbox.json(&format!("peek {source}")).is("passed"));
    }
}

#[test]
fn what_an_earlier_save_left_needs_no_download() {
    let sandbox = Sandbox::new();
    let index = write_shards(&sandbox, &[1, 2], 2);
    sandbox.write(INDEX, write_shards(&Sandbox::new(), &[1, 2, 3], 3));
    sandbox.json("peek m").finds("stale-index", "3 shards").lacks("missing-file");

    sandbox.write(INDEX, index);
    write_shards(&sandbox, &[3], 3);
    sandbox.json("peek m").finds("partial-copy", "earlier save").lacks("missing-file");

    // An adapter is not the model in another format.
    sandbox.shell("rm m/*.safetensors").exits(0);
    sandbox.write("m/adapter_model.safetensors", content("a.safetensors"));
    sandbox.json("peek m").finds("missing-file", "00001-of");
    for broken in ["{}", r#"{"weight_map": {}}"#, r#"{"weight_map": {"w": "adapter_model.safetensors", "x": 1}}"#] {
        sandbox.write(INDEX, broken);
        sandbox.json("peek m").finds("unusable-input", "weight_map");
    }
}

#[test]
fn weights_are_in_scope_under_any_name() {
    let cut_archive = [&b"PK\x03\x04archive/data.pkl"[..], &[7; 70_000]].concat();
    let cut_tensors = &content("a.safetensors")[..90];
    for (name, cut) in [
        ("step_7.tar", &cut_archive[..]),
        ("best.pth.tar", &cut_archive),
        ("last", &cut_archive),
        ("m.weights", cut_tensors),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("m/a.safetensors", content("a.safetensors"));
        sandbox.write(&format!("m/{name}"), cut);
        sandbox.write("list.json", json!([{ "path": format!("m/{name}"), "size": cut.len() }]).to_string());
        for command in [&format!("peek m/{name}"), "peek m", "scan m", "peek list.json", "verify m --depth headers"] {
            sandbox.json(command).is("failed").finds("truncated", name);
        }
    }
    let sandbox = Sandbox::new();
    sandbox.write("m/a.safetensors", content("a.safetensors"));
    sandbox.write("m/images.tar", [&b"0.jpg"[..], &[0; 2000]].concat());
    sandbox.write("m/labels.cache", b"\x80\x04\x95]\x94.");
    sandbox.write("m/big.zip.001", &cut_archive);
    assert_eq!(sandbox.json("peek m").is("passed").list("files").len(), 1);
    sandbox.json("verify m --depth headers").is("passed");
}

#[test]
fn a_digest_alone_in_a_file_is_never_ignored() {
    let verify = |list: &str, digest: &str| {
        let sandbox = Sandbox::new();
        sandbox.summed("m", &[("model.dat", 9)]);
        sandbox.write(&format!("m/{list}"), digest);
        sandbox.json("verify m")
    };
    verify("gone.dat.sha256", &sha256("")).finds("missing-file", "gone.dat");
    verify("model.sha256", &sha256("")).finds("digest-mismatch", "model.dat");
    verify("model.dat.sha256", "not found").is("incomplete").finds("unusable-input", "model.dat.sha256");
}
