//! Fingerprints, against the definition worked out here from the safetensors library's own reading.

use std::collections::BTreeMap;

use proptest::prelude::*;
use rustix::process::Signal;
use safetensors::Dtype;
use serde_json::json;

use crate::support::hub::Hub;
use crate::support::tensors::{self, Tensor, load, random_bits, raw, shard_name, weight};
use crate::support::{Sandbox, eventually, fixture, folders_in, seeded, sha256};

pub fn by_definition(tensors: &[Tensor]) -> String {
    let entry = |tensor: &Tensor| json!([tensor.dtype, tensor.shape, sha256(&tensor.data)]);
    let sorted: BTreeMap<&str, _> = tensors.iter().map(|tensor| (&*tensor.name, entry(tensor))).collect();
    sha256(serde_json::to_string(&sorted).unwrap())
}

fn fingerprint(sandbox: &Sandbox, source: &str) -> String {
    sandbox.json(&format!("fingerprint {source}")).is("passed").0["fingerprint"].as_str().unwrap().to_owned()
}

#[test]
fn every_container_gives_the_fingerprint_of_its_tensors() {
    let sandbox = Sandbox::new();
    for (reference, others) in [
        ("views.safetensors", &["views.pt"][..]),
        ("stats.safetensors", &["stats.npz", "stats-deflated.npz"]),
        ("hf/model.safetensors", &["hf", "dcp-hf"]),
    ] {
        let expected = by_definition(&load(&fixture(&format!("pytorch/{reference}"))));
        for source in [reference].iter().chain(others) {
            assert_eq!(fingerprint(&sandbox, &fixture(&format!("pytorch/{source}"))), expected, "{source}");
        }
    }
    // This one was saved as `{"model": state_dict}`, and names count.
    let nested = load(&fixture("pytorch/hf/model.safetensors")).into_iter();
    let nested: Vec<Tensor> = nested.map(|it| Tensor { name: format!("model.{}", it.name), ..it }).collect();
    assert_eq!(fingerprint(&sandbox, &fixture("pytorch/dcp")), by_definition(&nested));
}

#[test]
fn quantized_models_are_hashed_as_they_are_stored() {
    let sandbox = Sandbox::new();
    for case in folders_in(&fixture("quant")) {
        let file = format!("{case}/model.safetensors");
        if std::path::Path::new(&file).exists() {
            assert_eq!(fingerprint(&sandbox, &file), by_definition(&load(&file)), "{case}");
        }
    }
}

#[test]
fn arrays_in_fortran_order_or_big_endian_are_put_in_order() {
    let sandbox = Sandbox::new();
    let expected = by_definition(&[raw("a", Dtype::I16, &[2, 3], (1..=6i16).flat_map(i16::to_le_bytes).collect())]);
    for (order, is_fortran, values) in [('<', "True", [1, 4, 2, 5, 3, 6]), ('>', "False", [1, 2, 3, 4, 5, 6])] {
        let header = format!("{{'descr': '{order}i2', 'fortran_order': {is_fortran}, 'shape': (2, 3), }}");
        let data = values.map(if order == '<' { i16::to_le_bytes } else { i16::to_be_bytes }).concat();
        sandbox.write("a.npy", [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), &data].concat());
        assert_eq!(fingerprint(&sandbox, "a.npy"), expected, "{header}");
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    /// Lengths on either side of the hashers' blocks and pieces.
    #[test]
    fn any_sharding_gives_one_fingerprint_and_any_change_another(
        lengths in prop::collection::vec(prop_oneof![0..200usize, 65_400..65_700usize, Just(131_072)], 2..12),
        per_shard in 1..5usize,
    ) {
        let sandbox = Sandbox::new();
        let mut all: Vec<Tensor> =
            lengths.iter().enumerate().map(|(n, &length)| random_bits(&"t".repeat(n + 1), Dtype::U8, &[length])).collect();
        all.push(weight("scalar", &[], 1));
        sandbox.sharded("sharded", &all.rchunks(per_shard).map(<[Tensor]>::to_vec).collect::<Vec<_>>());
        prop_assert_eq!(fingerprint(&sandbox, "sharded"), by_definition(&all));
        prop_assert_eq!(&sandbox.json("manifest sharded --tensors").is("passed").0["fingerprint"], &json!(by_definition(&all)));
        all.last_mut().unwrap().data[0] ^= 1;
        prop_assert_ne!(fingerprint(&sandbox, &sandbox.model("changed", &all)), fingerprint(&sandbox, "sharded"));
    }
}

