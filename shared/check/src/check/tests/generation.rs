//! The small files of a folder against each other, and the tokens of a template against the embedding.

use serde_json::{Value, json};

use super::support::*;
use super::transformer::Transformer;
use crate::verdict::Code::{ConfigMismatch, UntrainedToken};
use crate::verdict::Severity::{Error, Note, Warning};
use crate::verdict::Status::{Failed, Passed};

/// The template uses the tokens 76 and 77, and the last two are reserved.
fn chat_model(model: &Transformer, end_token: &str, generation: Value) -> Files {
    let texts = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|reserved_0|>", "<|reserved_1|>"];
    let added: Value = (75..).zip(texts).map(|(id, text)| (id.to_string(), json!({ "content": text }))).collect();
    let template = "<|im_start|>{{ message }}<|im_end|>";
    let tokenizer = json!({ "added_tokens_decoder": added, "eos_token": end_token, "chat_template": template });
    model
        .files()
        .with("m/tokenizer_config.json", tokenizer.to_string())
        .with("m/generation_config.json", generation.to_string())
}

#[test]
fn generation_must_stop_at_the_end_of_a_turn() {
    let peek = |end, stops: Value| chat_model(&Transformer::dense(), end, json!({ "eos_token_id": stops })).peek("m");
    peek("<|im_end|>", json!([77, 75])).is(Passed).is_quiet();
    peek("<|im_end|>", json!(75)).is(Passed).finds(Warning, ConfigMismatch, "does not stop at its id, 77");
    peek("<|endoftext|>", json!(75)).is_quiet().finds(Note, ConfigMismatch, "if this is a chat model");
}

#[test]
fn a_generation_config_that_transformers_refuses_is_found() {
    let peek = |generation: Value| {
        Transformer::dense().files().with("m/generation_config.json", generation.to_string()).peek("m")
    };
    peek(json!({ "do_sample": true, "temperature": 0.6, "num_return_sequences": 2 })).is(Passed).is_quiet();
    peek(json!({ "temperature": 1.0, "top_k": 50, "num_beams": 4, "early_stopping": true })).is(Passed).is_quiet();
    peek(json!({ "temperature": 0.6 })).is(Passed).finds(Warning, ConfigMismatch, "refuses to save");
    peek(json!({ "do_sample": true, "temperature": 0 })).is(Failed).finds(Error, ConfigMismatch, "refuses to generate");
    peek(json!({ "num_return_sequences": 2 })).is(Failed).finds(Error, ConfigMismatch, "refuses to load");
}

#[test]
fn a_list_by_layer_has_an_item_for_each_layer() {
    let with = |key: &str, items: usize| Transformer::dense().set(key, vec!["full_attention"; items]).files().peek("m");
    with("layer_types", 4).is(Passed).is_quiet();
    with("layer_types", 6).is(Failed).finds(Error, ConfigMismatch, "layer_types has 6 items");
    with("no_rope_layers", 6).is(Passed).is_quiet();
    with("no_rope_layers", 3).is(Failed);
}

#[test]
fn only_the_untrained_tokens_that_a_template_uses_are_warned_of() {
    let scan = |rows: std::ops::Range<usize>, value: f32| {
        let model =
            Transformer::dense().change("embed_tokens", |values| values[rows.start * 32..rows.end * 32].fill(value));
        chat_model(&model, "<|im_end|>", json!({ "eos_token_id": 77 })).scan("m").verdict
    };
    scan(78..80, 1e-21).is(Passed).is_quiet();
    scan(77..78, 1e-21).is(Passed).finds(Warning, UntrainedToken, "<|im_end|>");
    scan(76..80, 0.01).finds(Warning, UntrainedToken, "2 tokens");
}
