//! A conversion or merge fails for what is wrong only in its output, and for settings that change its numbers.

use serde_json::{Value, json};

use super::support::*;
use super::transformer::Transformer;
use crate::request::PairingOptions;
use crate::verdict::Code::{ConfigMismatch, NotChecked, SettingChanged};
use crate::verdict::Severity::{Error, Note, Warning};
use crate::verdict::Status::{Failed, Incomplete, Passed};

fn sides(source: &Transformer, output: &Transformer) -> Files {
    let files = Files::default().with_model("a", &source.tensors).with_model("b", &output.tensors);
    files.with("a/config.json", source.config.to_string()).with("b/config.json", output.config.to_string())
}

fn with_setting(key: &str, before: Value, after: Value) -> Files {
    sides(&Transformer::dense().set(key, before), &Transformer::dense().set(key, after))
}

#[test]
fn a_setting_that_changes_the_numbers_fails_unless_it_is_ignored() {
    for (key, before, after) in [
        ("rope_theta", json!(1e4), json!(5e5)),
        ("rms_norm_eps", json!(1e-5), json!(1e-6)),
        ("hidden_act", json!("silu"), json!("relu")),
        ("sliding_window", json!(4096), json!(null)),
        ("rope_scaling", json!({ "rope_type": "yarn" }), json!({ "type": "linear" })),
        ("rope_scaling", json!({ "long_factor": [1.0, 2.0] }), json!({ "long_factor": [1.0, 4.0] })),
        ("layer_types", json!(vec!["full_attention"; 4]), json!(vec!["sliding_attention"; 4])),
        ("logit_scale", json!(0.25), json!(1)),
        ("tie_word_embeddings", json!(false), json!(1)),
        ("tie_word_embeddings", json!(false), json!(true)),
        ("tie_word_embeddings", json!(true), json!(false)),
    ] {
        let files = with_setting(key, before, after);
        files.check_conversion().verdict.is(Failed).finds(Error, SettingChanged, key);
        files.diff(&[]).verdict.is(Passed).finds(Warning, SettingChanged, key);
        let ignoring = PairingOptions { ignore: vec![key.to_owned()], ..Default::default() };
        files.check_conversion_with(ignoring).verdict.is(Passed).is_quiet().finds(Note, SettingChanged, "ignored");
    }
}

#[test]
fn another_class_or_none_hides_no_lost_setting() {
    let source = Transformer::dense().set("model_type", "llama").set("rope_theta", 5e5);
    for config in [json!({}), json!({ "model_type": "mistral" })] {
        let verdict = sides(&source, &Transformer { config, ..Transformer::dense() }).check_conversion().verdict;
        verdict.is(Incomplete).finds(Warning, NotChecked, "rope_theta");
    }
    with_setting("model_type", json!("llama"), json!("gemma")).check_conversion().verdict.is(Incomplete);
    with_setting("model_type", json!("gemma3"), json!("gemma3_text")).check_conversion().verdict.is(Passed);
    with_setting("rope_theta", json!(500000), json!("500000.0")).check_conversion().verdict.is(Passed);
}

#[test]
fn rope_by_kind_of_layer_is_that_of_the_layers_with_full_attention() {
    let old =
        Transformer::dense().set("rope_theta", 1e6).set("rope_scaling", json!({ "rope_type": "linear", "factor": 8 }));
    let new = |factor: u32| {
        let full = json!({ "rope_type": "linear", "factor": factor, "rope_theta": 1e6 });
        Transformer::dense().set("rope_parameters", json!({ "full_attention": full }))
    };
    sides(&new(8), &old).check_conversion().verdict.is(Passed);
    sides(&new(4), &old).check_conversion().verdict.is(Failed).finds(Error, SettingChanged, "factor");
}

#[test]
fn text_from_a_config_is_quoted_so_that_it_stays_at_home() {
    let verdict = with_setting("hidden_act", json!("silu"), json!("my own")).check_conversion().verdict;
    verdict.finds(Error, SettingChanged, r#"and "my own" on"#);
}

#[test]
fn a_setting_is_compared_however_it_is_spelled() {
    let with_config = |config: Value| Transformer { config, ..Transformer::dense() };
    let check =
        |before: Value, after: Value| sides(&with_config(before), &with_config(after)).check_conversion().verdict;
    check(json!({ "num_attention_heads": 4 }), json!({ "n_heads": 8 })).is(Failed).finds(
        Error,
        SettingChanged,
        "heads",
    );
    let old = json!({ "rope_theta": 10000.0, "rope_scaling": null, "hidden_act": "swish" });
    let new = json!({ "rope_parameters": { "rope_theta": 10000, "rope_type": "default" }, "hidden_act": "silu" });
    check(old.clone(), json!({ "text_config": new })).is(Passed).is_quiet();
    check(json!({}), old.clone()).is(Passed).is_quiet();
    check(json!({}), json!({ "rope_theta": 5e5 })).is(Incomplete);
    check(json!({ "n_layer": 4 }), json!({ "n_layer": 4, "rope_scaling": { "type": "linear" } })).is(Failed);
    check(old, json!({ "rope_theta": 1e4 })).is(Incomplete).finds(Warning, NotChecked, "loaders take a default");
}

#[test]
fn a_limit_or_a_tie_that_changes_no_number_does_not_fail() {
    let longer = with_setting("max_position_embeddings", json!(2048), json!(4096));
    longer.check_conversion().verdict.is(Passed).finds(Warning, SettingChanged, "context length");

    let embedding = Transformer::dense().values("model.embed_tokens.weight");
    let untied = Transformer::dense().change("lm_head", |head| head.clone_from(&embedding));
    let tied = untied.clone().set("tie_word_embeddings", true);
    for source in [tied.clone(), tied.without("lm_head")] {
        sides(&source, &untied).check_conversion().verdict.is(Passed).is_quiet();
    }
}

#[test]
fn an_error_fails_only_the_side_that_brought_it() {
    let broken = Transformer::dense().set("intermediate_size", 96);
    sides(&Transformer::dense(), &broken).check_conversion().verdict.is(Failed).finds(
        Error,
        ConfigMismatch,
        "other side",
    );
    sides(&broken, &broken).check_conversion().verdict.is(Passed).finds(Warning, ConfigMismatch, "other side");
    sides(&broken, &Transformer::dense()).check_conversion().verdict.is(Passed);
}

#[test]
fn a_config_that_is_lost_or_cut_off_is_noticed() {
    let files = sides(&Transformer::dense(), &Transformer::dense());
    let mut without = files.clone();
    without.0.remove("b/config.json");
    without.check_conversion().verdict.finds(Warning, SettingChanged, "has no config");

    for name in ["config.json", "quantize_config.json", "generation_config.json", "tokenizer_config.json"] {
        let cut = files.clone().with(&format!("b/{name}"), r#"{"bits":"#);
        for verdict in [cut.peek("b"), cut.scan("b").verdict, cut.diff(&[]).verdict, cut.check_conversion().verdict] {
            verdict.is(Incomplete).finds(Warning, NotChecked, name);
        }
    }
    files.with("b/config.json", "{").peek("b/model.safetensors").is(Incomplete);
}
