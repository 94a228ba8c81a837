use safetensors::Dtype;

use super::pytorch_files::state_dict;
use super::support::*;
use crate::ids::Side;
use crate::report::{Cause, Report};
use crate::request::PairingOptions;
use crate::values::{Comparison, Difference, ErrorBound};
use crate::verdict::Code;
use crate::verdict::Severity::{Error, Note, Warning};
use crate::verdict::Status::{Failed, Incomplete, Passed};

const SIDE: usize = 64;

fn matrix(seed: u64) -> Vec<f32> {
    noise(SIDE * SIDE, seed)
}

fn plain(name: &str, values: &[f32]) -> Vec<Tensor> {
    let shape = if values.len() == SIDE { vec![SIDE] } else { vec![values.len() / SIDE, SIDE] };
    vec![floats(&format!("{name}.weight"), &shape, values)]
}

/// With a scale for each row.
fn int8(name: &str, values: &[f32]) -> Vec<Tensor> {
    let scale = |row: &[f32]| row.iter().fold(f32::MIN_POSITIVE, |largest, value| value.abs().max(largest)) / 127.0;
    let scales: Vec<f32> = values.chunks(SIDE).map(scale).collect();
    let codes: Vec<u8> =
        values.iter().enumerate().map(|(n, value)| (value / scales[n / SIDE]).round() as i8 as u8).collect();
    let rows = scales.len();
    vec![
        bytes(&format!("{name}.weight"), Dtype::I8, &[rows, SIDE], &codes),
        floats(&format!("{name}.weight_scale"), &[rows, 1], &scales),
    ]
}

fn check(source: &[Vec<Tensor>], converted: &[Vec<Tensor>]) -> Report {
    Files::default().with_model("a", &source.concat()).with_model("b", &converted.concat()).check_conversion()
}

fn each(values: &[f32], value: impl Fn(usize, usize) -> f32) -> Vec<f32> {
    (0..values.len()).map(|n| value(n / SIDE, n % SIDE)).collect()
}

fn hadamard(values: &[f32]) -> Vec<f32> {
    let sign = |n: usize| if n.count_ones().is_multiple_of(2) { 1.0 } else { -1.0 };
    each(values, |row, column| (0..SIDE).map(|k| values[row * SIDE + k] * sign(k & column)).sum::<f32>() / 8.0)
}

#[test]
fn each_way_to_spoil_a_quantized_weight_gets_its_cause() {
    let (own, other) = (matrix(1), matrix(2));
    let spoiled =
        |values: &[f32]| check(&[plain("q", &own), plain("v", &other)], &[int8("q", values), int8("v", &other)]);
    spoiled(&own).verdict.is(Passed);
    let at = |row: usize, column: usize| own[row * SIDE + column];
    for (cause, values) in [
        (Cause::Zeroed, vec![0.0; own.len()]),
        (Cause::Scaled, each(&own, |row, column| at(row, column) * 0.9)),
        (Cause::Offset, each(&own, |row, column| at(row, column) + 1.0)),
        (Cause::Transposed, each(&own, |row, column| at(column, row))),
        (Cause::RowsPermuted, each(&own, |row, column| at(SIDE - 1 - row, column))),
        (Cause::ColumnsPermuted, each(&own, |row, column| at(row, SIDE - 1 - column))),
        (Cause::Shifted, each(&own, |row, column| own[(row * SIDE + column + 2) % own.len()])),
        (Cause::Rotated, hadamard(&own)),
        (Cause::Swapped, other.clone()),
        (Cause::OtherSource, each(&own, |row, column| at(row, column).round())),
        (Cause::Unrelated, matrix(3)),
    ] {
        let report = spoiled(&values);
        report.verdict.is(Failed);
        assert_eq!(wrong(&report), [("q.weight", cause)]);
    }
}

#[test]
fn a_few_lost_rows_fail_though_the_whole_error_is_small() {
    let source = noise(SIDE * SIDE * 500, 1);
    let mut converted = source.clone();
    converted[SIDE * SIDE * 300..SIDE * SIDE * 301].fill(0.0);
    let to_fp8 = |values: &[f32]| {
        // E5M2 is the upper byte of a half-precision float.
        let codes: Vec<u8> =
            values.iter().map(|&value| ((half::f16::from_f32(value).to_bits() + 0x80) >> 8) as u8).collect();
        vec![
            bytes("w.weight", Dtype::F8_E5M2, &[values.len() / SIDE, SIDE], &codes),
            floats("w.weight_scale", &[], &[1.0]),
        ]
    };
    check(&[plain("w", &source)], &[to_fp8(&source)]).verdict.is(Passed);
    assert_eq!(wrong(&check(&[plain("w", &source)], &[to_fp8(&converted)])), [("w.weight", Cause::Damaged)]);
}

