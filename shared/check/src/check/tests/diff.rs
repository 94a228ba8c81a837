use std::slice::from_ref;

use safetensors::Dtype;

use super::support::*;
use crate::report::Change;
use crate::verdict::Code;
use crate::verdict::Severity::{Error, Note, Warning};
use crate::verdict::Status::{Failed, Incomplete, Passed};

fn model() -> Vec<Tensor> {
    (0..3).map(|n| weight(&format!("layers.{n}.w"), &[2, 4], n)).collect()
}

/// The same model in `a` and in `b`.
fn twins() -> Files {
    Files::default().with_model("a", &model()).with_model("b", &model())
}

fn sides(base: &[Tensor], other: &[Tensor]) -> Files {
    Files::default().with_model("a", base).with_model("b", other)
}

#[test]
fn files_that_are_not_read_are_compared_as_bytes() {
    let with_unet =
        |other| twins().with("a/unet/model.bin", pytorch_file("one")).with("b/unet/model.bin", pytorch_file(other));
    with_unet("one").diff(&[]).verdict.is(Passed).covers("3 of 3 weights; 4 of 4 files; values in full");
    with_unet("two").diff(&[]).verdict.is(Failed).finds(Error, Code::FileChanged, "unet/model.bin: its bytes differ");
    with_unet("three").diff(&[]).verdict.is(Failed).finds(Error, Code::FileChanged, "from 7 to 9 bytes");
    // Bytes cannot tell whether only the allowed weights changed.
    with_unet("two").diff(&["layers"]).verdict.is(Incomplete);
    let lost = twins().with("a/unet/model.bin", pytorch_file("one"));
    lost.diff(&[]).verdict.is(Failed).finds(Error, Code::FileChanged, "only the base has");
}

#[test]
fn a_diff_states_the_depth_that_it_reached() {
    let pytorch = Files::default().with("a/pytorch_model.bin", pytorch_file("one"));
    let same = pytorch.clone().with("b/pytorch_model.bin", pytorch_file("one")).diff(&[]);
    same.verdict.is(Passed).covers("2 of 2 files; bytes compared");
    let converted = pytorch.with_model("b", &model()).diff(&[]);
    converted.verdict.is(Incomplete).finds(Warning, Code::NotChecked, "it may be in pytorch_model.bin");
    assert!(converted.summary().ends_with("3 not checked (headers only)."), "{}", converted.summary());
}

#[test]
fn a_conventional_copy_may_be_absent_but_may_not_differ() {
    let with_copy = twins().with("a/tf_model.h5", "weights").with("a/training_args.bin", pytorch_file("lr"));
    with_copy.diff(&[]).verdict.is(Passed).finds(Note, Code::NotChecked, "tf_model.h5");
    with_copy.clone().with("b/training_args.bin", pytorch_file("other")).diff(&[]).verdict.is(Passed);
    with_copy.with("b/tf_model.h5", "changed").diff(&[]).verdict.is(Failed);
}

#[test]
fn only_a_conventional_name_makes_a_model_a_spare_copy() {
    twins().with_tensors("a/model.fp16.safetensors", &model()).diff(&[]).verdict.is(Passed).finds(
        Note,
        Code::NotChecked,
        "fp16",
    );
    for name in ["ema.safetensors", "model.ema.safetensors", "vision_tower.safetensors"] {
        twins().with_tensors(&format!("a/{name}"), &model()).diff(&[]).verdict.is(Failed).finds(
            Error,
            Code::TensorRemoved,
            name,
        );
    }
    let larger = [model(), vec![weight("mtp.w", &[2], 0)]].concat();
    twins().with_tensors("a/model.fp16.safetensors", &larger).diff(&[]).verdict.is(Failed);
}

#[test]
fn tensors_of_one_name_in_two_models_stay_two() {
    let second = |seed| [weight("layers.0.w", &[2, 4], seed)];
    let one_side = twins().with_tensors("b/diffusion_pytorch_model.safetensors", &second(9));
    one_side.diff(&[]).verdict.is(Failed).finds(Error, Code::TensorAdded, "diffusion_pytorch_model.safetensors:");
    let both = |seed| one_side.clone().with_tensors("a/diffusion_pytorch_model.safetensors", &second(seed));
    both(9).diff(&[]).verdict.is(Passed).covers("4 of 4 weights; 4 of 4 files; values in full");
    both(8).diff(&[]).verdict.is(Failed);

    let beside_array = Files::default()
        .with_model("a", &[weight("emb", &[2], 0)])
        .with("a/emb.npy", npy_file("|u1", false, &[1], &[1]));
    let names: Vec<String> =
        beside_array.open("a").weights.all.clone().into_iter().map(|weight| weight.name.to_string()).collect();
    assert_eq!(names, ["emb.npy:emb", "emb"]);
}

