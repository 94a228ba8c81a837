use super::support::*;
use super::transformer::Transformer;
use crate::verdict::Code::{AllZero, ConfigMismatch, DuplicateTensor, ImplausibleValues};
use crate::verdict::Severity::{Error, Warning};
use crate::verdict::Status::{Failed, Passed};
use crate::verdict::Verdict;

const QUERIES: &str = "model.layers.1.self_attn.q_proj.weight";
const STACK: &str = "model.layers.1.mlp.experts.down_proj";

fn scan(model: Transformer) -> Verdict {
    model.files().scan("m").verdict
}

fn times(factor: f32) -> impl Fn(&mut Vec<f32>) {
    move |values| values.iter_mut().for_each(|value| *value *= factor)
}

#[test]
fn sound_models_have_no_finding() {
    for model in [Transformer::dense(), Transformer::mixture(), Transformer::stacked(4)] {
        assert_eq!(scan(model).is(Passed).findings(), []);
    }
}

#[test]
fn a_zero_matrix_fails_unless_it_is_zero_by_design() {
    scan(Transformer::dense().change(QUERIES, times(0.0))).is(Failed).finds(Error, AllZero, QUERIES);
    for (name, shape) in
        [("mask_token", &[1, 32][..]), ("lm_head.bias", &[80]), ("token_type_embeddings.weight", &[2, 32])]
    {
        scan(Transformer::dense().with(name, shape).change(name, times(0.0))).is(Passed).is_quiet();
    }
}

#[test]
fn a_run_of_zero_rows_is_a_warning_unless_it_is_padding() {
    let with_zero_rows = |name, rows: std::ops::Range<usize>| {
        scan(Transformer::dense().change(name, move |values| values[rows.start * 32..rows.end * 32].fill(0.0)))
    };
    with_zero_rows(QUERIES, 8..16).finds(Warning, AllZero, "rows 8 to 15 of 32 are all zero");
    with_zero_rows("embed_tokens", 40..80).finds(Warning, AllZero, "rows 40 to 79 of 80");
    with_zero_rows("embed_tokens", 60..80).is_quiet();
    with_zero_rows("embed_tokens", 0..1).is_quiet();
    with_zero_rows("layers.1.mlp.up_proj", 44..48).is_quiet();
    let every_other_value = |values: &mut Vec<f32>| values.iter_mut().step_by(2).for_each(|value| *value = 0.0);
    scan(Transformer::dense().change(QUERIES, every_other_value)).is_quiet();
}

#[test]
fn dead_and_repeated_experts_are_found_in_either_layout() {
    const EXPERT: usize = 32 * 48;
    let stacked = |change: fn(&mut Vec<f32>)| scan(Transformer::stacked(4).change(STACK, change));
    stacked(|values| values[2 * EXPERT..].fill(0.0)).is(Failed).finds(
        Error,
        AllZero,
        "2 of its 4 experts are all zero (2, 3)",
    );
    stacked(|values| values[EXPERT..][..EXPERT / 2].fill(0.0)).finds(
        Warning,
        AllZero,
        "in expert 1, rows 0 to 15 of 32",
    );
    stacked(|values| values.copy_within(..EXPERT, 3 * EXPERT)).finds(Warning, DuplicateTensor, "(3 as 0)");

    let first = "model.layers.2.mlp.experts.0.up_proj.weight";
    let values = Transformer::mixture().values(first);
    let repeated = Transformer::mixture().change("2.mlp.experts.3.up_proj", |own| own.clone_from(&values));
    scan(repeated).finds(
        Warning,
        DuplicateTensor,
        &format!("experts.3.up_proj.weight: it has the same values as {first}"),
    );
}

#[test]
fn a_shard_with_the_values_of_another_is_a_warning_unless_it_is_a_tied_head() {
    let matrix = |name, seed| floats(name, &[16, 16], &noise(256, seed));
    let shards = |names: [&'static str; 2]| {
        Files::default().with_shards("m", &names.map(|name| vec![matrix(name, 1)])).scan("m").verdict
    };
    shards(["a.weight", "b.weight"]).finds(Warning, DuplicateTensor, "are those in model-00001-of-00002.safetensors");
    shards(["embed_tokens.weight", "lm_head.weight"]).is_quiet();

    let array = |seed| npy_file("<f4", false, &[16, 16], &matrix("", seed).data);
    let cache = Files::default().with("c/part_0.npy", array(1)).with("c/part_1.npy", array(2));
    cache.scan("c").verdict.is_quiet();
    cache.with("c/part_2.npy", array(1)).scan("c").verdict.finds(Error, DuplicateTensor, "of part_0.npy");
}

#[test]
fn a_tied_head_must_be_its_embedding() {
    let tied = Transformer::dense().set("tie_word_embeddings", true);
    scan(tied.clone()).finds(Warning, ConfigMismatch, "differs from model.embed_tokens.weight");
    let embedding = tied.values("model.embed_tokens.weight");
    let equal = tied.change("lm_head", |head| head.clone_from(&embedding));
    scan(equal.clone()).is_quiet();
    scan(equal.change("lm_head", |head| head.rotate_left(32))).finds(Warning, ConfigMismatch, "differs from");
}

#[test]
fn equal_statistics_do_not_make_equal_experts() {
    // These values are summed without rounding, so in any order they have the same statistics.
    let exact = values(32 * 48, 1).iter().map(|value| value / 64.0).collect::<Vec<_>>();
    let reversed: Vec<f32> = exact.iter().rev().copied().collect();
    let with_experts = |second: &[f32]| {
        scan(
            Transformer::stacked(4).change(STACK, |all| all[..2 * 32 * 48].copy_from_slice(&[&exact, second].concat())),
        )
    };
    with_experts(&exact).finds(Warning, DuplicateTensor, "(1 as 0)");
    with_experts(&reversed).is_quiet();
}

#[test]
fn magnitudes_that_no_training_gives_fail() {
    let scaled = |part, factor| scan(Transformer::dense().change(part, times(factor)));
    scaled(QUERIES, 1e4).is(Failed).finds(Error, ImplausibleValues, QUERIES);
    scaled("_proj", 1e-5).is(Failed).finds(Error, ImplausibleValues, "applied twice");
    scaled(QUERIES, 1e-5).is(Passed);
    scaled("embed_tokens", 1e3).is(Passed).is_quiet();
    let codes = Transformer::dense().change(QUERIES, times(200.0)).change(QUERIES, |values| values[0] = 448.0);
    scan(codes).finds(Error, ImplausibleValues, "scale was dropped");
}

#[test]
fn an_adapter_fails_only_if_all_its_second_factors_are_zero() {
    let adapter = |factors: [f32; 2]| {
        let factor = |n: usize| floats(&format!("layers.{n}.q.lora_B.weight"), &[4, 2], &[factors[n]; 8]);
        Files::default().with_tensors("m/adapter_model.safetensors", &[factor(0), factor(1)]).scan("m").verdict
    };
    adapter([0.0, 0.0]).is(Failed).finds(Error, AllZero, "the adapter changes nothing");
    adapter([0.0, 0.1]).is(Passed).is_quiet();
}
