//! The factors of AWQ and SmoothQuant must cancel.

use super::quantizers::*;
use super::support::*;
use crate::report::{Cause, Report};
use crate::verdict::Status::{Failed, Passed};

const NORM: &str = "model.layers.0.post_attention_layernorm.weight";
const GATE: &str = "model.layers.0.mlp.gate_proj.weight";
const UP: &str = "model.layers.0.mlp.up_proj.weight";
const UP_BIAS: &str = "model.layers.0.mlp.up_proj.bias";
const DOWN: &str = "model.layers.0.mlp.down_proj.weight";
const LAST_NORM: &str = "model.norm.weight";

fn source() -> Vec<Tensor> {
    let norm = |name, seed| changed(&trained(name, &[64], seed), |value, _, _| 1.0 + value);
    vec![
        norm("model.layers.0.input_layernorm.weight", 1),
        norm(NORM, 2),
        norm(LAST_NORM, 3),
        trained(GATE, &[96, 64], 4),
        trained(UP, &[96, 64], 5),
        trained(UP_BIAS, &[96], 6),
        trained(DOWN, &[64, 96], 7),
    ]
}

/// Smoothed, but for the weights that were `forgotten`.
fn smoothed(forgotten: &[&str]) -> Vec<Tensor> {
    smooth(&source(), forgotten)
}

fn smooth(model: &[Tensor], forgotten: &[&str]) -> Vec<Tensor> {
    let (outer, inner) = (|n: usize| 0.4 + (n % 7) as f32 / 3.0, |n: usize| 0.5 + (n % 5) as f32 / 2.0);
    let smooth = |tensor: &Tensor| {
        changed(tensor, |value, row, column| match tensor.name.as_str() {
            name if forgotten.contains(&name) => value,
            NORM => value / outer(column),
            GATE => value * outer(column),
            UP => value * outer(column) / inner(row),
            UP_BIAS => value / inner(column),
            DOWN => value * inner(column),
            _ => value,
        })
    };
    model.iter().map(smooth).collect()
}

fn check(smoothed: &[Tensor], modifiers: &[&str]) -> Report {
    export(smoothed, modifiers).check_conversion()
}

fn export(smoothed: &[Tensor], modifiers: &[&str]) -> Files {
    let quantize = |tensor: &Tensor| if tensor.shape.len() == 2 { int8(tensor) } else { vec![tensor.clone()] };
    exported(&source(), &smoothed.iter().flat_map(quantize).collect::<Vec<_>>(), modifiers)
}

#[test]
fn factors_that_cancel_are_proved_whether_declared_or_not() {
    for modifiers in [&["AWQ", "Quantization"][..], &[]] {
        let report = check(&smoothed(&[]), modifiers);
        report.verdict.is(Passed);
        assert_eq!(report.details.comparison().unwrap().proof.unwrap().to_string(), "2 equal, 5 rounded");
    }
}

#[test]
fn a_weight_that_did_not_take_its_factors_fails() {
    let wrong_names = |forgotten: &str| {
        let report = check(&smoothed(&[forgotten]), &["AWQ", "Quantization"]);
        report.verdict.is(Failed);
        assert!(wrong(&report).iter().all(|(_, cause)| *cause == Cause::ChannelsScaled), "{:?}", wrong(&report));
        wrong(&report).iter().map(|(name, _)| name.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(wrong_names(GATE), [GATE]);
    assert!(wrong_names(NORM).contains(&NORM.to_owned()));
    // The files cannot tell which end of the link is at fault.
    assert!(wrong_names(DOWN).contains(&UP.to_owned()));
    assert!(wrong_names(UP_BIAS).contains(&UP.to_owned()));
}

#[test]
fn a_fine_tune_that_has_also_traded_factors_is_not_excused() {
    let of_tuned: Vec<Tensor> = smoothed(&[]).iter().map(|tensor| tuned(tensor, 0.1)).collect();
    let report = check(&of_tuned, &["Quantization"]);
    report.verdict.is(Failed);
    assert_eq!(report.details.comparison().unwrap().counts.not_checked, 0);
}

#[test]
fn a_smoothed_merge_is_proved_present_or_absent() {
    let (a, b) = (noise(64, 11), noise(96, 12).iter().map(|value| value / 500.0).collect::<Vec<_>>());
    let name = |factor| format!("base_model.model.model.layers.0.mlp.gate_proj.lora_{factor}.weight");
    let check = |strength: f32| {
        let merge = |tensor: &Tensor| match tensor.name.as_str() {
            GATE => changed(tensor, |value, row, column| value + strength * b[row] * a[column]),
            _ => tensor.clone(),
        };
        let merged: Vec<Tensor> = source().iter().map(merge).collect();
        export(&smooth(&merged, &[]), &["AWQ", "Quantization"])
            .with_tensors(
                "lora/adapter_model.safetensors",
                &[floats(&name("A"), &[1, 64], &a), floats(&name("B"), &[96, 1], &b)],
            )
            .with("lora/adapter_config.json", r#"{"peft_type": "LORA", "r": 1, "lora_alpha": 1}"#)
            .check_merge()
    };
    check(1.0).verdict.is(Passed);
    check(0.0).verdict.is(Failed);
}

#[test]
fn a_norm_that_is_stored_less_one_may_be_rounded_with_its_one() {
    let norm = changed(&trained(NORM, &[64], 1), |value, _, _| value * 20.0);
    let check = |export: Tensor| {
        let files = exported(
            &[norm.clone(), trained(UP, &[8, 64], 2)],
            &[vec![export], int8(&trained(UP, &[8, 64], 2))].concat(),
            &["Quantization"],
        );
        files.with("a/config.json", r#"{"architectures": ["Gemma2Model"]}"#).check_conversion().verdict
    };
    check(changed(&changed(&norm, |value, _, _| value + 1.0), |value, _, _| value - 1.0)).is(Passed);
    check(changed(&norm, |value, _, _| value + 0.03)).is(Failed);
}
