//! Every format against its own library's answers, on the CPU and the GPU.

use futures::executor::block_on;
use proptest::prelude::*;
use safetensors::Dtype;
use serde_json::{Value, json};
use shardlens_shared::checkpoint::{Input, PathMapping, Scope};
use shardlens_shared::model::Checkpoint;
use shardlens_shared::quant::{Fetcher, Window};
use shardlens_shared::source::memory::Memory;
use shardlens_shared::values::Preview;

use crate::support::tensors::{self, Tensor, as_floats, floats, npy_values, random_bits, raw};
use crate::support::{Sandbox, fixture, folders_in, read_json, seeded};

fn model_in(case: &str) -> String {
    ["model.gguf", "model.safetensors"]
        .map(|name| format!("{case}/{name}"))
        .into_iter()
        .find(|path| std::fs::exists(path).unwrap())
        .unwrap()
}

#[track_caller]
pub fn assert_same(got: &[f32], expected: &[f32], what: &str) {
    let differing = got.iter().zip(expected).position(|(a, b)| a != b && !(a.is_nan() && b.is_nan()));
    assert_eq!((got.len(), differing.map(|n| (n, got[n], expected[n]))), (expected.len(), None), "{what}");
}

/// Within the tolerance that docs/formats.md states.
#[track_caller]
pub fn assert_statistics(got: &Value, values: &[f32], what: &str) {
    let finite: Vec<f64> = values.iter().filter(|value| value.is_finite()).map(|&value| value.into()).collect();
    let mean = finite.iter().sum::<f64>() / finite.len() as f64;
    let std = (finite.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / finite.len() as f64).sqrt();
    let exact = [finite.iter().copied().reduce(f64::min), finite.iter().copied().reduce(f64::max)];
    assert_eq!([got["min"].as_f64(), got["max"].as_f64()], exact, "{what}");
    assert_eq!(
        [&got["nan"], &got["inf"]],
        [
            values.iter().filter(|value| value.is_nan()).count(),
            values.iter().filter(|value| value.is_infinite()).count()
        ],
        "{what}"
    );
    for (field, expected) in [("mean", mean), ("std", std)] {
        assert!(
            (got[field].as_f64().unwrap() - expected).abs() <= 1e-5 * mean.hypot(std),
            "{what}: {field} {} is not {expected}",
            got[field]
        );
    }
}

/// All values are equal, which is within every case's tolerance.
pub fn check_cases(folder: &str, device: &str) {
    let sandbox = Sandbox::new();
    for case in folders_in(folder) {
        let (facts, model) = (read_json(format!("{case}/case.json")), model_in(&case));
        assert_eq!(
            sandbox.json(&format!("peek {model}")).is("passed").0["parameters"],
            facts["logical_parameters"],
            "{case}"
        );
        let (scan, expected) = (
            sandbox.json(&format!("scan {model} --device {device}")),
            tensors::load(&format!("{case}/expected.safetensors")),
        );
        assert_eq!(
            (scan.list("tensors").len(), scan.0["device"] == "cpu"),
            (expected.len(), device == "cpu"),
            "{case}"
        );
        for Tensor { name, shape, data, .. } in &expected {
            let (what, values) = (format!("{name} of {case}"), as_floats(data));
            let preview =
                sandbox.json(&format!("preview {model} {name} --npy out.npy --device {device}")).is("passed").0;
            assert_eq!((&preview["shape"], preview["device"] == "cpu"), (&json!(shape), device == "cpu"), "{what}");
            assert_same(&npy_values(&sandbox.read("out.npy")), &values, &what);
            assert_statistics(&preview, &values, &what);
            assert_statistics(scan.named("tensors", name), &values, &what);
        }
    }
}

#[test]
fn every_case_on_the_cpu() {
    check_cases(&fixture("quant"), "cpu");
}

#[test]
fn every_case_on_the_gpu() {
    check_cases(&fixture("quant"), "gpu");
}

fn in_memory(case: &str) -> (Memory, Checkpoint) {
    let paths = std::fs::read_dir(case)
        .unwrap()
        .map(|entry| entry.unwrap())
        .filter(|entry| entry.file_name() != "expected.safetensors");
    let source = Memory::from_iter(
        paths.map(|entry| (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap())),
    );
    let opened = block_on(Checkpoint::open(
        &source,
        &Input::At("dropped://".parse().unwrap()),
        &PathMapping::default(),
        Scope::Training,
        |_, _, _| (),
    ))
    .unwrap();
    (source, opened)
}

