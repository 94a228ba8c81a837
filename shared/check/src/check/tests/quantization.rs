//! The tensors against the quantization config.

use safetensors::Dtype;
use serde_json::{Value, json};

use super::support::*;
use crate::verdict::Severity::{Error, Note, Warning};
use crate::verdict::Status::{Failed, Passed};
use crate::verdict::{Code, Verdict};

const MISMATCH: Code = Code::QuantConfigMismatch;

/// A model whose layers have FP8 weights in the `packed` modules, and plain ones in the `plain`.
fn tensors(packed: &[&str], plain: &[&str]) -> Vec<Tensor> {
    let plain = plain.iter().zip(1..).map(|(module, seed)| weight(&format!("{module}.weight"), &[2, 2], seed));
    packed.iter().flat_map(|module| fp8_module(module, 1.0)).chain(plain).collect()
}

fn config(settings: &Value) -> String {
    json!({ "quantization_config": settings }).to_string()
}

fn peek(tensors: &[Tensor], settings: &Value) -> Verdict {
    Files::default().with_model("m", tensors).with("m/config.json", config(settings)).peek("m")
}

#[track_caller]
fn assert_silent(verdict: Verdict) {
    assert!(verdict.findings().iter().all(|finding| finding.code != MISMATCH), "{verdict:#?}");
}

fn modelopt(excluded: &[&str]) -> Value {
    json!({ "quant_method": "modelopt", "quant_algo": "FP8", "ignore": excluded })
}

fn compressed_tensors(ignored: &[&str]) -> Value {
    let group =
        json!({ "targets": ["Linear"], "weights": { "num_bits": 8 }, "input_activations": { "dynamic": false } });
    json!({ "quant_method": "compressed-tensors", "format": "float-quantized", "config_groups": { "g": group }, "ignore": ignored })
}

fn fp8(skipped: &[&str]) -> Value {
    json!({ "quant_method": "fp8", "activation_scheme": "static", "modules_to_not_convert": skipped })
}

fn quark(excluded: &[&str]) -> Value {
    let general = json!({ "weight": { "dtype": "fp8_e4m3" }, "input_tensors": { "is_dynamic": false } });
    json!({ "quant_method": "quark", "global_quant_config": general, "export": { "weight_format": "real_quantized" }, "exclude": excluded })
}

/// Gives the config that excludes these entries.
type Producer = fn(&[&str]) -> Value;

/// Each producer's config, and how it may exclude `UP_1`.
const PRODUCERS: [(Producer, &str); 4] = [
    (modelopt, "model.layers.1*"),
    (compressed_tensors, r"re:.*\.1\.mlp"),
    (fp8, "model.layers.1.mlp"),
    (quark, "*.1.mlp.*"),
];

const UP_0: &str = "model.layers.0.mlp.up_proj";
const UP_1: &str = "model.layers.1.mlp.up_proj";

#[test]
fn a_layer_is_plain_if_and_only_if_it_is_excluded() {
    let (mixed, all_packed) = (tensors(&[UP_0], &[UP_1]), tensors(&[UP_0, UP_1], &[]));
    for (producer, pattern) in PRODUCERS {
        assert_silent(peek(&all_packed, &producer(&["lm_head"])));
        peek(&mixed, &producer(&["lm_head"])).is(Failed).finds(Error, MISMATCH, &format!("stored as F32: {UP_1}."));
        for entry in [UP_1, pattern] {
            assert_silent(peek(&mixed, &producer(&[entry])));
            peek(&all_packed, &producer(&[entry])).is(Failed).finds(Error, MISMATCH, &format!("narrow {entry:?}"));
        }
    }
}

#[test]
fn a_projection_that_is_plain_in_every_layer_is_noticed() {
    let model = tensors(&[UP_0], &["model.layers.0.self_attn.o_proj"]);
    peek(&model, &modelopt(&[])).is(Failed).finds(Error, MISMATCH, "self_attn.o_proj");
}

#[test]
fn experts_are_no_linear_layers_to_compressed_tensors_unless_some_are_packed() {
    let [first, second] = [0, 1].map(|layer| format!("model.layers.{layer}.mlp.experts.0.up_proj"));
    assert_silent(peek(&tensors(&[UP_0], &[&first, &second]), &compressed_tensors(&[])));
    peek(&tensors(&[UP_0], &[&first, &second]), &modelopt(&[])).is(Failed);
    peek(&tensors(&[&first], &[&second]), &compressed_tensors(&[])).is(Failed);
}

