//! `diff` and `check-merge`.

use safetensors::Dtype;
use serde_json::{Value, json};

use crate::support::tensors::{self, Tensor, bf16, floats, raw, values, weight};
use crate::support::{Answer, Sandbox, fixture, folders_in, read_json};

fn diff(base: &[Tensor], other: &[Tensor], options: &str) -> Answer {
    let sandbox = Sandbox::new();
    sandbox.model("base", base);
    sandbox.sharded("other", &other.chunks(2).map(<[Tensor]>::to_vec).collect::<Vec<_>>());
    sandbox.json(&format!("diff base other {options}"))
}

/// Identical, changed, added, removed and not checked.
fn counts(answer: &Answer) -> [u64; 5] {
    ["identical", "changed", "added", "removed", "not_checked"].map(|field| answer.0["counts"][field].as_u64().unwrap())
}

fn layers(prefix: &str) -> Vec<Tensor> {
    (0..4)
        .map(|n| weight(&format!("{prefix}layers.{}.{}.weight", n / 2, ["attn", "mlp"][n % 2]), &[4, 8], n as u64))
        .collect()
}

#[test]
fn headers_alone_explain_the_size_to_the_byte() {
    let mut other = layers("");
    other[0].shape = vec![8, 4];
    other[1] = bf16(&other[1].name, &[4, 8], &values(32, 1));
    other[2] = weight("extra", &[3], 0);
    let answer =
        diff(&layers(""), &other, "--headers").is("failed").finds("tensor-removed", "layers.*.attn: 1 of 2 removed");
    let sizes = &answer.0["sizes"];
    let explained: i64 = sizes["causes"].as_array().unwrap().iter().map(|cause| cause[1].as_i64().unwrap()).sum();
    assert_eq!(
        (counts(&answer), explained),
        ([0, 1, 1, 1, 2], sizes["other"].as_i64().unwrap() - sizes["base"].as_i64().unwrap())
    );
    answer.finds("size-explained", "-64 from changes of format, -128 from removed tensors, +12 from added tensors");
    assert_eq!(counts(&diff(&layers(""), &other, "")), [2, 1, 1, 1, 0]);
}

#[test]
fn the_size_of_a_damaged_or_absent_side_is_not_explained() {
    let sandbox = Sandbox::with_demo();
    sandbox.json("diff conversion/mxfp4 conversion/nvfp4 --headers").finds("truncated", "").lacks("size-explained");
    sandbox.write("report.json", sandbox.read("conversion/nvfp4/conversion-report.json"));
    sandbox.json("diff conversion/mxfp4 report.json").finds("next-step", "folder instead").lacks("size-explained");
}

#[test]
fn values_are_measured_and_signs_of_zero_and_nan_do_not_count() {
    let base = [floats("a", &[2], &[3.0, 4.0]), floats("b", &[2], &[0.0, f32::NAN]), floats("c", &[1], &[1.0])];
    let other = [floats("a", &[2], &[3.0, 0.0]), bf16("b", &[2], &[-0.0, -f32::NAN]), floats("c", &[1], &[f32::NAN])];
    let answer = diff(&base, &other, "").is("failed");
    assert_eq!(answer.column("tensors", "change"), json!(["changed", "identical", "changed"]));
    assert_eq!(
        ["changed_share", "max_abs", "relative_l2", "cosine"]
            .map(|field| answer.named("tensors", "a")[field].as_f64().unwrap()),
        [0.5, 4.0, 0.8, 0.6]
    );
}

#[test]
fn wide_types_are_compared_in_full() {
    for (dtype, a, b) in
        [(Dtype::I64, 1u64 << 60, (1 << 60) + 1), (Dtype::F64, 1f64.to_bits(), 1f64.to_bits() + 1), (Dtype::C64, 1, 2)]
    {
        let [a, b] = [a, b].map(|bits| [raw("t", dtype, &[1], bits.to_le_bytes().to_vec())]);
        diff(&a, &b, "").is("failed");
        diff(&a, &a, "").is("passed");
    }
}

#[test]
fn renames_ties_and_expert_layouts_are_not_losses() {
    assert_eq!(
        counts(
            &diff(&layers("model."), &layers("model.language_model."), "")
                .is("passed")
                .finds("renamed", "language_model")
        ),
        [4, 0, 0, 0, 0]
    );

    let embedding = || weight("model.embed_tokens.weight", &[4, 8], 1);
    diff(&[embedding(), weight("lm_head.weight", &[4, 8], 1)], &[embedding()], "")
        .is("passed")
        .finds("tied", "saved once");
    diff(&[embedding(), weight("lm_head.weight", &[4, 8], 2)], &[embedding()], "").finds("tensor-removed", "lm_head");

    let fused = [weight("layers.0.mlp.experts.up_proj", &[2, 3, 4], 1)];
    let apart = [0, 1].map(|n| weight(&format!("layers.0.mlp.experts.{n}.up_proj.weight"), &[3, 4], n));
    assert_eq!(counts(&diff(&apart, &fused, "").is("incomplete")), [0, 0, 0, 0, 3]);
    let turned: Vec<f32> = (0..24).map(|n| values(24, 1)[n / 12 * 12 + n % 3 * 4 + n % 12 / 3]).collect();
    diff(&fused, &[floats(&fused[0].name, &[2, 4, 3], &turned)], "").is("passed");
    diff(&fused, &[weight(&fused[0].name, &[2, 4, 3], 1)], "").is("failed");
}

