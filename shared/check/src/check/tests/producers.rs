//! Layouts that look like known ones, and are not decoded as those.

use futures::executor::block_on;
use safetensors::Dtype;
use serde_json::{Value, json};

use super::support::*;
use crate::check::PeekCheck;
use crate::quant::Fetcher;
use crate::verdict::Code;
use crate::verdict::Severity::{Error, Note};
use crate::verdict::Status::{Failed, Incomplete, Passed};

fn model(tensors: &[Tensor], settings: Value) -> Files {
    let files = Files::default().with_model("m", tensors);
    match settings {
        Value::Null => files,
        _ => files.with("m/config.json", json!({ "quantization_config": settings }).to_string()),
    }
}

fn parameters(files: &Files) -> Option<u64> {
    PeekCheck::new(&files.open("m")).parameters
}

#[track_caller]
fn assert_unknown(files: &Files, words: &str) {
    let verdict = files.peek("m");
    verdict.is(Passed).finds(Note, Code::UnknownPacking, words);
    assert!(verdict.findings().iter().all(|finding| !finding.message.contains("export it again")));
    assert_eq!(parameters(files), None);
    files.scan("m").verdict.is(Incomplete);
}

fn awq() -> Vec<Tensor> {
    vec![
        filled("m.qweight", Dtype::I32, &[32, 1], 0x21),
        filled("m.qzeros", Dtype::I32, &[1, 1], 0x77),
        floats("m.scales", &[1, 8], &[0.5; 8]),
    ]
}

fn marker(text: &str) -> Vec<Tensor> {
    vec![bytes("m.comfy_quant", Dtype::U8, &[text.len()], text.as_bytes())]
}

