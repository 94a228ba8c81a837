//! Zero points, group indices and transforms against the quantization config.

use safetensors::Dtype;
use serde_json::{Value, json};

use super::support::*;
use crate::verdict::Code::QuantConfigMismatch as MISMATCH;
use crate::verdict::Severity::{Error, Warning};
use crate::verdict::Status::{Failed, Passed};
use crate::verdict::Verdict;

const UP: &str = "model.layers.0.mlp.up_proj";

/// Outputs, inputs and groups. There are enough zero points for the vector kernels.
const ROWS: usize = 512;
const COLUMNS: usize = 256;
const GROUPS: usize = 32;

fn model(tensors: &[Tensor], settings: &Value) -> Files {
    let config = json!({ "quantization_config": settings }).to_string();
    Files::default().with_model("b", tensors).with("b/config.json", config)
}

#[track_caller]
fn assert_silent(verdict: &Verdict) {
    assert!(verdict.findings().iter().all(|finding| finding.code != MISMATCH), "{verdict:#?}");
}

fn of_up(role: &str) -> String {
    format!("{UP}.{role}")
}

fn codes(role: &str, dtype: Dtype, shape: &[usize]) -> Tensor {
    let data = noise(shape[0] * shape[1] * dtype.bitsize() / 8, 1).into_iter().map(|value| value.to_bits() as u8);
    bytes(&of_up(role), dtype, shape, &Vec::from_iter(data))
}

fn scales(role: &str, shape: &[usize]) -> Tensor {
    floats(&of_up(role), shape, &vec![0.001; ROWS * GROUPS])
}

fn index(role: &str, group_of: impl Fn(i32) -> i32) -> Tensor {
    let data = (0..COLUMNS as i32).flat_map(|column| group_of(column).to_le_bytes());
    bytes(&of_up(role), Dtype::I32, &[COLUMNS], &Vec::from_iter(data))
}

fn in_order(column: i32) -> i32 {
    column / (COLUMNS / GROUPS) as i32
}

fn scattered(column: i32) -> i32 {
    column % GROUPS as i32
}

fn with_last_byte(mut tensor: Tensor, byte: u8) -> Tensor {
    *tensor.data.last_mut().unwrap() = byte;
    tensor
}

/// INT4 as compressed-tensors packs it, with `more` tensors beside.
fn packed(more: &[Tensor]) -> Vec<Tensor> {
    let shape = [ROWS, COLUMNS].map(|size| (size as i64).to_le_bytes()).concat();
    let own = [
        codes("weight_packed", Dtype::I32, &[ROWS, COLUMNS / 8]),
        scales("weight_scale", &[ROWS, GROUPS]),
        bytes(&of_up("weight_shape"), Dtype::I64, &[2], &shape),
    ];
    [&own, more].concat()
}

fn compressed_tensors(mut weights: Value) -> Value {
    weights["group_size"] = (COLUMNS / GROUPS).into();
    let group = json!({ "targets": ["Linear"], "weights": weights });
    json!({ "quant_method": "compressed-tensors", "format": "pack-quantized", "config_groups": { "g": group } })
}

/// Each field of its stored zero points has the code `zero`.
fn gptq(bits: usize, zero: usize) -> Vec<Tensor> {
    let bit = |at: usize| (zero >> (at % bits) & 1) as u8;
    let zeros = (0..GROUPS * ROWS * bits / 8).map(|byte| (0..8).map(|n| bit(byte * 8 + n) << n).sum());
    vec![
        codes("qweight", Dtype::I32, &[COLUMNS * bits / 32, ROWS]),
        scales("scales", &[GROUPS, ROWS]),
        bytes(&of_up("qzeros"), Dtype::I32, &[GROUPS, ROWS * bits / 32], &Vec::from_iter(zeros)),
    ]
}

#[test]
fn zero_points_under_a_symmetric_config_must_all_be_zero() {
    let of_packed = filled(&of_up("weight_zero_point"), Dtype::I32, &[ROWS / 8, GROUPS], 0x88);
    let of_bytes = filled(&of_up("weight_zero_point"), Dtype::I8, &[ROWS, GROUPS], 0);
    let int8 = vec![codes("weight", Dtype::I8, &[ROWS, COLUMNS]), scales("weight_scale", &[ROWS, GROUPS])];
    for (weight, zero) in [(packed(&[]), of_packed), (int8, of_bytes)] {
        let files = |zero: &Tensor, symmetric: bool| {
            let tensors = [&weight[..], std::slice::from_ref(zero)].concat();
            model(&tensors, &compressed_tensors(json!({ "symmetric": symmetric })))
        };
        let shifted = with_last_byte(zero.clone(), 0x78);
        files(&zero, true).scan("b").verdict.is(Passed).is_quiet();
        files(&shifted, false).scan("b").verdict.is(Passed).is_quiet();
        files(&shifted, true).peek("b").is(Passed);
        files(&shifted, true).scan("b").verdict.is(Failed).finds(Error, MISMATCH, "is symmetric");
    }
}