#[test]
fn one_misnamed_tensor_or_a_lost_side_file_is_a_loss() {
    let mut other = layers("");
    other[0].name.insert_str(0, "junk.");
    assert_eq!(counts(&diff(&layers(""), &other, "")), [3, 0, 1, 1, 0]);

    let sandbox = Sandbox::new();
    ["a", "b"].iter().for_each(|folder| _ = sandbox.model(folder, &layers("")));
    sandbox.write("a/model.fp16.safetensors", tensors::file(&layers("")));
    sandbox.json("diff a b").is("passed").finds("not-checked", "further copy");
    sandbox.write("a/mtp.safetensors", tensors::file(&[weight("mtp.fc.weight", &[4, 8], 0)]));
    sandbox.json("diff a b").is("failed").finds("tensor-removed", "mtp.fc");
}

#[test]
fn a_trained_head_that_is_not_saved_is_lost() {
    let (sandbox, case) = (Sandbox::new(), fixture("merges/peft_tied_trained_head"));
    sandbox.model(
        "m",
        &tensors::load(&format!("{case}/right/model.safetensors"))
            .into_iter()
            .filter(|tensor| tensor.name != "lm_head.weight")
            .collect::<Vec<_>>(),
    );
    sandbox
        .json(&format!("check-merge {case}/base m --adapter {case}/adapter"))
        .is("failed")
        .finds("tensor-removed", "lm_head");
}

#[test]
fn a_lossless_conversion_is_identical_and_only_changed_holds_it_to_its_claim() {
    let [base, other] = ["mxfp4", "nvfp4_cast"].map(|form| fixture(&format!("quant/deepseek_v4_{form}")));
    let diff = |options| Sandbox::new().json(&format!("diff {base} {other} {options}"));
    diff("")
        .is("passed")
        .finds("format-changed", "layers.*.ffn.experts.*.w1: 2 of 2")
        .finds("file-changed", "quantization_config");
    diff("--only-changed layers.*.ffn.experts").is("passed");
    diff("--only-changed layers.*.ffn.experts.*.w1").is("failed").finds("format-changed", "w2");
    diff("--only-changed ffn.experts").is("failed").finds("unused-pattern", "**.ffn.experts");
}

#[test]
fn a_lossy_quantization_gives_its_error_and_notes_on_what_lies_beside_it() {
    let (sandbox, exact) = (Sandbox::new(), values(64, 3));
    let quantized = |folder, input_scale| {
        let codes = exact.iter().map(|value| (value * 8.0).round() as i8 as u8).collect();
        let scales = [("weight_scale", 0.125), ("input_scale", input_scale)]
            .map(|(role, scale)| floats(&format!("layers.0.q.{role}"), &[], &[scale]));
        sandbox.model(folder, &[&scales[..], &[raw("layers.0.q.weight", Dtype::I8, &[8, 8], codes)]].concat());
        sandbox.write(&format!("{folder}/tokenizer.json"), folder);
    };
    sandbox.model("base", &[bf16("layers.0.q.weight", &[8, 8], &exact)]);
    quantized("a", 1.0);
    quantized("b", 2.0);
    let norm = |of: fn(f64) -> f64| exact.iter().map(|&value| of(value.into()).powi(2)).sum::<f64>().sqrt();
    let expected = norm(|value| value - (value * 8.0).round() / 8.0) / norm(|value| value);
    let error = sandbox.json("diff base a").is("failed").0["tensors"][0]["relative_l2"].as_f64().unwrap();
    assert!((error - expected).abs() < 1e-12, "{error} {expected}");
    sandbox
        .json("diff a b")
        .is("failed")
        .finds("activation-scale", "input_scale")
        .finds("file-changed", "tokenizer.json");
}

/// In `f32`, a sum stops growing at 2^24 terms.
#[test]
fn sums_stay_exact_over_many_values() {
    let count = (1 << 24) + (1 << 20);
    let mut other = raw("t", Dtype::U8, &[count], vec![255; count]);
    let base = other.clone();
    other.data[count - 1] = 254;
    let error = diff(&[base], &[other], "").0["tensors"][0]["relative_l2"].as_f64().unwrap();
    assert!((error * 255.0 * (count as f64).sqrt() - 1.0).abs() < 1e-12, "{error}");
}

