use serde_json::json;

use super::support::*;
use super::transformer::Transformer;
use crate::verdict::Code::{ConfigMismatch, EmptyTensor, InvalidHeader, MissingFile, NotChecked, WrapperPrefix};
use crate::verdict::Severity::{Error, Note, Warning};
use crate::verdict::Status::{Failed, Incomplete, Passed};

#[track_caller]
fn fails(model: Transformer, words: &str) {
    let verdict = model.files().peek("m");
    verdict.is(Failed).finds(Error, ConfigMismatch, words);
    assert_eq!(verdict.findings().len(), 1, "{verdict:#?}");
}

#[track_caller]
fn is_sound(model: Transformer) {
    model.files().peek("m").is(Passed).is_quiet();
}

fn with_tower(mut model: Transformer, layers: usize) -> Transformer {
    let tower = json!({ "num_hidden_layers": 4, "hidden_size": 24 });
    model.config = json!({ "architectures": ["LlavaForConditionalGeneration"], "text_config": model.config, "vision_config": tower });
    (0..layers)
        .fold(model, |model, layer| model.with(&format!("vision_tower.layers.{layer}.attn.qkv.weight"), &[8, 24]))
}

#[test]
fn sound_models_have_no_finding() {
    for model in
        [Transformer::dense(), Transformer::mixture(), Transformer::stacked(4), with_tower(Transformer::dense(), 4)]
    {
        assert_eq!(model.files().peek("m").is(Passed).findings(), []);
    }
}

#[test]
fn no_tensor_can_be_lost_unnoticed() {
    for model in [Transformer::dense(), Transformer::mixture(), Transformer::stacked(4)] {
        // The first and the last layer may do without a norm.
        let may_be_absent =
            |name: &str| name.ends_with("0.input_layernorm.weight") || name.ends_with("3.input_layernorm.weight");
        for tensor in model.tensors.iter().filter(|tensor| !may_be_absent(&tensor.name)) {
            let verdict = model.clone().without(&tensor.name).files().peek("m");
            assert_eq!(verdict.status(), Failed, "without {}", tensor.name);
        }
    }
}

#[test]
fn lost_and_surplus_layers_are_named() {
    let model = Transformer::dense;
    fails(
        model().without("layers.3.").without("layers.1."),
        "num_hidden_layers = 4, but model.layers has 2 layers and lacks 1, 3",
    );
    fails(model().without("layers."), "no layer is stored");
    fails(model().set("num_hidden_layers", 3), "num_hidden_layers = 3, but model.layers has 4 layers");
    fails(model().set("num_hidden_layers", u64::MAX), "lacks 4, 5, 6 and ");
}

#[test]
fn each_part_of_a_nested_config_is_held_to_its_own_layers() {
    fails(with_tower(Transformer::dense(), 3), "vision_config.num_hidden_layers = 4, but vision_tower.layers has 3");
    fails(with_tower(Transformer::dense().without("layers.3."), 4), "text_config.num_hidden_layers = 4");
    with_tower(Transformer::dense(), 0).files().peek("m").finds(Warning, ConfigMismatch, "none of those layers");
    is_sound(with_tower(Transformer::dense(), 3).set("auto_map", json!({})));
}

#[test]
fn prediction_layers_may_be_there_or_not() {
    let declared = Transformer::dense().set("num_nextn_predict_layers", 1);
    declared.files().peek("m").is(Passed).finds(Note, ConfigMismatch, "speculative decoding");
    is_sound(declared.with("model.layers.4.eh_proj.weight", &[32, 64]));
    is_sound(Transformer::dense().with("model.layers.4.eh_proj.weight", &[32, 64]));
}

#[test]
fn layers_may_differ_where_the_model_is_designed_so() {
    let without_keys = |model: Transformer, layer| {
        model.without(&format!("{layer}.self_attn.k_")).without(&format!("{layer}.self_attn.v_"))
    };
    fails(
        without_keys(Transformer::dense(), 3),
        "model.layers.3 lacks self_attn.k_proj.weight, self_attn.v_proj.weight",
    );
    is_sound(without_keys(Transformer::dense(), 3).set("num_kv_shared_layers", 1));
    is_sound(without_keys(without_keys(Transformer::dense(), 3), 2));
    is_sound(Transformer::dense().with("model.layers.0.self_attn.relative_attention_bias.weight", &[8, 4]));
    is_sound(Transformer::dense().without("layers.1.").set("block_configs", json!([{}, {}, {}, {}])));
}