#[test]
fn a_folder_of_several_models_gives_one_for_each() {
    let sandbox = Sandbox::new();
    let (unet, vae) = ([weight("w", &[4, 4], 1)], [weight("w", &[4, 4], 2)]);
    sandbox.model("pipeline/unet", &unet);
    sandbox.model("pipeline/vae", &vae);
    let answer = sandbox.json("fingerprint pipeline").is("passed");
    assert_eq!(answer.column("models", "fingerprint"), json!([by_definition(&unet), by_definition(&vae)]));
    assert!(answer.0["fingerprint"].is_null());
    sandbox.run("fingerprint pipeline").says(&by_definition(&vae)).says("vae/model.safetensors");
}

#[test]
fn what_is_left_of_a_model_has_no_fingerprint() {
    for damage in ["rm", "truncate -s -1"] {
        let sandbox = Sandbox::new();
        sandbox.three_shards("m");
        sandbox.shell(&format!("{damage} m/{}", shard_name(2, 3))).exits(0);
        assert_eq!(sandbox.json("fingerprint m").is("failed").column("models", "fingerprint"), json!([null]));
        sandbox.run("manifest m --tensors -o receipt.json").exits(2).says("00002").says("no manifest was written");
        sandbox.shell("ls receipt.json").exits(2);
    }
    let sandbox = Sandbox::new();
    sandbox.write("m/model.onnx", "graph");
    assert!(sandbox.json("fingerprint m").is("incomplete").0["fingerprint"].is_null());
}

#[test]
fn a_repository_is_hashed_over_ranges_and_for_a_receipt_once() {
    let sandbox = Sandbox::new();
    let all = [weight("a", &[900, 100], 1), weight("b", &[3], 2)];
    let size = tensors::file(&all).len() as u64;
    sandbox.model("repo", &all);
    let hub = Hub::serve(&sandbox.path("repo"));
    let sandbox = sandbox.with("HF_ENDPOINT", &hub.url);
    assert_eq!(fingerprint(&sandbox, "hf://org/repo"), by_definition(&all));
    hub.asked();
    assert_eq!(sandbox.json("manifest hf://org/repo --tensors").0["fingerprint"], by_definition(&all));
    let ranges = hub.asked().into_iter().filter(|asked| asked.is_storage).filter_map(|asked| asked.range);
    let header_probe = 64_000;
    assert!(ranges.map(|(start, end)| end.min(size) - start).sum::<u64>() <= size + header_probe);
}

#[test]
fn an_interrupted_fingerprint_resumes_with_only_the_rest() {
    let sandbox = Sandbox::new().with_faulty_disk();
    let all = [weight("a", &[900], 1), weight("b", &[3], 2)];
    sandbox.write("m/first.safetensors", tensors::file(&all[..1]));
    sandbox.write("m/slow.safetensors", tensors::file(&all[1..]));
    let map = json!({ "weight_map": { "a": "first.safetensors", "b": "slow.safetensors" } });
    sandbox.write("m/model.safetensors.index.json", map.to_string());
    let running = sandbox.spawn("fingerprint m -j 1 --kernel single");
    eventually("one tensor", || (sandbox.json("jobs").0["jobs"][0]["progress"]["done"] == 1).then_some(()));
    running.signal(Signal::INT);
    running.wait().exits(2).says("fingerprint --resume");
    sandbox.open_gate();
    let resumed = sandbox.json("fingerprint m --resume").is("passed").finds("reused", "1 tensor");
    assert_eq!(resumed.0["fingerprint"], by_definition(&all));
}
