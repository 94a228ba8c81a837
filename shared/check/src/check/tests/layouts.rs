//! A weight is missing only where both layouts are understood.

use super::support::*;
use super::transformer::Transformer;
use crate::report::Cause;
use crate::verdict::Code;
use crate::verdict::Severity::Warning;
use crate::verdict::Status::{Failed, Incomplete};

fn renamed(tensors: &[Tensor], rename: impl Fn(usize, &str) -> String) -> Vec<Tensor> {
    let with_new_name = |(n, tensor): (usize, &Tensor)| Tensor { name: rename(n, &tensor.name), ..tensor.clone() };
    tensors.iter().enumerate().map(with_new_name).collect()
}

fn sides(source: &[Tensor], converted: &[Tensor]) -> Files {
    Files::default().with_model("a", source).with_model("b", converted)
}

/// Gives the segments that `seed` picks other names. Numbers stay, or every name gets a number of its own.
fn scrambled(tensors: &[Tensor], seed: u64) -> Vec<Tensor> {
    let hash =
        |text: &str| text.bytes().fold(seed, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    let scramble = |segment: &str| match segment.parse::<u32>() {
        Err(_) if (hash(segment) >> 20) % 4 <= seed % 4 => format!("s{:x}", hash(segment) >> 40),
        _ => segment.to_owned(),
    };
    renamed(tensors, |n, name| match seed % 5 {
        0 => format!("net.{}.w", (n as u64 * 7 + seed) % 1009),
        _ => name.split('.').map(scramble).collect::<Vec<_>>().join("."),
    })
}

#[test]
fn a_sound_copy_under_scrambled_names_never_fails() {
    for model in [Transformer::dense(), Transformer::mixture(), Transformer::stacked(4)] {
        for seed in 0..20 {
            let files = sides(&model.tensors, &scrambled(&model.tensors, seed));
            let report = files.check_conversion();
            assert!(report.status() != Failed && wrong(&report).is_empty(), "seed {seed}: {:#?}", report.findings());
            assert_ne!(files.scan("b").status(), Failed, "seed {seed}");
        }
    }
}

#[test]
fn layouts_that_differ_are_said_to() {
    let source = Transformer::dense().tensors;
    let files = sides(&source, &renamed(&source, |n, _| format!("net.{n}.w")));
    files.check_conversion().verdict.is(Incomplete).finds(Warning, Code::NotChecked, "the layouts differ");
    files.diff(&[]).verdict.is(Incomplete).finds(Warning, Code::NotChecked, "the layouts differ");
}

#[test]
fn a_weight_is_missing_where_its_siblings_are_paired() {
    let lost = "model.layers.2.mlp.up_proj.weight";
    let source = Transformer::dense().tensors;
    let converted = renamed(&source, |_, name| name.replace(lost, "model.layers.2.mlp.up.weight"));
    assert_eq!(wrong(&sides(&source, &converted).check_conversion()), [(lost, Cause::Missing)]);
}

#[test]
fn a_weight_is_missing_where_nothing_could_hold_it() {
    let converted = Transformer::dense().without("lm_head").with("rope.freqs", &[4]);
    let report = sides(&Transformer::dense().tensors, &converted.tensors).check_conversion();
    assert_eq!(wrong(&report), [("lm_head.weight", Cause::Missing)]);
}

#[test]
fn a_fault_under_a_known_name_fails_beside_names_that_are_not_known() {
    let model = Transformer::dense();
    let spoiled = model.clone().change("layers.1.self_attn.q_proj", |values| values.fill(0.0));
    let converted = renamed(&spoiled.tensors, |_, name| name.replace("mlp", "ff"));
    let report = sides(&model.tensors, &converted).check_conversion();
    assert_eq!(wrong(&report), [("model.layers.1.self_attn.q_proj.weight", Cause::Zeroed)]);
}

#[test]
fn weights_may_be_in_a_file_that_is_not_read_wherever_that_lies() {
    let source = Files::default().with_model("a", &Transformer::dense().tensors);
    for name in ["b/model.tflite", "b/tflite/model.tflite", "b/export/model.plan"] {
        let report = source.clone().with(name, vec![8; 200_000]).check_conversion();
        report.verdict.is(Incomplete);
        assert_eq!(wrong(&report), [], "{name}");
    }
}
