use std::slice::from_ref;

use safetensors::Dtype;

use super::pytorch_files::state_dict;
use super::support::*;
use crate::verdict::Code;
use crate::verdict::Severity::{Error, Note, Warning};
use crate::verdict::Status::{Failed, Incomplete, Passed};

fn base() -> Vec<Tensor> {
    vec![weight("q.weight", &[2, 3], 0), weight("norm.weight", &[3], 1)]
}

fn right_merge() -> Files {
    let merged = [plus_one(&base()[0]), base()[1].clone()];
    Files::default().with_model("a", &base()).with_model("b", &merged).with_adapter(&["q"], [2, 3])
}

#[test]
fn the_adapters_tensors_count_with_their_targets() {
    right_merge().check_merge().verdict.is(Passed).covers("2 of 2 weights; 3 of 3 files; values in full");
    let stray = right_merge().with_adapter(&["q", "absent"], [2, 3]).check_merge().verdict;
    stray.is(Incomplete).covers("2 of 4 weights, 2 not checked; 3 of 3 files; values in full");
}

#[test]
fn an_adapter_at_odds_with_its_config_still_has_its_modules_checked() {
    let factors = [
        floats("base_model.model.q.lora_A.weight", &[1, 3], &[1.0; 3]),
        floats("base_model.model.q.lora_B.weight", &[2, 1], &[1.0; 2]),
    ];
    let check = |factors: &[Tensor], rank: u64| {
        let config = format!(r#"{{"peft_type": "LORA", "lora_alpha": 1, "r": {rank}}}"#);
        let files = right_merge().with_tensors("lora/adapter_model.safetensors", factors);
        files.with("lora/adapter_config.json", config).check_merge().verdict
    };
    let wrong_rank = check(&factors, 4);
    wrong_rank.is(Failed).finds(Error, Code::ConfigMismatch, "rank 4 by r, but it has 1");
    wrong_rank.covers("2 of 2 weights; 3 of 3 files; values in full");
    check(&factors[..1], 1).is(Failed).finds(Warning, Code::NotChecked, "only one of its two factors");
}

#[test]
fn an_unread_file_must_be_equal_unless_it_is_a_copy() {
    let with = |name: &str| {
        right_merge().with(&format!("a/{name}"), pytorch_file("old")).with(&format!("b/{name}"), pytorch_file("new"))
    };
    with("pytorch_model.bin").check_merge().verdict.is(Passed);
    with("projector.bin").check_merge().verdict.is(Incomplete).finds(Warning, Code::NotChecked, "projector.bin");
}

#[test]
fn an_adapted_head_is_not_passed_as_tied_when_the_merge_drops_it() {
    let embedding = weight("embed_tokens.weight", &[2, 3], 0);
    let base = [embedding.clone(), weight("lm_head.weight", &[2, 3], 0)];
    let files = Files::default().with_model("a", &base).with_adapter(&["lm_head"], [2, 3]);
    files.clone().with_model("b", from_ref(&embedding)).check_merge().verdict.is(Incomplete);

    // Where the config ties the two, the delta must show in the embedding.
    let tied = files.with("a/config.json", r#"{"tie_word_embeddings": true}"#);
    tied.clone().with_model("b", &[plus_one(&embedding)]).check_merge().verdict.is(Passed);
    tied.with_model("b", &[embedding]).check_merge().verdict.is(Failed).finds(Error, Code::MergeUnchanged, "");
}

#[test]
fn a_merge_may_drop_unused_buffers_but_no_weight_of_a_like_name() {
    let without = |dropped: &[Tensor]| {
        let base = [&base()[..], dropped].concat();
        right_merge().with_model("a", &base).check_merge().verdict
    };
    let buffers = [
        weight("h.0.attn.bias", &[1, 1, 4, 4], 2),
        weight("h.0.attn.masked_bias", &[], 3),
        weight("layers.0.self_attn.rotary_emb.inv_freq", &[4], 4),
        weight("rotary_emb.original_inv_freq", &[4], 4),
        bytes("embeddings.position_ids", Dtype::I64, &[1, 2], &[0; 16]),
        weight("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight", &[4, 2], 5),
    ];
    without(&buffers).is(Passed).finds(Note, Code::NotChecked, "h.0.attn.bias");
    for lost in [
        weight("h.0.attn.bias", &[4], 2),
        weight("h.0.attn.c_proj.bias", &[1, 1, 4, 4], 2),
        weight("embeddings.position_ids", &[1, 2], 3),
        weight("decoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight", &[4, 2], 5),
    ] {
        without(&[lost]).is(Failed).finds(Error, Code::TensorRemoved, "");
    }
}

#[test]
fn an_untied_t5_may_drop_only_equal_copies_of_its_shared_embedding() {
    let kept = [weight("shared.weight", &[4, 3], 2), weight("encoder.block.0.layer.0.layer_norm.weight", &[3], 3)];
    let with_copy = |seed| {
        let base = [&base()[..], &kept, &[weight("encoder.embed_tokens.weight", &[4, 3], seed)]].concat();
        let merged = [&[plus_one(&base[0]), base[1].clone()][..], &kept].concat();
        let files = right_merge().with_model("a", &base).with_model("b", &merged);
        files.with("b/config.json", r#"{"tie_word_embeddings": false}"#).check_merge().verdict
    };
    with_copy(2).is(Passed).finds(Note, Code::Tied, "shared.weight");
    with_copy(5).is(Failed).finds(Error, Code::TensorRemoved, "embed_tokens");
}

/// A model with a module `layers.0.q` under each of `towers`, of which those in `adapted` are merged.
fn towers(towers: &[&str], adapted: &[&str]) -> Files {
    let base: Vec<Tensor> =
        towers.iter().map(|tower| weight(&format!("{tower}layers.0.q.weight"), &[2, 3], 0)).collect();
    let merge =
        |(tower, weight): (&&str, &Tensor)| if adapted.contains(tower) { plus_one(weight) } else { weight.clone() };
    Files::default().with_model("a", &base).with_model("b", &towers.iter().zip(&base).map(merge).collect::<Vec<_>>())
}

#[test]
fn each_tower_of_a_model_has_its_own_change_of_prefix() {
    let in_memory = ["model.language_model.layers.0.q", "model.vision_tower.encoder.layers.0.q"];
    for on_disk in
        [["language_model.model.", "vision_tower.vision_model.encoder."], ["model.", "vision_tower.encoder."]]
    {
        let check =
            |merged: &[&str], modules| towers(&on_disk, merged).with_adapter(modules, [2, 3]).check_merge().verdict;
        check(&on_disk, &in_memory).is(Passed).finds(Note, Code::Renamed, "in place of \"model.language_model.\"");
        check(&on_disk[..1], &in_memory[..1]).is(Passed);
        check(&on_disk[1..], &in_memory[..1]).is(Failed);
        check(&on_disk[..1], &in_memory).is(Failed).finds(Warning, Code::AdapterUnmatched, "skips them");
    }
    // Neither a tower that the base lacks nor one of two alike is guessed at.
    towers(&["model."], &["model."]).with_adapter(&in_memory, [2, 3]).check_merge().verdict.is(Incomplete);
    towers(&["left.", "right."], &["left."]).with_adapter(&["layers.0.q"], [2, 3]).check_merge().verdict.is(Incomplete);
}

#[test]
fn saved_modules_and_alpha_patterns_follow_a_change_of_prefix() {
    let base = [weight("language_model.model.q.weight", &[2, 3], 0), weight("projector.linear.weight", &[2, 2], 1)];
    let adapter = [
        floats("base_model.model.model.language_model.q.lora_A.weight", &[1, 3], &[0.5; 3]),
        floats("base_model.model.model.language_model.q.lora_B.weight", &[2, 1], &[1.0; 2]),
        weight("base_model.model.model.projector.linear.weight", &[2, 2], 2),
    ];
    let check = |projector_seed| {
        Files::default()
            .with_model("a", &base)
            .with_model("b", &[plus_one(&base[0]), weight(&base[1].name, &[2, 2], projector_seed)])
            .with_tensors("lora/adapter_model.safetensors", &adapter)
            .with("lora/adapter_config.json", r#"{"lora_alpha": 1, "alpha_pattern": {"model.language_model.q": 2}}"#)
            .check_merge()
            .verdict
    };
    check(2).is(Passed);
    check(1).is(Failed).finds(Error, Code::MergeTargetUnchanged, "projector");
}

#[test]
fn an_adapter_saved_by_pytorch_is_read_unless_there_is_a_safetensors_one() {
    let adapter = |size: f32| {
        let a = floats("base_model.model.q.lora_A.weight", &[1, 3], &[size; 3]);
        state_dict(&[a, floats("base_model.model.q.lora_B.weight", &[2, 1], &[1.0; 2])], false)
    };
    right_merge().with("lora/adapter_model.bin", adapter(2.0)).check_merge().verdict.is(Passed);

    let mut files = right_merge();
    files.0.remove("lora/adapter_model.safetensors");
    let check = |size| files.clone().with("lora/adapter_model.bin", adapter(size)).check_merge().verdict;
    check(1.0).is(Passed).covers("2 of 2 weights; 3 of 3 files; values in full");
    check(2.0).is(Failed).finds(Error, Code::MergeDeltaMismatch, "0.50 times");
}