#[test]
fn what_loaders_leave_plain_needs_no_entry() {
    let plain = [
        "lm_head",
        "model.embed_tokens",
        "model.layers.0.mlp.gate",
        "model.layers.0.mlp.router.fc1",
        "model.layers.0.self_attn.indexer.weights_proj",
        "model.layers.0.per_layer_embedding",
        "model.visual.blocks.0.mlp.up_proj",
        "tower.layers.0.self_attn.q_proj",
        "mtp.layers.0.mlp.up_proj",
    ];
    let convolution = weight("model.layers.0.mlp.fc1.weight", &[2, 2, 3], 1);
    for (producer, _) in PRODUCERS {
        assert_silent(peek(&[tensors(&[UP_0], &plain), vec![convolution.clone()]].concat(), &producer(&[])));
    }
    // Layers past the last predict further tokens.
    let config = json!({ "num_hidden_layers": 1, "quantization_config": modelopt(&[]) }).to_string();
    assert_silent(Files::default().with_model("m", &tensors(&[UP_0], &[UP_1])).with("m/config.json", config).peek("m"));
}

#[test]
fn an_entry_may_have_the_name_that_a_module_has_in_memory() {
    for (on_disk, entry) in [
        ("language_model.model.layers.1.mlp.up_proj", "model.language_model.layers.1.mlp.up_proj"),
        ("language_model.model.layers.1.mlp.up_proj", "model.layers.1.*"),
        ("backbone.layers.1.mlp.up_proj", "model.layers.1.mlp.up_proj"),
        ("model.layers.1.block_sparse_moe.experts.0.w1", "model.layers.1.mlp.experts"),
        (UP_1, "model.layers.1.mlp.gate_up_proj"),
    ] {
        assert_silent(peek(&tensors(&[&on_disk.replace(".1.", ".0.")], &[on_disk]), &modelopt(&[entry])));
    }
    // transformers misses this entry when it loads, just as it did when it quantized.
    let packed_tower = tensors(&["vision_tower.layers.0.mlp.fc1"], &[]);
    peek(&packed_tower, &fp8(&["vision_tower"])).is(Passed).finds(Warning, MISMATCH, "excludes 1 module");

    let of_tower = modelopt(&["vision_tower.layers.1.mlp.up_proj"]);
    peek(&tensors(&[UP_0], &[UP_1]), &of_tower).is(Failed);
}

#[test]
fn only_the_targets_of_a_config_must_be_quantized() {
    let model = tensors(&[UP_0], &[UP_1]);
    let mixed = |listed: &[&str]| {
        let layers: Value = listed.iter().map(|module| (*module, json!({ "quant_algo": "FP8" }))).collect();
        json!({ "quant_algo": "MIXED_PRECISION", "quantized_layers": layers, "ignore": ["*"] })
    };
    assert_silent(peek(&model, &mixed(&[UP_0])));
    peek(&model, &mixed(&[UP_0, "model.layers.1.mlp"])).finds(Error, MISMATCH, "remove them from its quantized_layers");

    let mut targeted = compressed_tensors(&[]);
    targeted["config_groups"]["g"]["targets"] = json!([r"re:.*\.0\."]);
    assert_silent(peek(&model, &targeted));
}

#[test]
fn a_pattern_that_is_not_understood_leaves_a_note() {
    let settings = compressed_tensors(&[r"re:(?!.*\.0\.).*"]);
    peek(&tensors(&[UP_0], &[UP_1]), &settings).is(Passed).finds(Note, MISMATCH, "is not understood");
}

#[test]
fn a_config_that_fits_no_weight_is_stale() {
    let plain = tensors(&[], &[UP_0]);
    let others = ["gptq", "awq", "mxfp4", "auto-round", "bitsandbytes"]
        .map(|method| json!({ "quant_method": method, "load_in_4bit": true }));
    for settings in PRODUCERS.map(|(producer, _)| producer(&[])).iter().chain(&others) {
        peek(&plain, settings).is(Failed).finds(Error, MISMATCH, "0 of 1 weights are");
    }
    peek(&nvfp4_module(UP_0, 1.0), &fp8(&[])).is(Failed).finds(Error, MISMATCH, "is NVFP4 (ModelOpt)");
}

