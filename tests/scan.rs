//! What `scan` finds.

use safetensors::Dtype;
use serde_json::json;

use crate::support::tensors::{Tensor, floats, random_bits, raw, values, weight};
use crate::support::{Answer, Sandbox};

fn scan(tensors: &[Tensor]) -> Answer {
    let sandbox = Sandbox::new();
    sandbox.model("m", tensors);
    sandbox.json("scan m")
}

fn nvfp4(block_scales: [u8; 4], input_scale: f32) -> Answer {
    scan(&[
        random_bits("m.weight", Dtype::U8, &[2, 16]),
        raw("m.weight_scale", Dtype::F8_E4M3, &[2, 2], block_scales.to_vec()),
        floats("m.weight_scale_2", &[], &[0.5]),
        floats("m.input_scale", &[], &[input_scale]),
    ])
}

#[test]
fn faulty_scales_are_found_with_their_position() {
    assert_eq!(nvfp4([0x38; 4], 0.1).is("passed").0["findings"], json!([]));
    let nan = nvfp4([0x38, 0x38, 0x38, 0x7f], 0.1)
        .is("failed")
        .finds("non-finite", "among its scales, the first at [1, 1]")
        .finds("non-finite", "[1, 16]");
    assert_eq!(nan.column("tensors", "nan"), json!([16]));
    nvfp4([0x38, 0, 0x38, 0x38], 0.1).is("passed").finds("zero-scale", "1 of its 4");
    nvfp4([0; 4], 0.1).finds("zero-scale", "4 of its 4");
    for (scale, code) in [(0.0, "activation-scale"), (-1.0, "activation-scale"), (f32::INFINITY, "non-finite")] {
        nvfp4([0x38; 4], scale).is("failed").finds(code, "calibration failed");
    }
}

#[test]
fn both_devices_divide_by_a_reciprocal_global_scale() {
    let sandbox = Sandbox::new();
    let module = [
        random_bits("m.weight_packed", Dtype::U8, &[2, 16]),
        raw("m.weight_scale", Dtype::F8_E4M3, &[2, 2], vec![0x38; 4]),
        floats("m.weight_global_scale", &[], &[0.0]),
    ];
    sandbox.model("m", &module);
    for device in ["cpu", "gpu"] {
        let scan = sandbox.json(&format!("scan m --device {device}"));
        scan.is("failed").finds("non-finite", "4 infinite among its scales").lacks("zero-scale");
    }
}

#[test]
fn infinities_are_errors_except_in_masks() {
    let holding = |name| scan(&[floats(name, &[1, 2, 2], &[0.0, 1.0, f32::NEG_INFINITY, 3.0])]);
    holding("mask_decoder.mlp.weight").is("failed").finds("non-finite", "[0, 1, 0]");
    let mask = holding("h.0.attn.causal_mask").is("passed");
    assert_eq!(json!(["min", "max", "inf"].map(|field| mask.column("tensors", field))), json!([[0.0], [3.0], [1]]));
}

#[test]
fn a_zero_matrix_of_an_unknown_name_fails_and_an_outlier_is_warned_of() {
    let mut tensors: Vec<Tensor> = (0..5).map(|n| weight(&format!("layers.{n}.w"), &[8, 8], n)).collect();
    tensors.push(floats("layers.5.w", &[8, 8], &values(64, 5).iter().map(|value| value * 1000.0).collect::<Vec<_>>()));
    tensors.push(floats("layers.6.w", &[8, 8], &[0.0; 64]));
    assert_eq!(
        scan(&tensors)
            .is("failed")
            .finds("outlier", "layers.5.w")
            .finds("all-zero", "layers.6.w")
            .list("findings")
            .len(),
        2
    );
}

#[test]
fn statistics_keep_their_precision_and_odd_tensors_do_not_stop_the_scan() {
    let narrow: Vec<f32> = (0..100_000).map(|n| 1e6 + (n % 2) as f32 / 8.0).collect();
    let huge = raw("huge", Dtype::F64, &[2], [1e100f64, 3e100].iter().flat_map(|value| value.to_le_bytes()).collect());
    let answer = scan(&[
        floats("narrow", &[100_000], &narrow),
        huge,
        floats("empty", &[0, 4], &[]),
        random_bits("complex", Dtype::C64, &[2]),
    ]);
    assert_eq!([&answer.named("tensors", "narrow")["std"], &answer.named("tensors", "huge")["max"]], [0.0625, 3e100]);
    assert_eq!(answer.is("incomplete").finds("not-checked", "C64").named("tensors", "empty")["mean"], json!(null));
}