#[test]
fn a_manifest_is_compared_where_its_files_are() {
    let sandbox = Sandbox::new();
    ["a", "b"].iter().for_each(|folder| sandbox.three_shards(folder));
    sandbox.shell("mv a/*.json index.json").exits(0);
    sandbox.json("diff index.json b").is("incomplete");
    sandbox.json("diff index.json b --root a").is("passed");
}

#[test]
fn a_sample_proves_a_difference_but_never_identity() {
    diff(&layers(""), &layers(""), "--sample").is("incomplete").finds("not-checked", "sampled");
    let answer = diff(&[weight("w", &[512, 512], 1)], &[weight("w", &[512, 512], 2)], "--sample").is("failed");
    assert_eq!(answer.column("tensors", "compared"), json!([65_536]));
}

#[test]
fn an_unreadable_shard_leaves_only_its_tensors_unchecked() {
    let sandbox = Sandbox::new();
    for damage in ["rm", "truncate -s -1", "truncate -s 9"] {
        ["a", "b"].iter().for_each(|folder| sandbox.three_shards(folder));
        sandbox.shell(&format!("{damage} b/model-00002*")).exits(0);
        assert_eq!(counts(&sandbox.json("diff a b").is("incomplete")), [2, 0, 0, 0, 1], "{damage}");
    }
}

pub fn check_merges(folder: &str) {
    let sandbox = Sandbox::new();
    for case in folders_in(folder) {
        for (merged, finding) in read_json(format!("{case}/case.json"))["expected_finding"].as_object().unwrap() {
            let answer = sandbox.json(&format!("check-merge {case}/base {case}/{merged} --adapter {case}/adapter"));
            let errors: Vec<&Value> = answer
                .list("findings")
                .iter()
                .filter(|own| own["severity"] == "error")
                .map(|own| &own["code"])
                .collect();
            assert!(errors.iter().all(|code| *code == finding), "{case}/{merged}: {errors:?}");
            match finding.as_str() {
                None => answer.is("passed"),
                Some("not-checked") => answer.is("incomplete"),
                Some(code) => {
                    // DoRA's magnitudes are a part of the change that a weaker delta leaves whole.
                    let is_halved = merged == "half_strength" && !case.ends_with("dora");
                    answer.is("failed").finds(code, if is_halved { "0.50 times" } else { "" })
                }
            };
        }
    }
}

#[test]
fn merges_made_by_peft() {
    check_merges(&fixture("merges"));
}

/// Checks a merge of one module whose delta is `size` everywhere.
fn merge(module: &str, size: f32, merged: &[Tensor]) -> Answer {
    let sandbox = Sandbox::new();
    sandbox.model(
        "base",
        &[bf16("model.q.weight", &[2, 2], &[1.0, 1.0, 1.0, 0.0]), bf16("model.norm.weight", &[1], &[1.0])],
    );
    sandbox.model("merged", merged);
    let factor =
        |role, shape: &[usize], value| floats(&format!("base_model.model.{module}.{role}.weight"), shape, &[value; 2]);
    sandbox.write(
        "adapter/adapter_model.safetensors",
        tensors::file(&[factor("lora_A", &[1, 2], size), factor("lora_B", &[2, 1], 1.0)]),
    );
    sandbox.write("adapter/adapter_config.json", json!({ "peft_type": "LORA", "r": 1, "lora_alpha": 1 }).to_string());
    sandbox.json("check-merge base merged --adapter adapter")
}

#[test]
fn a_merge_check_says_what_went_wrong() {
    let merged = |q: [f32; 4], norm| [bf16("model.q.weight", &[2, 2], &q), bf16("model.norm.weight", &[1], &[norm])];
    merge("model.q", 0.5, &merged([1.5, 1.5, 1.5, 0.5], 1.0)).is("passed");
    merge("model.q", 0.5, &merged([1.5, 1.5, 1.5, 0.5], 2.0)).is("failed").finds("tensor-changed", "does not touch");
    merge("model.q", 0.5, &merged([1.5, 1.5, 1.516, 0.5], 1.0))
        .is("failed")
        .finds("merge-delta-mismatch", "1 value beyond");
    merge("model.q", 0.001, &merged([1.0, 1.0, 1.0, 0.001], 1.0)).is("passed").finds("merge-rounded-away", "75.0%");
    merge("model.text.q", 0.5, &merged([1.0, 1.0, 1.0, 0.0], 1.0))
        .finds("merge-unchanged", "")
        .finds("adapter-unmatched", "\"model.\" in place of \"model.text.\"");
    merge("model.other", 0.5, &merged([1.0, 1.0, 1.0, 0.0], 1.0))
        .is("incomplete")
        .finds("adapter-unmatched", "under any prefix");
}