#[test]
fn plain_weights_may_be_what_a_config_means() {
    let plain = tensors(&[], &[UP_0]);
    let changed = |mut settings: Value, key: &str, value: Value| {
        settings[key] = value;
        settings
    };
    for settings in [
        json!({ "quant_method": "modelopt", "quant_algo": null, "kv_cache_quant_algo": "FP8" }),
        changed(compressed_tensors(&[]), "config_groups", json!({})),
        changed(compressed_tensors(&[]), "format", json!("dense")),
        changed(compressed_tensors(&[]), "quantization_status", json!("frozen")),
        changed(quark(&[]), "export", json!({ "weight_format": "fake_quantized" })),
        json!({ "quant_method": "new" }),
        modelopt(&["model*"]),
    ] {
        assert_silent(peek(&plain, &settings));
    }
}

#[test]
fn a_config_is_not_stale_while_it_may_describe_other_files() {
    let (plain, packed) = (tensors(&[], &["model.layers.0.table"]), tensors(&[UP_0], &[]));
    let folder = Files::default().with("m/config.json", config(&fp8(&[])));
    let mut partial = folder.clone().with_shards("m", &[plain.clone(), packed.clone()]);
    assert_silent(partial.peek("m/model-00001-of-00002.safetensors"));
    partial.0.remove("m/model-00002-of-00002.safetensors");
    assert_silent(partial.peek("m"));

    assert_silent(folder.clone().with_model("m", &plain).with_tensors("m/fp8.safetensors", &packed).peek("m"));
    assert_silent(folder.clone().with("m/model.safetensors", with_metadata(&plain, &[("format", "mlx")])).peek("m"));
    assert_silent(folder.with_tensors("m/adapter_model.safetensors", &plain).peek("m"));
}

#[test]
fn a_stale_config_does_not_keep_a_base_from_being_compared() {
    let plain = tensors(&[], &[UP_0]);
    let files =
        Files::default().with_model("a", &plain).with_model("b", &plain).with("a/config.json", config(&fp8(&[])));
    files.check_conversion().verdict.is(Passed).finds(Warning, MISMATCH, "in the base");
}

#[test]
fn calibrated_schemes_need_input_scales() {
    let mut model = tensors(&[UP_0, UP_1], &[]);
    model.pop();
    for (producer, _) in PRODUCERS {
        peek(&model, &producer(&[])).is(Passed).finds(Warning, MISMATCH, &format!("1 of 2 quantized weights: {UP_1}"));
    }
    assert_silent(peek(&model, &json!({ "quant_method": "fp8", "activation_scheme": "dynamic" })));
    assert_silent(peek(&model, &json!({ "quant_algo": "FP8_PER_CHANNEL_PER_TOKEN" })));
}

#[test]
fn modelopts_own_file_adds_to_the_config() {
    let own = json!({ "quantization": { "quant_algo": "FP8", "exclude_modules": [UP_1] } }).to_string();
    let files = Files::default().with_model("m", &tensors(&[UP_0], &[UP_1])).with("m/hf_quant_config.json", own);
    assert_silent(files.with("m/config.json", config(&modelopt(&[]))).peek("m"));
}

#[test]
fn gptq_may_leave_any_layer_plain_but_not_pack_one_that_it_skips() {
    let packed = [
        filled(&format!("{UP_0}.qweight"), Dtype::I32, &[1, 8], 0x21),
        filled(&format!("{UP_0}.qzeros"), Dtype::I32, &[1, 1], 0x77),
        floats(&format!("{UP_0}.scales"), &[1, 8], &[0.5; 8]),
    ];
    let model = [&packed[..], &tensors(&[], &[UP_1])].concat();
    assert_silent(peek(&model, &json!({ "quant_method": "gptq" })));
    peek(&model, &json!({ "quant_method": "gptq", "dynamic": { "-:.*up_proj": {} } })).finds(Error, MISMATCH, UP_0);
}

#[test]
fn weights_that_loaders_fuse_should_share_their_global_scale() {
    let scan = |modules: [&str; 2], second_scale| {
        let tensors = [nvfp4_module(modules[0], 0.5), nvfp4_module(modules[1], second_scale)].concat();
        Files::default().with_model("m", &tensors).scan("m").verdict
    };
    let fused = ["mlp.gate_proj", "mlp.up_proj"];
    scan(fused, 0.25).is(Passed).finds(Warning, MISMATCH, "0.5000 for gate_proj, 0.2500 for up_proj");
    scan(["attn.k_proj", "attn.q_proj"], 0.25).finds(Warning, MISMATCH, "a factor of 2;");
    assert_silent(scan(fused, 0.5));
    assert_silent(scan(["mlp.down_proj", "mlp.up_proj"], 0.25));
    assert_silent(scan(["experts.0.w1", "experts.1.w3"], 0.25));
}