#[test]
fn a_cast_must_match_to_the_rounding() {
    let mut source = matrix(1);
    let cast = |values: &[f32], nudge: u16| {
        let mut codes: Vec<u16> = values.iter().map(|&value| half::f16::from_f32(value).to_bits()).collect();
        codes[77] += nudge;
        vec![bytes(
            "w.weight",
            Dtype::F16,
            &[SIDE, SIDE],
            &codes.iter().flat_map(|code| code.to_le_bytes()).collect::<Vec<_>>(),
        )]
    };
    check(&[plain("w", &source)], &[cast(&source, 0)]).verdict.is(Passed);
    assert_eq!(wrong(&check(&[plain("w", &source)], &[cast(&source, 1)])), [("w.weight", Cause::Damaged)]);
    source[5] = 1e6;
    assert_eq!(wrong(&check(&[plain("w", &source)], &[cast(&source, 0)])), [("w.weight", Cause::NonFinite)]);
}

#[test]
fn a_tensor_that_the_conversion_adds_may_not_hold_nan() {
    let with_added = |value: f32| {
        check(&[plain("w", &matrix(1))], &[plain("w", &matrix(1)), plain("extra", &[value; SIDE])]).verdict
    };
    with_added(1.0).is(Passed).finds(Warning, Code::TensorAdded, "extra");
    with_added(f32::NAN).is(Failed).finds(Error, Code::NonFinite, "extra.weight: 64 values");
}

#[test]
fn a_smoothed_export_is_never_failed_but_a_weight_that_it_lost_is() {
    let factors: Vec<f32> = noise(SIDE, 9).iter().map(|value| (value * 0.4).exp()).collect();
    let (norm, q, v) = (vec![1.5; SIDE], matrix(1), matrix(2));
    let smoothed = |values: &[f32]| each(values, |row, column| values[row * SIDE + column] * factors[column]);
    let source = [plain("norm", &norm), plain("q", &q), plain("v", &v)];
    let export = |v: &[f32]| {
        [plain("norm", &each(&norm, |_, column| 1.5 / factors[column])), int8("q", &smoothed(&q)), int8("v", v)]
    };
    check(&source, &export(&smoothed(&v))).verdict.is(Incomplete).finds(Warning, Code::NotChecked, "SmoothQuant");
    assert_eq!(wrong(&check(&source, &export(&matrix(7)))), [("v.weight", Cause::Unrelated)]);
}

#[test]
fn factors_that_do_not_cancel_are_faults() {
    let factors = |seed| noise(SIDE, seed).iter().map(|value| (value * 0.4).exp()).collect::<Vec<f32>>();
    let layer = |number: u64, of_norm: &[f32], of_matrix: &[f32]| {
        let q = matrix(number + 1);
        let norm = plain(&format!("layers.{number}.norm"), &each(of_norm, |_, column| 1.5 / of_norm[column]));
        let q =
            int8(&format!("layers.{number}.q"), &each(&q, |row, column| q[row * SIDE + column] * of_matrix[column]));
        [norm, q].concat()
    };
    let ones = [1.0; SIDE];
    let source = [layer(0, &ones, &ones), layer(1, &ones, &ones)];
    let export = |of_norm: &[f32], of_matrix: &[f32]| {
        check(&source, &[layer(0, &factors(9), &factors(9)), layer(1, of_norm, of_matrix)])
    };
    export(&factors(8), &factors(8)).verdict.is(Incomplete);
    let [norm, q] = ["layers.1.norm.weight", "layers.1.q.weight"].map(|name| (name, Cause::ChannelsScaled));
    assert_eq!(wrong(&export(&factors(7), &factors(8))), [norm, q]);
    assert_eq!(wrong(&export(&ones, &factors(8))), [q]);
    assert_eq!(wrong(&export(&factors(8), &ones)), [norm]);
}

#[test]
fn each_matrix_of_a_smoothed_layer_needs_evidence_of_its_own() {
    let factors: Vec<f32> = noise(SIDE, 9).iter().map(|value| (value * 0.4).exp()).collect();
    let layer = |smoothed: &[&str]| {
        let factor = |module: &str, column: usize| if smoothed.contains(&module) { factors[column] } else { 1.0 };
        let mut tensors = vec![plain("layers.0.norm", &each(&factors, |_, column| 1.5 / factor("norm", column)))];
        for (module, seed) in ["q_proj", "k_proj", "gate_proj", "down_proj"].into_iter().zip(1..) {
            let own = matrix(seed);
            tensors.push(plain(
                &format!("layers.0.{module}"),
                &each(&own, |row, column| own[row * SIDE + column] * factor(module, column)),
            ));
        }
        tensors
    };
    let status = |smoothed: &[&str]| check(&layer(&[]), &layer(smoothed)).status();
    assert_eq!(status(&["norm", "q_proj", "k_proj"]), Incomplete);
    assert_eq!(status(&["norm", "q_proj"]), Failed);

    let mut doubled = layer(&["norm", "q_proj", "k_proj"]);
    doubled[4] = plain("layers.0.down_proj", &matrix(4).iter().map(|value| value * 2.0).collect::<Vec<_>>());
    assert_eq!(wrong(&check(&layer(&[]), &doubled)), [("layers.0.down_proj.weight", Cause::Scaled)]);
}

