//! Spoils any one thing in a random checkpoint, and asks every check that should see it.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::support::*;
use crate::report::{Details, Report};
use crate::request::Depth;
use crate::verdict::Status::{self, Failed, Passed};

/// An embedding, and layers that each have a plain matrix, a norm and a quantized matrix.
fn model(layers: usize) -> Vec<Tensor> {
    let layer = |n: usize| {
        let plain = [
            weight(&format!("layers.{n}.q.weight"), &[2, 3], n),
            weight(&format!("layers.{n}.norm.weight"), &[3], n + 5),
        ];
        [&plain[..], &fp8_module(&format!("layers.{n}.mlp"), 1.0)].concat()
    };
    [weight("embed_tokens.weight", &[4, 3], 9)].into_iter().chain((0..layers).flat_map(layer)).collect()
}

/// The model with the adapter of [`folders`] merged in.
fn merged(layers: usize) -> Vec<Tensor> {
    model(layers).iter().map(|own| if own.name == "layers.0.q.weight" { plus_one(own) } else { own.clone() }).collect()
}

/// Deals `tensors` out to shards, as `homes` says.
fn shard(tensors: &[Tensor], homes: &[usize]) -> Vec<Vec<Tensor>> {
    let mut shards = vec![Vec::new(); 4];
    tensors.iter().zip(homes.iter().cycle()).for_each(|(tensor, &home)| shards[home].push(tensor.clone()));
    shards.retain(|shard| !shard.is_empty());
    shards
}

/// The model in `a` and `other` in `b`, each with a second model and a file that is not read.
fn folders(layers: usize, other: &[Vec<Tensor>]) -> Files {
    let mut files = Files::default().with_model("a", &model(layers)).with_shards("b", other);
    for side in ["a", "b"] {
        files = files.with_model(&format!("{side}/vision"), &[weight("embed_tokens.weight", &[4, 3], 3)]);
        files = files.with(&format!("{side}/vocoder/generator.pt"), pytorch_file("some weights"));
    }
    files.with_adapter(&["layers.0.q"], [2, 3])
}

fn homes() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(0..4usize, 1..12)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mutation {
    Change,
    Drop,
    Add,
    Duplicate,
    Truncate,
}

fn mutations() -> impl Strategy<Value = Mutation> {
    use Mutation::*;
    prop::sample::select(&[Change, Drop, Add, Duplicate, Truncate][..])
}

/// Spoils one stored tensor, and saves the result as a sound set of shards.
fn spoil_tensor(
    tensors: Vec<Tensor>,
    homes: &[usize],
    mutation: Mutation,
    which: Index,
    place: Index,
) -> Vec<Vec<Tensor>> {
    let mut tensors = tensors;
    let position = which.index(tensors.len());
    let original = tensors[position].clone();
    let width = original.dtype.bitsize() / 8;
    match mutation {
        // The lowest bit of a value's last byte is in its exponent, or in all of an FP8 code.
        Mutation::Change => tensors[position].data[place.index(original.data.len() / width) * width + width - 1] ^= 1,
        Mutation::Drop => _ = tensors.remove(position),
        Mutation::Add => tensors.push(weight("layers.0.extra.weight", &[2], 0)),
        Mutation::Duplicate => return [shard(&tensors, homes), vec![vec![original]]].concat(),
        Mutation::Truncate => {
            let data = &original.data[..original.data.len() - width];
            tensors[position] = bytes(&original.name, original.dtype, &[data.len() / width], data);
        }
    }
    shard(&tensors, homes)
}

/// Spoils one weights file of the folder `b`, and returns its name.
fn spoil_file(files: &mut Files, mutation: Mutation, which: Index, place: Index) -> String {
    let names: Vec<String> = files.names_in("b").into_iter().filter(|name| !name.ends_with(".json")).collect();
    let name = which.get(&names).clone();
    let mut content = files.0.remove(&name).unwrap();
    match mutation {
        Mutation::Drop => return name,
        // The last byte is tensor data in every format.
        Mutation::Change => *content.last_mut().unwrap() ^= 1,
        Mutation::Truncate => content.truncate(place.index(content.len())),
        Mutation::Add => {
            _ = files.0.insert("b/extra.safetensors".to_owned(), safetensors_file(&[weight("w", &[2], 0)]))
        }
        Mutation::Duplicate => _ = files.0.insert(name.replacen("b/", "b/copy/", 1), content.clone()),
    }
    files.0.insert(name.clone(), content);
    name
}