#[test]
fn experts_are_counted_in_either_layout() {
    fails(Transformer::mixture().without("experts.2").without("experts.3"), "has 2 experts and lacks 2, 3");
    fails(Transformer::mixture().without("experts."), "has a router and no expert");
    fails(Transformer::mixture().set("num_experts", 2), "correct it (likewise in 3 more layers)");
    fails(Transformer::stacked(2), "is [2, 32, 48], a stack of 2; the save may hold only one rank's experts");
}

#[test]
fn what_no_layer_has_is_missed() {
    let model = Transformer::dense;
    fails(model().without(".mlp."), "intermediate_size = 48, but no layer of model.layers has any feed-forward block");
    fails(model().without("self_attn"), "num_attention_heads = 4, but no layer of model.layers has any attention");
    fails(model().without("layernorm"), "has any norm");
    fails(model().without("up_proj"), "has any up projection");
    fails(model().without("v_proj"), "has any value projection");
    // A matrix of an unknown name may be the one that seems lost.
    let mut renamed = model();
    renamed.tensors.iter_mut().for_each(|tensor| tensor.name = tensor.name.replace("v_proj", "values_in"));
    is_sound(renamed);
}

#[test]
fn a_count_may_be_written_with_a_point() {
    fails(Transformer::dense().without("layers.3.").set("num_hidden_layers", 4.0), "lacks 3");
    is_sound(Transformer::dense().set("num_hidden_layers", 4.0).set("hidden_size", 32.0));
}

#[test]
fn widths_and_heads_must_be_those_of_the_config() {
    let model = Transformer::dense;
    fails(model().set("hidden_size", 64), "hidden_size = 64");
    fails(model().set("intermediate_size", 96), "down_proj.weight is [32, 48], with 48 columns");
    fails(model().set("num_key_value_heads", 4), "k_proj.weight is [16, 32], where heads of 8 values need 32 rows");
    fails(model().set("head_dim", 16), "num_attention_heads = 4 and head_dim = 16");
    fails(model().with("model.layers.2.mlp.down_proj.weight", &[32, 24]), "layers.2.mlp.down_proj.weight is [32, 24]");
    fails(model().with("model.embed_tokens.weight", &[640]), "one rank's flat slice");
    is_sound(model().set("intermediate_size", 96).set("dense_intermediate_size", 48));
    is_sound(model().set("head_dim", 16).set("v_head_dim", 8));
}

#[test]
fn the_vocabulary_must_fit_the_embedding_and_the_head() {
    let model = Transformer::dense;
    fails(model().set("vocab_size", 82), "vocab_size = 82, but model.embed_tokens.weight has 80 rows");
    fails(model().set("vocab_size", 78), "vocab_size = 78");
    fails(model().with("lm_head.weight", &[40, 32]), "lm_head.weight has 40 rows");
    fails(model().without("lm_head"), "tie_word_embeddings = false");
    is_sound(model().set("vocab_size", 78).set("pad_vocab_size_multiple", 8));
    is_sound(model().with("model.embed_tokens.weight", &[88, 32]));
    is_sound(model().without("lm_head").set("tie_word_embeddings", true));
    is_sound(model().without("lm_head").set("architectures", json!(["LlamaModel"])));
    is_sound(model().without("lm_head").without("model.norm").with("fc.weight", &[32, 64]));
}

#[test]
fn a_token_past_the_embedding_is_a_warning_unless_it_stands_for_a_picture() {
    let peek =
        |file: &str, content: serde_json::Value| Transformer::dense().files().with(file, content.to_string()).peek("m");
    let words = r#""[PAD]" the id 80, but model.embed_tokens.weight has only 80 rows"#;
    peek("m/added_tokens.json", json!({ "[PAD]": 80 })).finds(Warning, ConfigMismatch, words);
    peek("m/tokenizer_config.json", json!({ "added_tokens_decoder": { "80": { "content": "[PAD]" } } })).finds(
        Warning,
        ConfigMismatch,
        words,
    );
    peek("m/added_tokens.json", json!({ "[PAD]": 79, "<image_soft_token>": 80 })).is_quiet();
}

#[test]
fn a_config_that_is_not_understood_is_said_to_be() {
    let files = Transformer::dense().files();
    files.clone().with("m/config.json", r#"{"stages": 3}"#).peek("m").is(Passed).finds(
        Note,
        NotChecked,
        "no number of layers",
    );
    files.with("m/config.json", r#"{"num_hidden_la"#).peek("m").is(Incomplete).finds(
        Warning,
        NotChecked,
        "config.json",
    );
}

