//! A verdict follows from a model, and not from the letters in the name of its folder or of a module around it.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::support::*;
use super::transformer::Transformer;
use crate::verdict::Status::{self, Failed, Passed};
use crate::verdict::{Code, Severity, Verdict};

/// Words that mean something in the last segments of a name.
const WORDS: [&str; 14] = [
    "mask", "bias", "debiased", "december", "emb", "position", "pooler", "lora", "norm", "head", "expert", "decoder",
    "scale", "token",
];

fn times(factor: f32) -> impl Fn(&mut Vec<f32>) {
    move |values| values.iter_mut().for_each(|value| *value *= factor)
}

fn renamed(mut model: Transformer, rename: impl Fn(&str) -> String) -> Transformer {
    model.tensors.iter_mut().for_each(|tensor| tensor.name = rename(&tensor.name));
    model
}

/// Sound models, and one with each kind of fault, each with the status of its scan.
fn cases() -> Vec<(Transformer, Status)> {
    let (dense, mixture) = (Transformer::dense, Transformer::mixture);
    let queries = "layers.1.self_attn.q_proj";
    let faulty = [
        dense().change(queries, times(0.0)),
        dense().change(queries, times(1e4)),
        dense().change(queries, |values| values[3] = f32::INFINITY),
        dense().change("_proj", times(1e-5)),
        dense().with("W_enc", &[32, 32]).change("W_enc", times(0.0)),
        dense().with("dense.kernel", &[32, 32]).change("kernel", times(0.0)),
        dense().without("layers.3."),
        dense().without(queries),
        dense().without(".mlp."),
        dense().without("lm_head"),
        dense().without("embed_tokens"),
        dense().without("model.norm"),
        dense().with("model.embed_tokens.weight", &[70, 32]),
        dense().with("model.layers.0.mlp.up_proj.weight", &[0]),
        dense().set("num_key_value_heads", 4),
        dense().set("intermediate_size", 96),
        renamed(dense(), |name| name.replace(".mlp.", ".mlp._orig_mod.")),
        renamed(dense(), |name| format!("module.{name}")),
        mixture().without("experts.3"),
        mixture().change("1.mlp.experts.2", times(0.0)),
        Transformer::stacked(2),
    ];
    let passing = [
        dense(),
        mixture(),
        Transformer::stacked(4),
        dense().set("tie_word_embeddings", true),
        dense().change(queries, |values| values[256..512].fill(0.0)),
        dense().with("token_type_embeddings.weight", &[2, 32]).change("token_type", times(0.0)),
    ];
    faulty.into_iter().map(|model| (model, Failed)).chain(passing.map(|model| (model, Passed))).collect()
}

fn outcome(verdict: &Verdict) -> (Status, Vec<(Severity, Code)>) {
    let loud = verdict.findings().iter().filter(|finding| finding.severity != Severity::Note);
    (verdict.status(), loud.map(|finding| (finding.severity, finding.code)).collect())
}

proptest! {
    #![proptest_config(Config { cases: 10, rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_fault_keeps_its_verdict_in_another_folder_and_under_another_prefix(
        words in prop::sample::subsequence(&WORDS[..], 2..5).prop_shuffle(),
    ) {
        let (folder, prefix) = (words.join("-"), words.join("_"));
        for (number, (model, status)) in cases().into_iter().enumerate() {
            let usual = outcome(&model.files().scan("m").verdict);
            prop_assert_eq!(usual.0, status, "case {}", number);

            // Beside another model, the folder is part of each weight's name.
            let in_folder = Files::default()
                .with_model("runs/other", &[weight("w", &[2], 0)])
                .with_model(&format!("runs/{folder}"), &model.tensors)
                .with(&format!("runs/{folder}/config.json"), model.config.to_string());
            prop_assert_eq!(&outcome(&in_folder.scan("runs").verdict), &usual, "case {} in {}", number, folder);

            let under_prefix = renamed(model, |name| format!("{prefix}.{name}"));
            prop_assert_eq!(&outcome(&under_prefix.files().scan("m").verdict), &usual, "case {} under {}", number, prefix);
        }
    }
}

#[test]
fn what_peek_fails_a_scan_fails_and_so_does_the_conversion_that_caused_it() {
    let sound = Transformer::dense();
    let mut failed = 0;
    for (model, _) in cases().into_iter().filter(|(model, _)| model.files().peek("m").status() == Failed) {
        let files = Files::default().with_model("a", &sound.tensors).with_model("b", &model.tensors);
        let files =
            files.with("a/config.json", sound.config.to_string()).with("b/config.json", model.config.to_string());
        files.scan("b").verdict.is(Failed);
        files.check_conversion().verdict.is(Failed);
        failed += 1;
    }
    assert_eq!(failed, 14);
}