/// No check may lose track of an item, whatever its status.
fn status(report: &Report) -> Status {
    report.verdict.is(report.status()).status()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 160, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn resharding_changes_nothing(layers in 1..4usize, homes in homes()) {
        let files = folders(layers, &shard(&model(layers), &homes));
        prop_assert_eq!(status(&files.diff(&[])), Passed);
        prop_assert_eq!(status(&files.diff(&["layers.0.q"])), Passed);
        prop_assert_eq!(status(&folders(layers, &shard(&merged(layers), &homes)).check_merge()), Passed);

        let [Details::Scan(whole), Details::Scan(sharded)] = ["a", "b"].map(|side| files.scan(side).details) else { unreachable!() };
        prop_assert_eq!(whole.weights.tensors, sharded.weights.tensors);
        let [whole, sharded] = ["a", "b"].map(|side| files.peek(side).coverage().unwrap().tensors);
        prop_assert_eq!(whole, sharded);
    }

    #[test]
    fn no_comparison_passes_a_spoiled_tensor(layers in 1..4usize, homes in homes(), mutation in mutations(), which: Index, place: Index) {
        let files = folders(layers, &spoil_tensor(model(layers), &homes, mutation, which, place));
        prop_assert_ne!(status(&files.diff(&["nothing"])), Passed);
        let merge = folders(layers, &spoil_tensor(merged(layers), &homes, mutation, which, place));
        prop_assert_ne!(status(&merge.check_merge()), Passed);
        // A plain diff is about the values of weights, and only notes a change of activation scales.
        if !which.get(&model(layers)).name.ends_with("input_scale") {
            prop_assert_ne!(status(&files.diff(&[])), Passed);
        }
        if mutation == Mutation::Duplicate {
            prop_assert_eq!((files.peek("b").status(), status(&files.scan("b"))), (Failed, Failed));
        }
    }

    #[test]
    fn no_scan_passes_a_nan(layers in 1..4usize, homes in homes(), which: Index, place: Index) {
        let mut tensors = model(layers);
        let spoiled = which.get_mut(&mut tensors);
        let width = spoiled.dtype.bitsize() / 8;
        let start = place.index(spoiled.data.len() / width) * width;
        spoiled.data[start..start + width].fill(0xff);
        let files = folders(layers, &shard(&tensors, &homes));
        prop_assert_eq!(status(&files.scan("b")), Failed);
        prop_assert_eq!(status(&files.diff(&["**"])), Failed);
    }

    #[test]
    fn no_check_passes_a_spoiled_file(layers in 1..4usize, homes in homes(), mutation in mutations(), which: Index, place: Index) {
        let mut files = folders(layers, &shard(&model(layers), &homes));
        let manifest = files.manifest_of("b").to_string();
        let name = spoil_file(&mut files, mutation, which, place);
        prop_assert_ne!(status(&files.diff(&["nothing"])), Passed);
        let mut merge = folders(layers, &shard(&merged(layers), &homes));
        spoil_file(&mut merge, mutation, which, place);
        prop_assert_ne!(status(&merge.check_merge()), Passed);

        // A manifest speaks only for the files that it lists.
        let listed = files.clone().with("b/list.json", manifest);
        if !matches!(mutation, Mutation::Add | Mutation::Duplicate) {
            prop_assert_eq!(status(&listed.verify("b/list.json", Depth::Hash)), Failed);
        }
        if matches!(mutation, Mutation::Drop | Mutation::Truncate) {
            prop_assert_eq!(status(&listed.verify("b/list.json", Depth::Headers)), Failed);
            if name.contains("-of-") {
                prop_assert_eq!((files.peek("b").status(), status(&files.scan("b"))), (Failed, Failed));
            }
        }
    }

    #[test]
    fn no_verification_passes_a_spoiled_claim(homes in homes(), mutation in mutations(), which: Index, of_size: bool) {
        let files = folders(2, &shard(&model(2), &homes));
        let mut manifest = files.manifest_of("b");
        let verify = |manifest: &serde_json::Value| {
            status(&files.clone().with("b/list.json", manifest.to_string()).verify("b/list.json", Depth::Hash))
        };
        prop_assert_eq!(verify(&manifest), Passed);

        let records = manifest["files"].as_array_mut().unwrap();
        let position = which.index(records.len());
        let (original, other_digest) = (records[position].clone(), json!("5e".repeat(32)));
        let mut wrong = original.clone();
        if of_size { wrong["size"] = json!(original["size"].as_u64().unwrap() + 1) } else { wrong["sha256"] = other_digest.clone() }
        match mutation {
            Mutation::Change => records[position] = wrong,
            Mutation::Duplicate => records.push(wrong),
            Mutation::Drop => _ = records[position].as_object_mut().unwrap().remove(if of_size { "path" } else { "sha256" }),
            Mutation::Truncate => records[position]["sha256"] = json!(original["sha256"].as_str().unwrap()[..63]),
            Mutation::Add if of_size => manifest["more_files"] = json!([{ "path": "absent.safetensors", "size": 9 }]),
            Mutation::Add => manifest["outputs"] = json!([{ "sha256": other_digest }]),
        }
        prop_assert_ne!(verify(&manifest), Passed);
    }
}