#[test]
fn an_old_file_beside_a_set_is_ambiguous_and_not_compared() {
    let shards = [model()[..1].to_vec(), model()[1..].to_vec()];
    let files = Files::default()
        .with_model("a", &model())
        .with_shards("b", &shards)
        .with_model("b", &[weight("layers.0.w", &[2, 4], 9)]);
    files.diff(&[]).verdict.is(Incomplete).finds(Warning, Code::AmbiguousModel, "model.safetensors.index.json");
    files.peek("b").is(Passed).finds(Warning, Code::AmbiguousModel, "");
}

#[test]
fn arrays_are_compared_by_value_across_memory_orders() {
    let counting: Vec<u8> = (0..24).collect();
    let in_fortran_order: Vec<u8> = (0..24).map(|n| n % 2 * 12 + n / 2 % 3 * 4 + n / 6).collect();
    let arrays = |descr, shape: &[u64], data: &[u8]| {
        let files = Files::default().with("a/x.npy", npy_file(descr, false, shape, &counting));
        files.with("b/x.npy", npy_file(descr, true, shape, data)).diff(&[]).verdict
    };
    arrays("|u1", &[2, 3, 4], &in_fortran_order).is(Passed);
    arrays("|u1", &[2, 3, 4], &counting).is(Failed);
    // These are not decoded, but their bytes can be put in one order.
    arrays(">u2", &[3, 4], &counting).is(Failed);
    // These cannot, and equal bytes in another order prove nothing.
    arrays("|S3", &[2, 4], &counting).is(Incomplete);
}