#[test]
fn only_a_whole_model_under_its_usual_name_is_held_to_the_config() {
    let model = Transformer::dense();
    let (first, second) = model.tensors.split_at(10);
    let files = Files::default()
        .with_shards("m", &[first.to_vec(), second.to_vec()])
        .with("m/config.json", model.config.to_string());
    files.peek("m/model-00001-of-00002.safetensors").is(Passed).is_quiet();
    files.clone().with_tensors("m/projector.safetensors", first).peek("m").is(Passed).is_quiet();

    let mut without_index = files;
    without_index.0.remove("m/model.safetensors.index.json");
    without_index.peek("m").finds(Warning, MissingFile, "model.safetensors.index.json: not found");
}

#[test]
fn placeholders_fail_and_empty_buffers_do_not() {
    let adapter = |tensors: &[Tensor]| Files::default().with_tensors("m/adapter_model.safetensors", tensors).peek("m");
    adapter(&[]).is(Failed).finds(Error, EmptyTensor, "holds no tensors");
    adapter(&[floats("q.lora_A.weight", &[0], &[])]).is(Failed).finds(Error, EmptyTensor, "ZeRO-3");
    is_sound(Transformer::dense().with("model.dummy", &[0]).with("token_type_embeddings.weight", &[0, 32]));
}

#[test]
fn an_adapter_has_both_factors_in_the_rank_of_its_config() {
    let factors = [
        weight("q.lora_A.weight", &[4, 8], 0),
        weight("q.lora_B.weight", &[8, 4], 1),
        weight("embed.lora_embedding_A", &[2, 16], 2),
        weight("embed.lora_embedding_B", &[8, 2], 3),
    ];
    let peek = |tensors: &[Tensor], config: &str| {
        let files = Files::default().with_tensors("m/adapter_model.safetensors", tensors);
        files.with("m/adapter_config.json", config).peek("m")
    };
    let right = r#"{"peft_type": "LORA", "r": 4, "rank_pattern": {"embed": 2}}"#;
    peek(&factors, right).is(Passed).is_quiet();
    peek(&factors[..3], right).is(Failed).finds(Error, ConfigMismatch, "1 module, such as embed.lora_embedding_B");
    peek(&factors[1..], right).is(Failed).finds(Error, ConfigMismatch, "1 module, such as q.lora_A.weight");
    peek(&factors, r#"{"peft_type": "LORA", "r": 4}"#).is(Failed).finds(Error, ConfigMismatch, "1 of 2 modules");
    peek(&factors, &right[..20]).is(Incomplete).finds(Warning, NotChecked, "adapter_config.json: it cannot be read");

    let block_diagonal = [weight("q.lora_A.weight", &[4, 8], 0), weight("q.lora_B.weight", &[8, 2], 1)];
    peek(&block_diagonal, r#"{"peft_type": "LORA", "r": 4}"#).is(Passed).is_quiet();
}

#[test]
fn a_wrapper_s_prefix_fails_only_where_a_library_would_load_the_file() {
    for prefix in ["_orig_mod.", "module.", "base_model.model."] {
        let mut model = Transformer::dense();
        model.tensors.iter_mut().for_each(|tensor| tensor.name.insert_str(0, prefix));
        model.files().peek("m").is(Failed).finds(Error, WrapperPrefix, &format!("31 of 31 weights have \"{prefix}\""));
        Files::default().with_tensors("step.safetensors", &model.tensors).peek("step.safetensors").is(Passed);
    }
}

#[test]
fn a_side_that_would_not_load_is_a_warning_in_a_comparison() {
    let model = Transformer::dense().without("layers.3.");
    let files = ["a", "b"].into_iter().fold(Files::default(), |files, folder| {
        files.with_model(folder, &model.tensors).with(&format!("{folder}/config.json"), model.config.to_string())
    });
    files.diff(&[]).verdict.is(Passed).finds(Warning, ConfigMismatch, "in the base, config.json has");
}

#[test]
fn a_header_past_the_loader_s_limit_is_not_called_damage() {
    let length = crate::limits::HEADER_BYTES + 8;
    let mut file = [&length.to_le_bytes()[..], b"{}"].concat();
    let peek = |file: Vec<u8>| Files::default().with("m.safetensors", file).peek("m.safetensors");
    peek(file.clone()).finds(Error, InvalidHeader, "damaged");
    file.extend(vec![b' '; length as usize - 2]);
    peek(file).finds(Error, InvalidHeader, "past the limit of 100,000,000 in the reference loader");
}