#[test]
fn symmetric_gptq_shows_its_version() {
    for bits in [2, 3, 4, 8] {
        let scan = |tensors: &[Tensor], format: &str, sym: bool| {
            let settings = json!({ "quant_method": "gptq", "bits": bits, "sym": sym, "checkpoint_format": format });
            model(tensors, &settings).scan("b").verdict
        };
        let middle = 1 << (bits - 1);
        for (zero, right, wrong) in [(middle - 1, "gptq", "gptq_v2"), (middle, "gptq_v2", "gptq")] {
            let mut tensors = gptq(bits, zero);
            scan(&tensors, right, true).is(Passed).is_quiet();
            scan(&tensors, wrong, true).is(Failed).finds(Error, MISMATCH, &format!("checkpoint_format to {right:?}"));
            assert_silent(&scan(&tensors, wrong, false));
            tensors[2] = with_last_byte(tensors[2].clone(), 0);
            scan(&tensors, right, true).is(Failed).finds(Error, MISMATCH, "is symmetric");
        }
    }
    let varies = json!({ "quant_method": "gptq", "sym": true, "dynamic": { "+:.*up_proj": { "sym": false } } });
    assert_silent(&model(&gptq(4, 3), &varies).scan("b").verdict);
}

#[test]
fn a_merge_fails_for_its_zero_points_unless_its_base_has_the_same() {
    let settings = json!({ "quant_method": "gptq", "sym": true });
    let head = weight("q.weight", &[2, 3], 0);
    let check = |zero_of_base| {
        model(&[gptq(4, 8), vec![plus_one(&head)]].concat(), &settings)
            .with_model("a", &[gptq(4, zero_of_base), vec![head.clone()]].concat())
            .with("a/config.json", json!({ "quantization_config": settings }).to_string())
            .with_adapter(&["q"], [2, 3])
            .check_merge()
            .verdict
    };
    check(7).is(Failed).finds(Error, MISMATCH, "other version");
    check(8).is(Passed).finds(Warning, MISMATCH, "other version");
}

#[test]
fn an_index_of_groups_is_stored_if_and_only_if_the_config_reorders_them() {
    let of_gptq = |desc_act: bool| json!({ "quant_method": "gptq", "desc_act": desc_act });
    let of_tensors = |order: &str| compressed_tensors(json!({ "actorder": order }));
    for (weight, role, reordering, plain) in [
        (gptq(4, 7), "g_idx", of_gptq(true), of_gptq(false)),
        (packed(&[]), "weight_g_idx", of_tensors("group"), of_tensors("static")),
    ] {
        let indexed = |group_of: fn(i32) -> i32| [&weight[..], &[index(role, group_of)]].concat();
        model(&weight, &plain).scan("b").verdict.is(Passed).is_quiet();
        model(&weight, &reordering).peek("b").is(Failed).finds(Error, MISMATCH, "no g_idx for 1 of 1");
        model(&indexed(scattered), &reordering).scan("b").verdict.is(Passed).is_quiet();
        model(&indexed(in_order), &plain).scan("b").verdict.is(Passed).is_quiet();
        model(&indexed(scattered), &plain).scan("b").verdict.is(Failed).finds(Error, MISMATCH, "no activation order");
    }
    let unset = packed(&[index("weight_g_idx", |column| if column == 99 { -1 } else { scattered(column) })]);
    assert_silent(&model(&unset, &of_tensors("static")).scan("b").verdict);
    let static_groups = json!({ "quant_method": "gptq", "desc_act": true, "static_groups": true });
    assert_silent(&model(&gptq(4, 7), &static_groups).peek("b"));
}

#[test]
fn transforms_at_run_time_are_both_declared_and_stored() {
    let matrix = |module: &str, size| weight(&format!("{module}.weight"), &[size, size], 0);
    let peek = |stored: &[Tensor], location: &str, head_dim: Option<u64>| {
        let mut settings = compressed_tensors(json!({}));
        if !location.is_empty() {
            let group = json!({ "head_dim": head_dim, "apply": [{ "location": location, "targets": ["Linear"] }] });
            settings["transform_config"] = json!({ "config_groups": { "v": group } });
        }
        model(&packed(stored), &settings).peek("b")
    };
    let small = [matrix(&of_up("v_input"), 4)];
    assert_silent(&peek(&small, "input", Some(4)));
    assert_silent(&peek(&[matrix(&of_up("v_input"), COLUMNS)], "input", None));
    assert_silent(&peek(&[], "weight_input", None));
    assert_silent(&peek(&[matrix("projector.to_output", 4)], "", None));
    peek(&[], "input", Some(4)).is(Failed).finds(Error, MISMATCH, "no matrix of it is stored");
    peek(&small, "input", None).is(Failed).finds(Error, MISMATCH, "a width of 256");
    for stray in [small, [matrix("model.layers.0.self_attn.R3_k_cache", 4)]] {
        peek(&stray, "", None).is(Failed).finds(Error, MISMATCH, "in a transform_config");
    }
}

#[test]
fn a_conversion_fails_for_what_its_headers_show() {
    let files = model(&packed(&[]), &compressed_tensors(json!({ "actorder": "group" })));
    let files = files.with_model("a", &[weight(&of_up("weight"), &[ROWS, COLUMNS], 0)]);
    files.check_conversion().verdict.is(Failed).finds(Error, MISMATCH, "no g_idx");
}
