//! PEFT's adapters against their configs, and the merges that PEFT makes of them.

use serde_json::{Value, json};

use super::support::*;
use crate::verdict::Code::{self, ConfigMismatch, NotChecked};
use crate::verdict::Severity::{Error, Note, Warning};
use crate::verdict::Status::{Failed, Incomplete, Passed};
use crate::verdict::Verdict;

const Q0: &str = "model.layers.0.self_attn.q_proj";
const Q1: &str = "model.layers.1.self_attn.q_proj";
const V1: &str = "model.layers.1.self_attn.v_proj";
const EMBEDDING: &str = "model.embed_tokens";
const HEAD: &str = "lm_head";

fn in_adapter(module: &str, role: &str) -> String {
    format!("base_model.model.{module}.{role}")
}

/// For a weight of 2 x 3. With a `lora_alpha` of 1, they add one to each value.
fn factors(module: &str, rank: usize) -> Vec<Tensor> {
    vec![
        floats(&in_adapter(module, "lora_A.weight"), &[rank, 3], &vec![1.0; rank * 3]),
        floats(&in_adapter(module, "lora_B.weight"), &[2, rank], &vec![1.0; rank * 2]),
    ]
}

/// The config is that of a LoRA of rank one, with `settings` put over it.
fn adapter(tensors: &[Tensor], settings: Value) -> Files {
    let mut config = json!({ "peft_type": "LORA", "r": 1, "lora_alpha": 1 });
    config.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    let files = Files::default().with_tensors("lora/adapter_model.safetensors", tensors);
    files.with("lora/adapter_config.json", config.to_string())
}

fn matrix(module: &str, seed: usize) -> Tensor {
    weight(&format!("{module}.weight"), &[2, 3], seed)
}

#[test]
fn every_module_with_factors_is_a_target() {
    let peek = |settings| adapter(&[factors(Q0, 1), factors(V1, 1)].concat(), settings).peek("lora");
    for sound in [
        json!({ "target_modules": ["q_proj", "self_attn.v_proj", "absent"] }),
        json!({ "target_modules": r".*\.[qv]_proj" }),
        json!({ "target_modules": "all-linear", "exclude_modules": ["k_proj"] }),
        json!({ "target_modules": null }),
        json!({ "target_modules": ["q_proj", "v_proj"], "layers_to_transform": [0, 1], "layers_pattern": "layers" }),
        json!({ "target_modules": ["q_proj", V1], "layers_to_transform": 0 }),
    ] {
        assert_eq!(peek(sound).is(Passed).findings(), []);
    }
    for (setting, wrong) in [
        ("target_modules", json!({ "target_modules": ["q_proj", "_proj"] })),
        ("target_modules", json!({ "target_modules": "v_proj|.*q_proj" })),
        ("target_modules", json!({ "target_modules": ["q_proj"], "target_parameters": ["down_proj"] })),
        ("exclude_modules", json!({ "target_modules": "all-linear", "exclude_modules": r".*\.1\..*" })),
        ("layers_to_transform", json!({ "target_modules": ["q_proj", "v_proj"], "layers_to_transform": [0] })),
    ] {
        peek(wrong).is(Failed).finds(Error, ConfigMismatch, &format!("{V1:?} by its {setting}"));
    }
    peek(json!({ "target_modules": "(?!.*mlp).*" })).is(Passed).finds(Note, NotChecked, "is not understood");
}

#[test]
fn a_layer_within_a_target_goes_by_that_target() {
    let settings = || json!({ "target_modules": ["attention", "q_proj"], "rank_pattern": { "attention": 2 } });
    adapter(&factors("head.attention.base_layer.out_proj", 2), settings()).peek("lora").is(Passed).is_quiet();
    adapter(&factors(&format!("{Q0}.linear"), 1), settings()).peek("lora").is(Passed).is_quiet();
}