#[test]
fn an_unknown_word_in_the_config_makes_the_packing_unknown() {
    let mlx = vec![filled("m.weight", Dtype::U32, &[2, 4], 1), filled("m.scales", Dtype::U8, &[2, 1], 127)];
    for (tensors, settings) in [
        (awq(), json!({ "quant_method": "new" })),
        (awq(), json!({ "quant_method": "awq", "version": "new" })),
        (awq(), json!({ "quant_method": "gptq", "checkpoint_format": "new" })),
        (awq(), json!({ "quant_method": "auto-round", "packing_format": "new" })),
        (awq(), json!({ "quant_method": "auto-round", "data_type": "new" })),
        (fp8_module("m", 1.0), json!({ "quant_method": "fp8", "weight_scale_semantics": "new" })),
        (fp8_module("m", 1.0), json!({ "quant_method": "compressed-tensors", "format": "new" })),
        (nvfp4_module("m", 1.0), json!({ "quant_method": "modelopt", "quant_algo": "new" })),
        (
            nvfp4_module("m", 1.0),
            json!({ "quant_algo": "NVFP4", "quantized_layers": { "m": { "quant_algo": "new" } } }),
        ),
        (
            nvfp4_module("m", 1.0),
            json!({ "quant_method": "quark", "global_quant_config": { "weight": { "dtype": "new" } } }),
        ),
        (mlx, json!({ "bits": 4, "group_size": 32, "mode": "new" })),
    ] {
        assert_unknown(&model(&tensors, settings), r#" is "new""#);
    }
}

#[test]
fn an_unknown_marker_makes_the_packing_unknown() {
    let marked = |text| model(&[nvfp4_module("m", 1.0), marker(text)].concat(), Value::Null);
    assert_unknown(&marked(r#"{"format": "convrot_w4a4"}"#), "convrot_w4a4");
    assert_unknown(&marked(r#"{"format": "#), "comfy_quant cannot be read");

    let powers =
        [filled("m._weight_qdata", Dtype::F8_E4M3, &[2, 32], 1), filled("m._weight_scale", Dtype::U8, &[2, 1], 127)];
    assert_unknown(&model(&powers, Value::Null), "torchao's types");
}

#[test]
fn an_unknown_neighbour_makes_the_packing_unknown_and_a_bias_does_not() {
    let beside = |name| model(&[awq(), vec![floats(name, &[8], &[1.0; 8])]].concat(), json!({ "quant_method": "awq" }));
    for name in ["m.theta", "m.weight.theta"] {
        assert_unknown(&beside(name), "stores theta beside");
    }
    for name in ["m.bias", "m.e_score_correction_bias", "m.norm.weight", "other.theta"] {
        assert_eq!(parameters(&beside(name)), Some(256 + 8), "{name}");
    }
    // Nunchaku has other names for what GPTQ would lack.
    assert_unknown(&model(&[awq().remove(0), floats("m.wscales", &[2], &[1.0; 2])], Value::Null), "wscales");

    let stack = [filled("e.up", Dtype::F8_E4M3, &[2, 2, 2], 0x38), floats("e.up_scale", &[], &[1.0])];
    let beside = |name| model(&[&stack[..], &[floats(name, &[2], &[1.0; 2])]].concat(), Value::Null);
    assert_unknown(&beside("e.up_offset"), "up_offset");
    assert_eq!([parameters(&beside("e.up_bias")), parameters(&beside("e.down"))], [Some(10); 2]);
}

#[test]
fn modelopts_diffusion_export_is_not_taken_for_comfyuis() {
    let metadata = [
        ("_quantization_metadata", r#"{"layers": {"m": {"format": "nvfp4"}}}"#),
        ("quantization_config", r#"{"quant_algo": "NVFP4"}"#),
    ];
    let with_rows = |rows| {
        let codes = filled("m.weight", Dtype::U8, &[rows, 32], 0x42);
        let scales =
            [filled("m.weight_scale", Dtype::F8_E4M3, &[128, 4], 0x38), floats("m.weight_scale_2", &[], &[1.0])];
        Files::default().with("m/model.safetensors", with_metadata(&[&[codes][..], &scales].concat(), &metadata))
    };
    assert_unknown(&with_rows(128), "whether its scales are tiled");

    // Padding shows that the scales are tiled. The low nibble still comes first.
    let (files, checkpoint) = (with_rows(16), with_rows(16).open("m"));
    let view = checkpoint.weights.all[0].values().unwrap();
    assert_eq!(block_on(view.read(&mut Fetcher::new(&files.source()), &view.whole())).unwrap(), [1.0, 2.0].repeat(512));
}

#[test]
fn comfyuis_old_flag_is_never_read_and_speaks_only_for_its_prefix() {
    let codes = |module| filled(&format!("{module}.weight"), Dtype::F8_E4M3, &[2, 2], 0x38);
    let flag = filled("text.scaled_fp8", Dtype::F8_E4M3, &[2], 0x7f);
    let sound = vec![flag, codes("text.q"), floats("text.q.scale_weight", &[], &[0.5]), codes("unet.q")];
    model(&sound, Value::Null).scan("m").verdict.is(Passed);
    assert_eq!(parameters(&model(&sound, Value::Null)), Some(8));

    let lacking = model(&[sound, vec![codes("text.k")]].concat(), Value::Null);
    lacking.peek("m").is(Failed).finds(Error, Code::ScaleMissing, "text.k.weight");
}

#[test]
fn cache_scales_are_parameters_only_in_a_plain_model() {
    let tensors = [weight("attn.k_proj.weight", &[2, 2], 1), floats("attn.k_proj.k_scale", &[], &[0.5])];
    let cache_only = json!({ "quant_method": "modelopt", "quant_algo": null, "kv_cache_quant_algo": "FP8" });
    assert_eq!(
        [parameters(&model(&tensors, Value::Null)), parameters(&model(&tensors, cache_only))],
        [Some(5), Some(4)]
    );
}

#[test]
fn mistrals_files_are_not_described_by_the_config_of_the_others() {
    let own = [filled("wq.weight", Dtype::F8_E4M3, &[2, 2], 0x38), floats("wq.qscale_weight", &[], &[0.5])];
    let files = model(&awq(), json!({ "quant_method": "new" })).with_tensors("m/consolidated.safetensors", &own);
    assert_eq!(files.open("m").find("consolidated.safetensors:wq.weight").unwrap().format, "FP8 (tensor)");
}

#[test]
fn a_weight_is_compared_with_the_factors_for_its_inputs() {
    let factors = floats("m.pre_quant_scale", &[2], &[4.0, 0.25]);
    let smoothed = Files::default().with_model("b", &[fp8_module("m", 1.0), vec![factors]].concat());
    let against = |values: [f32; 4]| smoothed.clone().with_model("a", &[floats("m.weight", &[2, 2], &values)]);
    against([2.0, 0.25, -2.0, 0.375]).check_conversion().verdict.is(Passed);
    against([0.5, 1.0, -0.5, 1.5]).check_conversion().verdict.is(Failed);
}