proptest! {
    #![proptest_config(seeded(6))]

    /// Windows begin and end inside bytes, words, groups and blocks.
    #[test]
    fn any_window_is_that_part_of_the_whole(corners in any::<[[prop::sample::Index; 2]; 2]>()) {
        for case in folders_in(&fixture("quant")) {
            let (source, opened) = in_memory(&case);
            for Tensor { name, data, .. } in tensors::load(&format!("{case}/expected.safetensors")) {
                let weight = opened.weights.all.iter().find(|weight| weight.name == name).unwrap();
                let (view, whole) = (weight.values().unwrap(), as_floats(&data));
                let size = [view.whole().height(), view.whole().width()];
                let [rows, columns] = [0, 1].map(|axis| {
                    let [a, b] = corners[axis].map(|index| index.index(size[axis] as usize) as u64);
                    a.min(b)..a.max(b) + 1
                });
                let positions = rows.clone().flat_map(|row| columns.clone().map(move |column| (row, column)));
                let expected: Vec<f32> = positions.clone().map(|(row, column)| whole[(row * size[1] + column) as usize]).collect();
                let (window, mut decoded) = (Window { rows: rows.clone(), columns: columns.clone() }, Vec::new());
                let mut reader = view.reader();
                let tile = block_on(reader.tile(&mut Fetcher::new(&source), window)).unwrap();
                tile.decode(rows.clone(), &mut decoded);
                assert_same(&decoded, &expected, &name);
                assert_same(&positions.map(|(row, column)| tile.cell(row, (column - columns.start) as usize).value).collect::<Vec<_>>(), &expected, &name);
            }
        }
    }
}

/// Scales and biases of any bits at all: subnormal, huge, infinite and NaN.
#[test]
fn the_gpu_rounds_as_the_cpu_does_across_the_whole_range() {
    let sandbox = Sandbox::new();
    let scales = random_bits("m.scales", Dtype::F32, &[512, 16]);
    // Biases near their scales in size, so that sums cancel and round.
    let biases = scales
        .data
        .chunks(4)
        .zip(crate::support::noise(8192, 5))
        .flat_map(|(scale, byte)| [byte, scale[0], scale[2], scale[3] ^ byte & 0x81])
        .collect();
    let affine =
        [random_bits("m.weight", Dtype::U32, &[512, 32]), scales, raw("m.biases", Dtype::F32, &[512, 16], biases)];
    let scaled =
        [random_bits("f.weight", Dtype::F8_E5M2, &[4096, 64]), random_bits("f.weight_scale", Dtype::F32, &[4096])];
    sandbox.model("m", &[&affine[..], &scaled].concat());
    sandbox.write("m/config.json", json!({ "quantization": { "bits": 4, "group_size": 16 } }).to_string());
    for name in ["m.weight", "f.weight"] {
        let [on_cpu, on_gpu] = ["cpu", "gpu"].map(|device| {
            let answer = sandbox.json(&format!("preview m {name} --npy out.npy --device {device}")).is("passed").0;
            (npy_values(&sandbox.read("out.npy")), answer)
        });
        assert!(on_cpu.0.iter().any(|value| value.is_subnormal()) && on_cpu.0.iter().any(|value| value.is_infinite()));
        assert_same(&on_gpu.0, &on_cpu.0, name);
        assert_statistics(&on_gpu.1, &on_cpu.0, name);
        assert_eq!([&on_gpu.1["histogram"], &on_gpu.1["codes"]], [&on_cpu.1["histogram"], &on_cpu.1["codes"]]);
    }
}

#[test]
fn one_outlier_and_one_nan_survive_downsampling_across_tiles() {
    let (sandbox, mut values) = (Sandbox::new(), tensors::values(3 * 600_000, 1));
    (values[1_190_000], values[7]) = (-500.0, f32::NAN);
    let source = sandbox.model("m", &[floats("w", &[3, 600_000], &values)]);
    let request = json!({ "source": source, "tensor": "w", "pixels": [2, 100] });
    let [on_cpu, on_gpu] = ["cpu", "gpu"]
        .map(|device| sandbox.serve(&format!("m --device {device}")).json("POST", "preview", request.clone()));
    assert_eq!([&on_gpu["picture"], &on_gpu["stats"]["first_bad"]], [&on_cpu["picture"], &json!([0, 7])]);
    let picture = serde_json::from_value::<Preview>(on_cpu).unwrap().picture;
    assert!(picture.values[0].is_nan() && picture.values[98] == -500.0);

    sandbox.json("preview m w --png w.png").finds("non-finite", "[0, 7]");
    let mut reader = png::Decoder::new(std::io::Cursor::new(sandbox.read("w.png"))).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let width = reader.next_frame(&mut pixels).unwrap().width as usize;
    let heatmap = &pixels.as_chunks().0[58 * width..200 * width];
    assert!(
        [shardlens_shared::values::paint::NAN, shardlens_shared::values::paint::OUTLIER]
            .iter()
            .all(|colour| heatmap.contains(colour))
    );
}

#[test]
fn a_picture_has_the_same_nan_on_both_devices() {
    let (sandbox, source) = (Sandbox::new(), fixture("quant/plain_dtypes/model.safetensors"));
    let servers = ["cpu", "gpu"].map(|device| sandbox.serve(&format!("{source} --device {device}")));
    for tensor in ["all_bits.float8_e4m3fn.weight", "sample.float16.weight"] {
        let request = json!({ "source": source, "tensor": tensor });
        let [on_cpu, on_gpu] = servers.each_ref().map(|server| server.json("POST", "preview", request.clone()));
        assert!(on_cpu["picture"].is_object() && on_cpu["picture"] == on_gpu["picture"], "{tensor}");
    }
}