#[test]
fn the_first_pattern_that_matches_a_module_gives_its_rank() {
    let tensors = [factors(Q0, 2), factors(Q1, 4), factors(V1, 1)].concat();
    let peek = |pattern| adapter(&tensors, json!({ "rank_pattern": pattern })).peek("lora");
    peek(json!({ r"^model\.layers\.1\..*q_proj": 4, "q_proj": 2 })).is(Passed).is_quiet();
    peek(json!({ "q_proj": 2, Q1: 4 })).is(Failed).finds(Error, ConfigMismatch, "rank 2 by rank_pattern, but it has 4");
    peek(json!({ Q1: 4, "v_proj": 2 })).is(Failed).finds(Error, ConfigMismatch, "2 of 3 modules");
    peek(json!({ "(?!v).*": 4 })).is(Passed).finds(Note, NotChecked, "rank_pattern");
}

#[test]
fn a_config_without_a_rank_has_the_default_and_other_methods_are_not_judged() {
    let peek = |rank, config: &str| {
        adapter(&factors(Q0, rank), json!({})).with("lora/adapter_config.json", config).peek("lora")
    };
    peek(8, r#"{"peft_type": "LORA"}"#).is(Passed).is_quiet();
    peek(4, r#"{"peft_type": "LORA"}"#).is(Failed).finds(Error, ConfigMismatch, "rank 8 by default");
    peek(4, r#"{"peft_type": "ADALORA", "r": 8}"#).is(Passed).finds(Note, NotChecked, "peft_type");
}

#[test]
fn a_stack_has_its_rank_once_for_each_expert() {
    let experts = "model.layers.0.mlp.experts";
    let base = weight(&format!("{experts}.down_proj"), &[2, 2, 3], 0);
    let files = |rank: u64| {
        adapter(&factors(experts, 4), json!({ "r": rank, "target_parameters": ["down_proj"] }))
            .with_model("a", std::slice::from_ref(&base))
            .with_model("b", &[plus_one(&base)])
    };
    files(2).check_merge().verdict.is(Passed).is_quiet();
    files(3).peek("lora").is(Failed).finds(Error, ConfigMismatch, "no multiple");
    // Only the base shows that these are not the factors of four experts.
    files(1).peek("lora").is(Passed);
    files(1).check_merge().verdict.is(Failed).finds(Error, ConfigMismatch, "rank 1 by r, but it has 2");
}

#[test]
fn a_merge_is_held_to_the_adapters_config() {
    let base = [matrix(Q0, 0), matrix(Q1, 1), matrix("vision.layers.0.self_attn.q_proj", 2)];
    let merged = [plus_one(&base[0]), base[1].clone(), base[2].clone()];
    let check = |settings| {
        adapter(&factors(Q0, 1), settings).with_model("a", &base).with_model("b", &merged).check_merge().verdict
    };
    check(json!({ "target_modules": [Q0], "runtime_config": { "ephemeral_gpu_offload": false } })).is(Passed);
    check(json!({ "target_modules": ["q_proj"], "layers_to_transform": [0] })).is(Passed).is_quiet();
    check(json!({ "target_modules": ["v_proj"] })).is(Failed).finds(Error, ConfigMismatch, "in the adapter");
    check(json!({ "target_modules": ["q_proj"] })).is(Incomplete).finds(Warning, NotChecked, &format!("({Q1})"));
}

#[test]
fn a_router_is_found_under_the_name_that_it_has_on_disk() {
    let (in_memory, base) = ("model.layers.0.mlp.gate", [matrix("model.layers.0.block_sparse_moe.gate", 0)]);
    let merged = [plus_one(&base[0])];
    let copy = Tensor { name: in_adapter(in_memory, "weight"), ..merged[0].clone() };
    for files in [
        adapter(&factors(in_memory, 1), json!({ "target_modules": [], "target_parameters": ["gate.weight"] })),
        adapter(&factors(in_memory, 1), json!({ "lora_alpha": 9, "alpha_pattern": { "mlp.gate": 1 } })),
        adapter(&[copy], json!({ "modules_to_save": ["gate"] })),
    ] {
        let files = files.with_model("a", &base);
        files.clone().with_model("b", &merged).check_merge().verdict.is(Passed).is_quiet();
        files.with_model("b", &base).check_merge().verdict.is(Failed);
    }
}

#[test]
fn a_model_for_another_task_may_drop_its_head_and_nothing_else() {
    let body = matrix(Q0, 0);
    let classifier = weight("classifier.dense.weight", &[2, 3], 5);
    let copy = Tensor { name: in_adapter("classifier.dense", "weight"), ..classifier.clone() };
    let check = |dropped: &str, settings: Value, class: &str| {
        adapter(&[factors(Q0, 1), vec![copy.clone()]].concat(), settings)
            .with_model("a", &[body.clone(), weight(dropped, &[8, 3], 1)])
            .with("a/config.json", json!({ "architectures": ["XForCausalLM"] }).to_string())
            .with_model("b", &[plus_one(&body), classifier.clone()])
            .with("b/config.json", json!({ "architectures": [class] }).to_string())
            .check_merge()
            .verdict
    };
    let (task, class) = (|| json!({ "task_type": "SEQ_CLS" }), "XForSequenceClassification");
    for head in ["lm_head.weight", "lm_head.dense.weight", "cls.predictions.transform.dense.weight"] {
        check(head, task(), class).is(Passed).finds(Note, NotChecked, "no such head");
    }
    check("lm_head.weight", json!({ "auto_mapping": { "base_model_class": class } }), class).is(Passed);
    check("lm_head.weight", json!({ "task_type": "CAUSAL_LM" }), class).is(Failed);
    check("lm_head.weight", task(), "XForCausalLM").is(Failed);
    check("model.projector.weight", task(), class).is(Failed).finds(Error, Code::TensorRemoved, "projector");
}

/// A weight of three columns, in which each row is filled with one of `rows`.
fn table(name: &str, rows: &[f32]) -> Tensor {
    floats(name, &[rows.len(), 3], &rows.iter().flat_map(|&row| [row; 3]).collect::<Vec<_>>())
}

fn trained(module: &str, rows: &[f32]) -> Tensor {
    table(&in_adapter(module, "token_adapter.trainable_tokens_delta"), rows)
}

/// The base has the rows 1 to 4 in its embedding, and in its head unless the merge has none.
fn merge_tokens(adapter: &Files, embedding: &[f32], head: Option<&[f32]>) -> Verdict {
    let model = |embedding: &[f32], head: Option<&[f32]>| {
        let head = head.map(|rows| table("lm_head.weight", rows));
        Vec::from_iter([table("model.embed_tokens.weight", embedding)].into_iter().chain(head))
    };
    let start = &[1.0, 2.0, 3.0, 4.0][..];
    let files = adapter.clone().with_model("a", &model(start, head.and(Some(start))));
    files.with_model("b", &model(embedding, head)).check_merge().verdict
}

#[test]
fn trained_rows_replace_those_of_their_tokens_and_no_others() {
    let on_their_own = table(&in_adapter(EMBEDDING, "trainable_tokens_delta"), &[7.0, 8.0, 9.0]);
    for files in [
        adapter(&[trained(EMBEDDING, &[7.0, 8.0, 9.0])], json!({ "trainable_token_indices": [3, 0, 1] })),
        adapter(
            &[trained(EMBEDDING, &[7.0, 8.0, 9.0])],
            json!({ "trainable_token_indices": { "embed_tokens": [3, 0, 1] } }),
        ),
        adapter(&[on_their_own], json!({ "peft_type": "TRAINABLE_TOKENS", "token_indices": [3, 0, 1] })),
    ] {
        files.peek("lora").is(Passed).is_quiet();
        merge_tokens(&files, &[8.0, 9.0, 3.0, 7.0], None).is(Passed).is_quiet();
        merge_tokens(&files, &[1.0, 2.0, 3.0, 4.0], None).is(Failed).finds(Error, Code::MergeUnchanged, "");
        for wrong in [[7.0, 8.0, 3.0, 9.0], [9.0, 11.0, 3.0, 11.0], [8.0, 9.0, 3.5, 7.0]] {
            merge_tokens(&files, &wrong, None).is(Failed).finds(Error, Code::MergeDeltaMismatch, "embed_tokens");
        }
    }
}

#[test]
fn the_rows_of_a_tied_head_go_into_the_embedding_last() {
    let tensors = [trained(EMBEDDING, &[5.0, 6.0]), trained(HEAD, &[7.0, 8.0])];
    let files = adapter(&tensors, json!({ "trainable_token_indices": { "embed_tokens": [0, 1], "lm_head": [1, 2] } }));
    merge_tokens(&files, &[5.0, 7.0, 8.0, 4.0], None).is(Passed).is_quiet();
    merge_tokens(&files, &[5.0, 6.0, 3.0, 4.0], None).is(Failed);
    merge_tokens(&files, &[5.0, 6.0, 3.0, 4.0], Some(&[1.0, 7.0, 8.0, 4.0])).is(Passed).is_quiet();
    merge_tokens(&files, &[5.0, 6.0, 3.0, 4.0], Some(&[1.0, 2.0, 3.0, 4.0])).is(Failed);
}

#[test]
fn new_tokens_need_their_rows_and_rows_that_no_file_has_are_not_checked() {
    let settings = || json!({ "trainable_token_indices": [4] });
    let files = adapter(&[trained(EMBEDDING, &[9.0])], settings());
    let grown = [1.0, 2.0, 3.0, 4.0, 9.0];
    merge_tokens(&files, &grown, None).is(Passed);
    merge_tokens(&files, &grown[..4], None).is(Failed).finds(Error, Code::MergeTargetUnchanged, "trains token 4");
    merge_tokens(&files, &[1.0, 2.0, 3.0, 4.0, 9.0, 0.5], None).is(Incomplete).finds(Warning, NotChecked, "1 new row");
    merge_tokens(&files, &grown, Some(&[1.0, 2.0, 3.0, 4.0, 0.5])).is(Incomplete).finds(Warning, NotChecked, HEAD);
    merge_tokens(&files, &grown, Some(&[1.0, 2.0, 0.5, 4.0, 0.5])).is(Failed);

    let copy = table(&in_adapter(EMBEDDING, "token_adapter.base_layer.weight"), &[1.0, 2.0, 3.0, 4.0, 0.5, 0.25]);
    let files = adapter(&[trained(EMBEDDING, &[9.0]), copy], settings());
    merge_tokens(&files, &[1.0, 2.0, 3.0, 4.0, 9.0, 0.25], None).is(Passed);
    merge_tokens(&files, &[1.0, 2.0, 3.0, 4.0, 0.5, 0.25], None).is(Failed);
}

#[test]
fn the_bias_of_a_head_may_grow_with_new_tokens() {
    let model = |rows: &[f32]| [table("model.embed_tokens.weight", rows), floats("lm_head.bias", &[rows.len()], rows)];
    let files = adapter(&[trained(EMBEDDING, &[9.0])], json!({ "trainable_token_indices": [2] }));
    let report = files.with_model("a", &model(&[1.0, 2.0])).with_model("b", &model(&[1.0, 2.0, 9.0])).check_merge();
    report.verdict.is(Incomplete).finds(Warning, NotChecked, "lm_head.bias");
}

#[test]
fn the_config_lists_a_token_for_each_trained_row() {
    let rows = [trained(EMBEDDING, &[7.0, 8.0])];
    let peek = |tensors: &[Tensor], tokens| adapter(tensors, json!({ "trainable_token_indices": tokens })).peek("lora");
    peek(&rows, json!([1, 2, 3])).is(Failed).finds(Error, ConfigMismatch, "3 tokens");
    peek(&rows, Value::Null).is(Failed).finds(Error, ConfigMismatch, "0 tokens");
    peek(&factors(Q0, 1), json!([1])).is(Failed).finds(Error, ConfigMismatch, "lacks their rows");
}
