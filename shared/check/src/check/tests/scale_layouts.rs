//! Scales in a layout that the config declares, against those that fit no declared layout.

use safetensors::Dtype;
use serde_json::{Value, json};

use super::support::*;
use crate::verdict::Code::{ScaleShape, UnknownPacking};
use crate::verdict::Severity::{Error, Note};
use crate::verdict::Status::{Failed, Incomplete, Passed};

fn model(tensors: &[Tensor], settings: &Value) -> Files {
    let config = json!({ "quantization_config": settings }).to_string();
    Files::default().with_model("m", tensors).with("m/config.json", config)
}

fn compressed_tensors(format: &str, weights: &Value) -> Value {
    let group = json!({ "targets": ["Linear"], "weights": weights });
    json!({ "quant_method": "compressed-tensors", "format": format, "config_groups": { "g": group } })
}

fn scales(name: &str, shape: &[usize]) -> Tensor {
    floats(name, shape, &vec![0.01; shape.iter().product()])
}

/// Each weight here is 8 x 64.
fn int4(grid: &[usize]) -> Vec<Tensor> {
    let shape = bytes("proj.weight_shape", Dtype::I64, &[2], &[8u64.to_le_bytes(), 64u64.to_le_bytes()].concat());
    vec![filled("proj.weight_packed", Dtype::I32, &[8, 8], 0x9a), scales("proj.weight_scale", grid), shape]
}

fn fp8(grid: &[usize]) -> Vec<Tensor> {
    vec![filled("proj.weight", Dtype::F8_E4M3, &[8, 64], 0x38), scales("proj.weight_scale", grid)]
}

fn mxfp4(grid: &[usize]) -> Vec<Tensor> {
    vec![filled("proj.weight_packed", Dtype::U8, &[8, 32], 0x21), filled("proj.weight_scale", Dtype::U8, grid, 120)]
}

#[test]
fn a_declared_layout_that_is_not_decoded_is_unknown_packing() {
    let packed = |weights| compressed_tensors("pack-quantized", &weights);
    let float = |weights| compressed_tensors("float-quantized", &weights);
    let mx = |weights| compressed_tensors("mxfp4-pack-quantized", &weights);
    for (tensors, settings, setting) in [
        (int4(&[2, 2]), packed(json!({ "num_bits": 4, "strategy": "block", "block_structure": [4, 32] })), "block"),
        (int4(&[2, 2]), packed(json!({ "num_bits": 4, "block_structure": [4, 32] })), "block_structure"),
        // These scales would fit groups of 32, but nothing says that they mean those.
        (int4(&[8, 2]), packed(json!({ "num_bits": 4, "strategy": "attn_head" })), "attn_head"),
        (fp8(&[2, 1]), float(json!({ "num_bits": 8, "strategy": "attn_head" })), "attn_head"),
        (fp8(&[2, 2]), float(json!({ "num_bits": 8, "strategy": "block", "block_structure": "4x32" })), "block"),
        (fp8(&[2, 2]), json!({ "quant_method": "fp8", "weight_block_size": [1, 4, 32] }), "weight_block_size"),
        (mxfp4(&[8, 4]), mx(json!({ "num_bits": 4, "strategy": "group", "group_size": 16 })), "group_size is 16"),
        (mxfp4(&[8, 1]), mx(json!({ "num_bits": 4, "type": "float", "strategy": "channel" })), "channel"),
    ] {
        let files = model(&tensors, &settings);
        let peek = files.peek("m");
        assert_ne!(peek.finds(Note, UnknownPacking, setting).status(), Failed, "{settings}");
        files.scan("m").verdict.is(Incomplete);
    }
}

#[test]
fn scales_that_do_not_fit_a_known_layout_still_fail() {
    let by_groups = json!({ "num_bits": 4, "strategy": "group", "group_size": 32 });
    let by_blocks = json!({ "num_bits": 8, "strategy": "block", "block_structure": [4, 32] });
    for (sound, spoiled, settings) in [
        (int4(&[8, 2]), int4(&[2, 2]), compressed_tensors("pack-quantized", &by_groups)),
        (mxfp4(&[8, 2]), mxfp4(&[8, 4]), compressed_tensors("mxfp4-pack-quantized", &by_groups)),
        (fp8(&[2, 2]), fp8(&[2, 3]), compressed_tensors("float-quantized", &by_blocks)),
    ] {
        model(&sound, &settings).peek("m").is(Passed);
        model(&spoiled, &settings).peek("m").is(Failed).finds(Error, ScaleShape, "weight_scale");
    }
}