#[test]
fn a_rotation_is_excused_only_by_folded_norms_or_a_declaration() {
    let model = |norm: f32, form: &dyn Fn(u64) -> Vec<f32>| {
        let matrices = ["embed_tokens", "q", "k", "v"].iter().zip(1..).map(|(name, seed)| plain(name, &form(seed)));
        matrices.chain([plain("norm", &[norm; SIDE])]).collect::<Vec<_>>().concat()
    };
    let files =
        |converted: &[Tensor]| Files::default().with_model("a", &model(1.5, &matrix)).with_model("b", converted);
    let declared = |converted: &[Tensor]| {
        files(converted)
            .with("b/config.json", "{}")
            .with("b/recipe.yaml", "stage:\n  QuIPModifier:\n    targets: [Linear]")
    };
    let rotated = |seed| hadamard(&matrix(seed));
    files(&model(1.0, &rotated)).check_conversion().verdict.is(Incomplete).finds(Warning, Code::NotChecked, "rotated");
    files(&model(1.5, &rotated)).check_conversion().verdict.is(Failed);
    declared(&model(1.5, &rotated)).check_conversion().verdict.is(Incomplete);
    files(&model(1.0, &|seed| matrix(seed + 10))).check_conversion().verdict.is(Failed);

    // A source's own values in other places are a fault, whatever else speaks for a rotation.
    for places in [1, 2, SIDE - 1, SIDE + 3] {
        let shifted = |seed| {
            let mut values = matrix(seed);
            values.rotate_right(places);
            values
        };
        assert_eq!(wrong(&declared(&model(1.0, &shifted)).check_conversion())[0].1, Cause::Shifted, "{places}");
    }
}

/// The check of a merge whose adapter adds one to `q`. The weights are large, so that this is a small change.
fn check_merge(export: impl Fn(&str, Vec<f32>) -> Vec<Tensor>) -> Report {
    let large = |seed| matrix(seed).iter().map(|value| value * 20.0).collect::<Vec<f32>>();
    let base =
        [("embed_tokens", large(1)), ("norm", vec![1.5; SIDE]), ("q", large(2)), ("k", large(3)), ("v", large(4))];
    let merge = |(name, values): (&str, Vec<f32>)| {
        export(name, values.iter().map(|value| value + if name == "q" { 1.0 } else { 0.0 }).collect())
    };
    let files = Files::default().with_model("a", &base.clone().map(|(name, values)| plain(name, &values)).concat());
    files.with_model("b", &base.map(merge).concat()).with_adapter(&["q"], [SIDE, SIDE]).check_merge()
}

#[test]
fn a_smoothed_merge_is_never_failed_but_a_weight_that_it_lost_is() {
    let factors: Vec<f32> = noise(SIDE, 9).iter().map(|value| (value * 0.4).exp()).collect();
    for store in [int8, plain] {
        let smoothed = |name: &str, values: Vec<f32>| match name {
            "embed_tokens" => plain(name, &values),
            "norm" => plain(name, &each(&values, |_, column| values[column] / factors[column])),
            _ => store(name, &each(&values, |row, column| values[row * SIDE + column] * factors[column])),
        };
        check_merge(smoothed).verdict.is(Incomplete).finds(Warning, Code::NotChecked, "SmoothQuant");
        check_merge(|name, values| smoothed(name, if name == "v" { matrix(7) } else { values })).verdict.is(Failed);
    }
}

#[test]
fn a_rotated_merge_is_never_failed_but_one_from_another_base_is() {
    let rotated = |name: &str, values: Vec<f32>| match name {
        "norm" => plain(name, &[1.0; SIDE]),
        "embed_tokens" => [plain(name, &hadamard(&values)), plain("lm_head", &hadamard(&matrix(5)))].concat(),
        _ => int8(name, &hadamard(&values.iter().map(|value| value * 1.5).collect::<Vec<_>>())),
    };
    check_merge(|name, values| plain(name, &values)).verdict.is(Passed);
    check_merge(rotated).verdict.is(Incomplete).finds(Warning, Code::NotChecked, "rotated");
    let tuned =
        |values: &[f32]| values.iter().zip(matrix(8)).map(|(value, step)| value + step / 10.0).collect::<Vec<_>>();
    check_merge(|name, values| plain(name, &tuned(&values))).verdict.is(Failed);
}