#[test]
fn without_an_adapter_gpu_fails_clearly_and_auto_takes_the_cpu() {
    let (sandbox, model) = (
        Sandbox::new().with("VK_ICD_FILENAMES", "/absent").with("VK_DRIVER_FILES", "/absent"),
        fixture("quant/plain_dtypes/model.safetensors"),
    );
    sandbox
        .json(&format!("preview {model} sample.float16.weight --device gpu"))
        .is("incomplete")
        .finds("unusable-input", "no GPU adapter");
    assert_eq!(sandbox.json(&format!("preview {model} sample.float16.weight")).0["device"], "cpu");
}

/// The case's tensors after `change`, with its config, in the folder `m`.
fn altered(case: &str, change: impl FnOnce(&mut Vec<Tensor>)) -> Sandbox {
    let (sandbox, mut all) = (Sandbox::new(), tensors::load(&fixture(&format!("quant/{case}/model.safetensors"))));
    change(&mut all);
    sandbox.model("m", &all);
    if let Ok(config) = std::fs::read(fixture(&format!("quant/{case}/config.json"))) {
        sandbox.write("m/config.json", config);
    }
    sandbox
}

#[test]
fn every_format_notices_a_missing_or_misshapen_scale() {
    for case in folders_in(&fixture("quant")) {
        let (name, facts) = (case.rsplit('/').next().unwrap(), read_json(format!("{case}/case.json")));
        let parts = facts["quantized"]
            .as_object()
            .into_iter()
            .flat_map(|all| all.values().take(1))
            .flat_map(|parts| parts.as_array().unwrap());
        let is_scale = |part: &&str| {
            ["scale", "scales", "scale_inv", ".absmax"].iter().any(|ending| part.ends_with(ending))
                && !part.contains("input")
                && !part.ends_with("pre_quant_scale")
        };
        for scale in parts.filter_map(Value::as_str).filter(is_scale) {
            let lacking = altered(name, |all| all.retain(|tensor| tensor.name != scale));
            assert_eq!(
                lacking.json("peek m").is("failed").finds("scale-missing", "").0["parameters"],
                Value::Null,
                "{scale} of {name}"
            );
            let misshapen = altered(name, |all| {
                let scale = all.iter_mut().find(|tensor| tensor.name == scale).unwrap();
                *scale = random_bits(&scale.name, scale.dtype, &[7, 11]);
            });
            let scan = misshapen.json("scan m").is("failed").finds("scale-shape", "[7, 11]");
            assert_eq!(
                scan.list("tensors").iter().filter(|tensor| tensor["mean"].is_null()).count(),
                1,
                "{scale} of {name}"
            );
        }
    }
}

#[test]
fn every_case_is_a_right_conversion_of_its_answers() {
    let sandbox = Sandbox::new();
    // Their answers hold NaN and infinities, or leave out the factors for inputs.
    let is_comparable = |case: &&String| !["gguf", "plain_dtypes", "modelopt_mixed"].iter().any(|it| case.contains(it));
    for case in folders_in(&fixture("quant")).iter().filter(is_comparable) {
        for command in ["diff", "check-conversion"] {
            sandbox.json(&format!("{command} {case}/expected.safetensors {}", model_in(case))).is("passed");
        }
    }
}

#[test]
fn scales_may_lie_in_another_shard() {
    let (sandbox, model) = (Sandbox::new(), fixture("quant/nvfp4_modelopt/model.safetensors"));
    let (scales, codes) = tensors::load(&model).into_iter().partition(|tensor| tensor.name.contains("scale"));
    sandbox.sharded("m", &[codes, scales]);
    sandbox.json(&format!("diff m {model}")).is("passed");
    sandbox.json(&format!("peek m/{}", tensors::shard_name(1, 2))).is("passed").lacks("scale-missing");
}

#[test]
fn unknown_packing_is_never_guessed() {
    let sandbox = altered("mlx_affine_int4", |_| ());
    sandbox.shell("rm m/config.json").exits(0);
    assert_eq!(
        sandbox.json("peek m").is("passed").finds("unknown-packing", "config.json").0["parameters"],
        Value::Null
    );
    sandbox.json("scan m").is("incomplete");
    sandbox.json("diff m m").is("passed");
}

#[test]
fn npy_shards_hold_bfloat16_where_their_manifest_says_so() {
    let (sandbox, name) = (Sandbox::with_demo(), "latents_s2.shard0of4.u16");
    let of_manifest = sandbox.json(&format!("preview cache/cache_manifest.json {name} --slice 3")).0;
    assert_eq!(
        json!([of_manifest["format"], of_manifest["window"]["rows"]]),
        json!(["BF16", { "start": 24, "end": 32 }])
    );
    assert_eq!(sandbox.json(&format!("preview cache {name}.npy")).0["format"], "BF16");
    assert_eq!(sandbox.json(&format!("preview cache/{name}.npy {name}")).0["format"], "BF16");
    sandbox.shell(&format!("mkdir alone && cp cache/{name}.npy alone")).exits(0);
    assert_eq!(sandbox.json(&format!("preview alone/{name}.npy")).0["format"], "U16");
}
