//! A config against GGUF metadata, and what llama.cpp takes where that is silent.

use serde_json::{Value, json};

use super::gguf::{changed, converted, gguf_file};
use super::support::*;
use crate::verdict::Code::{ConfigMismatch, SettingChanged};
use crate::verdict::Severity::{Error, Warning};
use crate::verdict::Status::{Failed, Incomplete, Passed};
use crate::verdict::Verdict;

/// `settings` are without the name of the `architecture`.
fn check(config: Value, architecture: &str, settings: &[(&str, &str)], more: &[Tensor]) -> Verdict {
    let keys: Vec<String> = settings.iter().map(|(key, _)| format!("{architecture}.{key}")).collect();
    let mut metadata = vec![("general.architecture", architecture)];
    metadata.extend(keys.iter().zip(settings).map(|(key, (_, value))| (key.as_str(), *value)));
    let source = [weight("model.layers.0.mlp.up_proj.weight", &[2, 2], 0)];
    let file = [&[weight("blk.0.ffn_up.weight", &[2, 2], 0)], more].concat();
    converted(&source, &metadata, &file).with("a/config.json", config.to_string()).check_conversion().verdict
}

#[test]
fn an_absent_key_counts_as_the_default_of_the_runtime() {
    let with_base = |base: f64, settings| check(json!({ "rope_theta": base }), "qwen2", settings, &[]);
    with_base(1e4, &[]).is(Passed).is_quiet();
    with_base(1e6, &[("rope.freq_base", "1e6")]).is(Passed).is_quiet();
    with_base(1e6, &[]).is(Failed).finds(Error, SettingChanged, "is 1000000 in the base and 10000");
    let scaled = [("rope.scaling.type", "yarn"), ("rope.scaling.factor", "4")];
    with_base(1e4, &scaled).is(Failed).finds(Error, SettingChanged, "none in the base and yarn");

    let experts = json!({ "routed_scaling_factor": 2.5, "norm_topk_prob": true, "scoring_func": "sigmoid" });
    let right = [
        ("expert_count", "4"),
        ("expert_weights_scale", "2.5"),
        ("expert_weights_norm", "true"),
        ("expert_gating_func", "2"),
    ];
    check(experts.clone(), "deepseek2", &right, &[]).is(Passed).is_quiet();
    for (key, _) in &right[1..] {
        check(experts.clone(), "deepseek2", &changed(&right, &[(key, "")]), &[]).is(Failed);
    }
}

#[test]
fn a_window_counts_only_where_the_runtime_has_one() {
    let config = json!({ "sliding_window": 512 });
    check(config.clone(), "llama", &[], &[]).is(Passed).is_quiet();
    check(config.clone(), "gemma3", &[("attention.sliding_window", "512")], &[]).is(Passed).is_quiet();
    check(config, "gemma3", &[], &[]).is(Failed).finds(Error, SettingChanged, "512 in the base and none");
}

#[test]
fn what_the_converter_does_not_carry_over_is_a_warning() {
    let verdict =
        check(json!({ "rms_norm_eps": 1e-7 }), "chatglm", &[("attention.layer_norm_rms_epsilon", "1e-5")], &[]);
    verdict.is(Passed).finds(Warning, SettingChanged, "does not carry it over");
}

#[test]
fn a_model_written_as_another_architecture_is_not_passed() {
    check(json!({ "model_type": "granite" }), "granite", &[], &[]).is(Passed);
    check(json!({ "model_type": "granite" }), "llama", &[], &[]).is(Incomplete);
}

#[test]
fn the_factors_of_llama_3_are_computed_again() {
    let scaling = json!({
        "rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 128,
    });
    let config = json!({ "head_dim": 8, "rope_theta": 1e4, "rope_scaling": scaling });
    let with = |factors: &[f32]| {
        check(config.clone(), "llama", &[], &[floats("rope_freqs.weight", &[factors.len()], factors)])
    };
    // The wavelengths are 6.3, 63, 628 and 6,283, so the second is blended.
    with(&[1.0, 2.339_117, 8.0, 8.0]).is(Passed).is_quiet();
    with(&[1.0; 4]).is(Failed).finds(Error, SettingChanged, "its value 1 is 1");
    with(&[1.0, 2.339_117]).is(Failed);
    check(config, "llama", &[], &[]).is(Failed).finds(Error, SettingChanged, "has no rope_freqs.weight");
    check(json!({}), "llama", &[], &[floats("rope_freqs.weight", &[2], &[1.0, 8.0])]).is(Failed);
}

#[test]
fn two_files_are_compared_by_every_key() {
    let file =
        |limit| gguf_file(&[("general.architecture", "future"), ("future.limit", limit)], &[weight("w", &[2], 0)]);
    let files = Files::default().with("a/m.gguf", file("7")).with("b/m.gguf", file("9"));
    files.check_conversion().verdict.is(Failed).finds(Error, SettingChanged, "(future.limit) is 7 in the base and 9");
}

#[test]
fn a_file_that_is_meant_to_run_needs_its_sizes_and_epsilon() {
    let whole = [
        ("general.architecture", "qwen2"),
        ("tokenizer.ggml.model", "llama"),
        ("tokenizer.ggml.tokens", r#"["a", "b"]"#),
        ("qwen2.context_length", "8"),
        ("qwen2.embedding_length", "2"),
        ("qwen2.block_count", "1"),
        ("qwen2.attention.layer_norm_rms_epsilon", "1e-5"),
    ];
    let tensors = ["token_embd", "output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]
        .map(|module| weight(&format!("{module}.weight"), if module == "token_embd" { &[2, 2] } else { &[2] }, 0));
    let peek = |changes| Files::default().with("m.gguf", gguf_file(&changed(&whole, changes), &tensors)).peek("m.gguf");
    peek(&[]).is(Passed);
    let changes = [whole[1], whole[3], whole[4], whole[5], whole[6]].map(|(key, _)| [(key, "")]);
    for change in &changes {
        peek(change).is(Failed).finds(Error, ConfigMismatch, change[0].0);
    }
    peek(&[("qwen2.context_length", "0")]).is(Failed);
}

#[test]
fn a_key_that_only_the_file_has_is_compared_with_what_its_absence_means() {
    for (key, value) in [("rope.scale_linear", "4"), ("rope.scaling.attn_factor", "4"), ("rope.dimension_count", "0")] {
        let settings = [("rope.freq_base", "1e4"), ("attention.key_length", "8"), (key, value)];
        check(json!({ "rope_theta": 1e4 }), "qwen2", &settings, &[]).is(Failed).finds(
            Error,
            SettingChanged,
            "in the base",
        );
    }
}