#[test]
fn fused_projections_are_judged_under_the_sources_names() {
    let parts = |seeds: [u64; 3]| {
        ["q", "k", "v"]
            .iter()
            .zip(seeds)
            .map(|(part, seed)| plain(&format!("l.{part}_proj"), &matrix(seed)))
            .collect::<Vec<_>>()
    };
    let fused = |seeds: [u64; 3]| [int8("l.qkv_proj", &seeds.map(matrix).concat())];
    check(&parts([1, 2, 3]), &fused([1, 2, 3])).verdict.is(Passed);
    let swapped = check(&parts([1, 2, 3]), &fused([1, 3, 2]));
    assert_eq!(wrong(&swapped), [("l.k_proj.weight", Cause::Swapped), ("l.v_proj.weight", Cause::Swapped)]);
    // With no part in its place, the order may be one that is not known.
    check(&parts([1, 2, 3]), &fused([2, 3, 1])).verdict.is(Incomplete);
}

#[test]
fn what_the_user_ignores_and_renames_is_listed() {
    let files =
        Files::default().with_model("a", &[plain("l.0.ffn.w1", &matrix(1)), plain("mtp.fc", &matrix(2))].concat());
    let files = files.with_model("b", &plain("l.0.mlp.gate", &matrix(1)));
    files.check_conversion().verdict.is(Incomplete).finds(Warning, Code::NotChecked, "--rename OLD=NEW can pair");

    let rename = ["ffn=mlp", "w1 = gate", "absent=x"].map(|text| PairingOptions::parse_rename(text).unwrap()).into();
    let verdict =
        files.check_conversion_with(PairingOptions { ignore: vec!["mtp".to_owned()], rename, part: None }).verdict;
    verdict.is(Passed).finds(Note, Code::NotChecked, "(mtp.fc.weight): ignored");
    verdict.finds(Note, Code::Renamed, r#""w1" was renamed to "gate" in 1 name"#).finds(
        Warning,
        Code::UnusedPattern,
        "absent",
    );
    files
        .check_conversion_with(PairingOptions { ignore: vec!["**".to_owned()], ..Default::default() })
        .verdict
        .is(Incomplete);
}

#[test]
fn only_the_model_of_a_training_checkpoint_is_compared_however_that_nests_it() {
    let named =
        |prefix: &str, seed: u64| [0, 1].map(|n| plain(&format!("{prefix}layers.{n}.up"), &matrix(seed + n))).concat();
    let check = |saved: &[Vec<Tensor>], part: Option<&str>| {
        let files =
            Files::default().with("a/last.pt", state_dict(&saved.concat(), false)).with_model("b", &named("", 1));
        files.check_conversion_with(PairingOptions { part: part.map(str::to_owned), ..Default::default() }).verdict
    };
    let loose = |name: &str| vec![floats(name, &[1], &[1.5])];
    check(&[named("model.", 1), named("optimizer.state.", 5), loose("loss"), loose("cuda_rng_state")], None).is(Passed);
    check(&[named("", 1), named("optimizer.state.", 5), loose("train_state.step")], None).is(Passed);
    check(&[named("", 1), named("optimizer.state.", 5), loose("logit_scale")], None).is(Failed);

    let wrapped = [named("app.model.", 3), named("app.ema.", 1), named("app.optim.state.", 5)];
    check(&wrapped, None).is(Failed).finds(Note, Code::NotChecked, r#"only "app.model" is compared"#);
    check(&wrapped, Some("ema")).is(Passed);
    check(&wrapped, Some("app.ema")).is(Passed);
}

#[test]
fn iq2_may_give_up_a_row_as_it_does_in_gpt2_but_iq3_may_not() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/quant/gguf_grids/model.gguf");
    let checkpoint = Files::default().with("m.gguf", std::fs::read(path).unwrap()).open("m.gguf");
    let sums = Difference { base_squares: 1.0, other_squares: 1.0, gap_squares: 0.18, ..Default::default() };
    let sums = Difference { elements: 1, changed: 1, ..sums };
    let found = Comparison { difference: sums, ruined_mean_square: 2.0, ..Default::default() };
    for (format, is_admitted) in [("IQ2_XXS", true), ("IQ2_XS", true), ("IQ2_S", true), ("IQ3_XXS", false)] {
        let weight = checkpoint.tensors(Side::Other).find(|weight| weight.format == format).unwrap();
        assert_eq!(ErrorBound::of(&weight).unwrap().admits(&found), is_admitted, "{format}");
    }
}