#[test]
fn a_config_that_is_cut_off_ties_nothing() {
    let embedding = weight("embed_tokens.weight", &[4, 2], 1);
    let files = sides(&[embedding.clone(), weight("lm_head.weight", &[4, 2], 1)], &[embedding]);
    let with_config = |config| files.clone().with("b/config.json", config).diff(&[]).verdict;
    with_config(r#"{"tie_word_embeddings": true}"#).is(Passed).finds(Note, Code::Tied, "saved once");
    with_config(r#"{"tie_word_embeddings": false}"#).is(Failed);
    with_config(r#"{"tie_word_embeddings": fal"#).is(Incomplete).finds(Warning, Code::NotChecked, "config.json");
}

#[test]
fn only_stacks_of_experts_may_be_transposed() {
    let turned: Vec<f32> = (0..24).map(|n| values(24, 1)[n / 12 * 12 + n % 3 * 4 + n % 12 / 3]).collect();
    let transposed =
        |name| sides(&[weight(name, &[2, 3, 4], 1)], &[floats(name, &[2, 4, 3], &turned)]).diff(&[]).verdict;
    transposed("mlp.experts.down_proj").is(Passed);
    transposed("decoder.expand.weight").is(Failed).finds(Error, Code::TensorChanged, "reshaped");
}

#[test]
fn fused_experts_are_compared_once_values_prove_the_layout() {
    let parts = ["0.gate_proj", "0.up_proj", "1.gate_proj", "1.up_proj"];
    let apart: Vec<Tensor> =
        parts.iter().zip(0..).map(|(part, n)| weight(&format!("l.0.experts.{part}.weight"), &[2, 3], n)).collect();
    let fused = |seeds: [usize; 4]| {
        [floats("l.0.experts.gate_up_proj", &[2, 4, 3], &seeds.map(|seed| values(6, seed)).concat())]
    };
    sides(&apart, &fused([0, 1, 2, 3]))
        .diff(&[])
        .verdict
        .is(Passed)
        .covers("4 of 4 weights; 2 of 2 files; values in full");

    let one_wrong = sides(&fused([0, 1, 9, 3]), &apart).diff(&[]);
    one_wrong.verdict.is(Failed);
    let changed: Vec<&str> =
        rows(&one_wrong).iter().filter(|row| row.change == Change::Changed).map(|row| &*row.name).collect();
    assert_eq!(changed, ["l.0.experts.1.gate_proj.weight"]);
    // With gate and up in the other order, no part is equal, and that may be as its loader wants it.
    sides(&apart, &fused([1, 0, 3, 2])).diff(&[]).verdict.is(Incomplete);
}

#[test]
fn no_pattern_allows_a_new_nan() {
    let (sound, spoiled) = (floats("m.w", &[2], &[1.0, 2.0]), floats("m.w", &[2], &[1.0, f32::NAN]));
    let allowing = |base: &[Tensor], other: &[Tensor]| sides(base, other).diff(&["m"]).verdict;
    allowing(from_ref(&sound), from_ref(&spoiled)).is(Failed).finds(Error, Code::NonFinite, "m.w: 1 value newly");
    allowing(from_ref(&spoiled), from_ref(&sound)).is(Passed);
    allowing(from_ref(&spoiled), from_ref(&spoiled)).is(Passed);
    allowing(from_ref(&sound), &[floats("m.w", &[1], &[f32::INFINITY])]).is(Failed);
    allowing(from_ref(&sound), &[sound.clone(), floats("m.new", &[1], &[f32::NAN])]).is(Failed);
    allowing(from_ref(&sound), &[sound.clone(), floats("m.mask", &[1], &[f32::NEG_INFINITY])]).is(Passed);

    allowing(&fp8_module("m", 1.0), &fp8_module("m", f32::NAN)).is(Failed).finds(
        Error,
        Code::NonFinite,
        "m.input_scale",
    );
    let plain = [floats("m.weight", &[2, 2], &[0.5, 1.0, -0.5, 1.5])];
    allowing(&plain, &fp8_module("m", 1.0)).is(Passed);
    allowing(&plain, &fp8_module("m", f32::INFINITY)).is(Failed);
}

#[test]
fn an_activation_scale_outside_the_patterns_must_keep_its_value() {
    let files =
        |other| sides(&[fp8_module("m", 1.0), fp8_module("o", 1.0)].concat(), &[other, fp8_module("o", 1.0)].concat());
    files(fp8_module("m", 2.0)).diff(&["m"]).verdict.is(Passed).finds(Note, Code::ActivationScale, "m.input_scale");
    files(fp8_module("m", 2.0)).diff(&["o"]).verdict.is(Failed).finds(Error, Code::ActivationScale, "m.input_scale");
    files(fp8_module("m", 1.0)[..2].to_vec()).diff(&["o"]).verdict.is(Failed);
    files(fp8_module("m", f32::NAN)).diff(&[]).verdict.is(Failed);
}

#[test]
fn checkpoints_with_other_activation_scales_are_not_identical() {
    let (changed, lost) = (fp8_module("m", 2.0), fp8_module("m", 1.0)[..2].to_vec());
    for other in [&changed, &lost] {
        let report = sides(&fp8_module("m", 1.0), other).diff(&[]);
        report.verdict.is(Failed).finds(Error, Code::ActivationScale, "m.input_scale");
        assert_eq!(rows(&report)[0].change, Change::Changed);
    }
    sides(&fp8_module("m", 1.0), &changed).check_conversion().verdict.is(Passed);
    sides(&fp8_module("m", 1.0), &lost).check_conversion().verdict.is(Failed);
}

#[test]
fn a_loss_or_a_huge_error_inside_the_patterns_is_a_warning() {
    let mut verdict = sides(&model(), &model()[1..]).diff(&["layers"]).verdict;
    verdict.is(Passed).finds(Warning, Code::TensorRemoved, "1 of 3 removed");
    verdict.strict();
    verdict.is(Failed);

    let scaled = |factor: f32| {
        let other = floats("w", &[8], &values(8, 0).iter().map(|value| value * factor).collect::<Vec<_>>());
        sides(&[weight("w", &[8], 0)], &[other]).diff(&["w"]).verdict
    };
    scaled(1.25).is(Passed).finds(Note, Code::TensorChanged, "");
    scaled(0.0).is(Passed).finds(Warning, Code::TensorChanged, "relative error of 1");
}

#[test]
fn values_that_cannot_be_searched_for_nan_are_not_passed() {
    let complex = |byte| [bytes("m.w", Dtype::C64, &[1], &[byte; 8])];
    sides(&complex(1), &complex(1)).diff(&["m"]).verdict.is(Passed);
    sides(&complex(1), &complex(2)).diff(&["m"]).verdict.is(Incomplete);
}

#[test]
fn a_file_of_no_known_kind_is_named() {
    let files = Files::default().with_model("a", &model()).with_model("b", &model());
    let files = files.with("a/vision.params", "one").with("b/vision.params", "two");
    files.diff(&[]).verdict.finds(Note, Code::NotChecked, "vision.params");
    files.scan("a").verdict.finds(Note, Code::NotChecked, "vision.params");
}

#[test]
fn a_consolidated_file_is_a_copy_only_if_it_could_hold_the_model() {
    let files = Files::default().with_model("a", &model()).with_model("b", &model());
    let with_consolidated = |shape: &[usize]| {
        files.clone().with_tensors("b/consolidated.safetensors", &[weight("all", shape, 0)]).diff(&[]).verdict
    };
    with_consolidated(&[6, 4]).is(Passed);
    with_consolidated(&[1, 4]).is(Failed);
}

#[test]
fn a_config_that_is_cut_off_or_changes_the_output_is_no_mere_note() {
    let files = Files::default().with_model("a", &model()).with_model("b", &model());
    let files = files.with("a/config.json", r#"{"hidden_act": "silu"}"#);
    let with_config = |config| files.clone().with("b/config.json", config).diff(&[]).verdict;
    with_config(r#"{"hidden_act":"#).is(Incomplete).finds(Warning, Code::NotChecked, "cannot be read");
    with_config(r#"{"hidden_act": "relu"}"#).finds(Warning, Code::SettingChanged, "activation function");
    with_config(r#"{"hidden_act": "silu", "use_cache": false}"#).is(Passed).finds(Note, Code::FileChanged, "use_cache");
}

#[test]
fn a_config_that_cannot_be_read_is_not_checked_whatever_the_opposite_side_has() {
    let cut = r#"{"hidden_act":"#;
    let files = Files::default().with_model("a", &model()).with("a/config.json", cut);
    for files in [
        files.clone().with_model("b", &model()).with("b/config.json", cut),
        files.clone().with_model("b", &model()),
        files.with_tensors("b", &model()),
    ] {
        files.diff(&[]).verdict.is(Incomplete).finds(
            Warning,
            Code::NotChecked,
            "in the base, config.json: it cannot be read",
        );
    }
}

#[test]
fn an_old_bert_equals_its_state_dict_with_a_tied_decoder() {
    let (embedding, bias) = (|name| weight(name, &[5, 2], 1), |name| weight(name, &[5], 2));
    let kept = [embedding("bert.embeddings.word_embeddings.weight"), bias("cls.predictions.bias")];
    let published = [&kept[..], &[weight("bert.embeddings.LayerNorm.gamma", &[2], 3)]].concat();
    let with_decoder = |decoder: [Tensor; 2]| {
        let state = [&kept[..], &[weight("bert.embeddings.LayerNorm.weight", &[2], 3)], &decoder].concat();
        Files::default().with_model("a", &state).with_model("b", &published).diff(&[]).verdict
    };
    let (head, head_bias) = (embedding("cls.predictions.decoder.weight"), bias("cls.predictions.decoder.bias"));
    with_decoder([head.clone(), head_bias.clone()]).is(Passed).finds(Note, Code::Tied, "cls.predictions.bias");
    with_decoder([weight(&head.name, &[5, 2], 4), head_bias.clone()]).is(Failed);
    with_decoder([head, weight(&head_bias.name, &[5], 4)]).is(Failed);
}

#[test]
fn weights_that_must_change_fail_if_they_stay_or_go() {
    let mut trained = model();
    trained[0] = weight("layers.0.w", &[2, 4], 9);
    trained[1] = weight("layers.1.w", &[2, 4], 8);
    let files = sides(&model(), &trained);
    files.diff_requiring(&[], &["layers.0"]).verdict.is(Passed);
    let stayed = "1 of 3 kept all their values";
    files.diff_requiring(&[], &["layers"]).verdict.is(Failed).finds(Error, Code::TensorUnchanged, stayed);
    files.diff_requiring(&["layers.1"], &["layers.0"]).verdict.is(Passed);
    files.diff_requiring(&["layers.2"], &["layers.0"]).verdict.is(Failed).finds(Error, Code::TensorChanged, "2 of 3");
    files.diff_requiring(&[], &["head"]).verdict.is(Incomplete).finds(Warning, Code::NotChecked, "no weight matches");

    let lost = sides(&model(), &trained[..2]).diff_requiring(&[], &["layers"]);
    lost.verdict.is(Failed).finds(Error, Code::TensorUnchanged, "1 of 3 are gone");
}

#[test]
fn a_cast_is_not_the_change_that_was_required() {
    let in_bfloat16 = |bits: u16| bytes("w", Dtype::BF16, &[1], &bits.to_le_bytes());
    let base = floats("w", &[1], &[1.001]);
    let rounded = sides(from_ref(&base), &[in_bfloat16(0x3f80)]).diff_requiring(&[], &["w"]);
    rounded.verdict.is(Incomplete).finds(Warning, Code::NotChecked, "its new format may explain");
    sides(&[base], &[in_bfloat16(0x3fa0)]).diff_requiring(&[], &["w"]).verdict.is(Passed);
}
