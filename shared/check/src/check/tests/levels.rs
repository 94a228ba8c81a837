//! Each quantized value against its own level.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::gguf::gguf_file;
use super::quantizers::*;
use super::support::*;
use crate::quant::Window;
use crate::report::{Cause, Proof, Report};
use crate::request::{ConversionRequest, Task};
use crate::source::Location;
use crate::verdict::Code;
use crate::verdict::Severity::{Error, Note, Warning};
use crate::verdict::Status::{Failed, Incomplete, Passed};

const UP: &str = "model.layers.0.mlp.up_proj.weight";

fn as_gguf(source: &Tensor, quantized: Tensor, metadata: &[(&str, &str)]) -> Files {
    let metadata = [&[("general.architecture", "qwen2")], metadata].concat();
    let file = gguf_file(&metadata, &[Tensor { name: "blk.0.ffn_up.weight".to_owned(), ..quantized }]);
    Files::default().with_model("a", std::slice::from_ref(source)).with("b/model.gguf", file)
}

fn q4_0_of(tensor: &Tensor) -> Tensor {
    q4_0(UP, &tensor.shape, &values_of(tensor))
}

fn proof(report: &Report) -> Option<Proof> {
    rows(report)[0].proof
}

fn vouched(files: &Files) -> Report {
    let [source, converted] = ["a", "b"].map(|path| Location::Dropped(path.to_owned()));
    let (placement, pairing) = Default::default();
    files.run(Task::CheckConversion(ConversionRequest { source, converted, placement, pairing, calibrated: true }))
}

/// As GPTQ leaves them: about half a step off, either way.
fn calibrated(source: &Tensor) -> Vec<Tensor> {
    let moves = noise(source.data.len() / 2, 5);
    int8_moved(source, |n| moves[n] / 2.0)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(20), ..ProptestConfig::default() })]

    #[test]
    fn one_wrong_code_fails_and_is_placed(height in 1..40usize, groups in 1..200usize, seed: u64, spot: usize) {
        let (width, spot) = (groups * GROUP, spot % (height * groups * GROUP));
        let source = trained(UP, &[height, width], seed);
        let [row, column] = [spot / width, spot % width].map(|index| index as u64);
        let place = Window { rows: row..row + 1, columns: column..column + 1 };

        let (mut blocks, mut integers) = (q4_0_of(&source), int8(&source));
        let check = |blocks: &Tensor, integers: &[Tensor]| {
            let both = [as_gguf(&source, blocks.clone(), &[]), exported(std::slice::from_ref(&source), integers, &[])];
            both.map(|files| files.check_conversion())
        };
        for report in check(&blocks, &integers) {
            report.verdict.is(Passed);
            prop_assert_eq!(proof(&report), Some(Proof::Rounded));
        }
        blocks.data[spot / GROUP * 18 + 2 + spot % 16] ^= if spot % GROUP < 16 { 0x02 } else { 0x20 };
        integers[0].data[spot] ^= 0x04;
        for report in check(&blocks, &integers) {
            prop_assert_eq!(wrong(&report), [(UP, Cause::Damaged)]);
            prop_assert_eq!(rows(&report)[0].damage.as_deref(), Some(&place));
        }
    }
}

#[test]
fn a_quantization_of_another_checkpoint_fails_and_tells_how_far_that_is() {
    let base = trained(UP, &[256, 512], 1);
    for distance in [0.01, 0.05, 0.2] {
        let report = as_gguf(&tuned(&base, distance), q4_0_of(&base), &[]).check_conversion();
        let message = &report.verdict.is(Failed).finds(Error, Code::OtherSource, "% away").findings()[0].message;
        let percent: f32 = message.split("about ").nth(1).unwrap().split('%').next().unwrap().parse().unwrap();
        assert!((percent / 100.0 / distance - 1.0).abs() < 0.15, "{message}");
        assert_eq!(wrong(&report), [(UP, Cause::OtherSource)]);
    }
}

#[test]
fn a_zero_scale_fails_unless_its_values_are_too_small_for_any() {
    let source = trained(UP, &[64, 64], 2);
    let mut zeroed = q4_0_of(&source);
    zeroed.data[36 * 7..36 * 8].fill(0);
    let report = as_gguf(&source, zeroed, &[]).check_conversion();
    report.verdict.is(Failed).finds(Error, Code::ConversionMismatch, "lost to a scale of zero, in row 7,");

    // These scales underflow, or are subnormal.
    let faint = changed(&source, |value, row, _| value * 10f32.powi(-(row as i32 % 12)));
    assert_eq!(proof(&as_gguf(&faint, q4_0_of(&faint), &[]).check_conversion()), Some(Proof::Rounded));
}

#[test]
fn a_source_may_be_cast_or_quantized_on_the_way() {
    let source = trained(UP, &[128, 256], 3);
    let twice = q4_0(UP, &source.shape, &through_q8_0(&values_of(&source)));
    let report = as_gguf(&source, twice.clone(), &[]).check_conversion();
    assert_eq!((proof(&report), rows(&report)[0].remark.as_deref()), (Some(Proof::Rounded), Some("by way of Q8_0")));
    as_gguf(&tuned(&source, 0.004), twice, &[]).check_conversion().verdict.is(Failed);

    let wide: Vec<f32> = noise(128 * 256, 3).iter().map(|value| value / 20.0).collect();
    let report = as_gguf(&floats(UP, &source.shape, &wide), q4_0_of(&source), &[]).check_conversion();
    assert_eq!(proof(&report), Some(Proof::Rounded));
}

#[test]
fn an_importance_matrix_leaves_the_oldest_types_only_close() {
    let source = trained(UP, &[64, 256], 4);
    let files = as_gguf(&source, q4_0_of(&tuned(&source, 0.02)), &[("quantize.imatrix.file", "matrix")]);
    let report = files.check_conversion();
    report.verdict.is(Passed).finds(Note, Code::OnlyClose, "A few wrong codes would not be seen");
    assert_eq!(proof(&report), Some(Proof::Close));
}

#[test]
fn misses_all_over_fail_only_where_the_producer_is_known_to_round() {
    let source = [trained(UP, &[64, 256], 5)];
    let moved = calibrated(&source[0]);
    assert_eq!(wrong(&exported(&source, &moved, &["Quantization"]).check_conversion()), [(UP, Cause::OtherSource)]);
    for modifiers in [&[][..], &["Quantization", "Novel"]] {
        let files = exported(&source, &moved, modifiers);
        files.check_conversion().verdict.is(Incomplete).finds(Warning, Code::NotChecked, "--calibrated");
        assert_eq!(proof(&vouched(&files)), Some(Proof::Close));
    }
}

#[test]
fn a_recipe_counts_however_it_was_saved_and_one_that_is_cut_never_passes() {
    let source = [trained(UP, &[64, 256], 5)];
    let with_recipe = |export: &[Tensor], recipe: Vec<u8>| {
        exported(&source, export, &[]).with("b/recipe.yaml", recipe).check_conversion().verdict
    };
    let utf_16 = "\u{feff}stage:\r\n  GPTQModifier: !!python/tuple []".encode_utf16().flat_map(u16::to_le_bytes);
    for recipe in [utf_16.collect(), br#"{"stage": {"modifiers": {"GPTQModifier": {}}}}"#.to_vec()] {
        with_recipe(&calibrated(&source[0]), recipe).is(Passed);
    }
    with_recipe(&int8(&source[0]), b"stage: {GPTQMod".to_vec()).is(Incomplete).finds(
        Warning,
        Code::NotChecked,
        "recipe.yaml",
    );
}

#[test]
fn gptq_is_held_to_its_scales_its_blocks_and_its_mean() {
    let source = [trained(UP, &[64, 512], 6)];
    let check = |export: &[Tensor]| exported(&source, export, &["GPTQ"]).check_conversion();
    assert_eq!(proof(&check(&calibrated(&source[0]))), Some(Proof::Close));
    assert_eq!(wrong(&check(&calibrated(&tuned(&source[0], 0.03)))), [(UP, Cause::OtherSource)]);
    assert_eq!(wrong(&check(&int8_moved(&source[0], |_| 1.0))), [(UP, Cause::Offset)]);

    let mut zeroed = calibrated(&source[0]);
    zeroed[0].data[9 * 512 + 128..][..64].fill(0);
    check(&zeroed).verdict.is(Failed).finds(Error, Code::ConversionMismatch, "in row 9, columns 128 to 191");

    let mut stuck = calibrated(&source[0]);
    stuck[0].data.iter_mut().skip(70).step_by(512).for_each(|code| *code = 0x80);
    check(&stuck).verdict.is(Failed).finds(Error, Code::ConversionMismatch, "rows 0 to 63, column 70");

    // A row with an outlier is moved far all along, and furthest in places.
    let moves = noise(64 * 512, 7);
    let size = |n: usize| {
        if n / 512 != 9 {
            0.5
        } else if n % 512 < 448 {
            60.0
        } else {
            250.0
        }
    };
    check(&int8_moved(&source[0], |n| moves[n] * size(n))).verdict.is(Passed);
}

#[test]
fn a_row_of_zeros_fails_though_a_huge_scale_explains_its_codes() {
    let source = [trained(UP, &[64, 64], 8)];
    let mut export = int8(&source[0]);
    export[0].data[5 * 64..6 * 64].fill(0);
    export[1] = changed(&export[1], |scale, row, _| if row == 5 { 1.0 } else { scale });
    assert_eq!(wrong(&exported(&source, &export, &["Quantization"]).check_conversion()), [(UP, Cause::Damaged)]);
}

#[test]
fn rare_misses_are_damage_if_they_are_far_and_another_source_if_they_are_near() {
    let source = trained(UP, &[256, 256], 9);
    let mut flipped = q4_0_of(&source);
    (0..64).for_each(|n| flipped.data[n * 4 * 8 * 18 + n % 8 * 18 + 5] ^= 0x02);
    assert_eq!(wrong(&as_gguf(&source, flipped, &[]).check_conversion()), [(UP, Cause::Damaged)]);
    let report = as_gguf(&tuned(&source, 0.001), q4_0_of(&source), &[]).check_conversion();
    assert_eq!(wrong(&report), [(UP, Cause::OtherSource)]);
}

#[test]
fn ggufs_small_weights_may_have_passed_through_half_precision_with_the_rest() {
    let (norm, matrix) = (noise(64, 1), trained(UP, &[64, 64], 2));
    let check = |factor: f32| {
        let cast: Vec<f32> = norm.iter().map(|value| half::bf16::from_f32(value * factor).to_f32()).collect();
        let tensors =
            [floats("output_norm.weight", &[64], &cast), q4_0("blk.0.ffn_up.weight", &[64, 64], &values_of(&matrix))];
        let files = Files::default().with_model("a", &[floats("model.norm.weight", &[64], &norm), matrix.clone()]);
        files.with("b/model.gguf", gguf_file(&[("general.architecture", "qwen2")], &tensors)).check_conversion().verdict
    };
    check(1.0).is(Passed);
    check(1.01).is(Failed);
}

#[test]
fn scales_that_clip_fail_though_each_value_has_its_nearest_level() {
    let source = [trained(UP, &[64, 256], 8)];
    let with_scales_times = |factor: f32| {
        let mut export = int8(&source[0]);
        export[1] = changed(&export[1], |scale, _, _| scale * factor);
        let (values, scales) = (values_of(&source[0]), values_of(&export[1]));
        export[0].data = (0..values.len()).map(|n| (values[n] / scales[n / GROUP]).round() as i8 as u8).collect();
        exported(&source, &export, &["Quantization"]).check_conversion().verdict
    };
    with_scales_times(0.5).is(Failed);
    with_scales_times(32.0).is(Incomplete).finds(Warning, Code::NotChecked, "so coarse");
}

/// A Llama with one head and two experts, as GGUF: its queries are permuted, and its experts stacked.
fn merged_to_gguf(merged: &[Tensor; 3]) -> Vec<u8> {
    let queries = values_of(&merged[0]);
    let permuted: Vec<f32> = (0..64 * 64).map(|n| queries[(n / 128 + n / 64 % 2 * 32) * 64 + n % 64]).collect();
    let experts = [values_of(&merged[1]), values_of(&merged[2])].concat();
    let tensors =
        [q4_0("blk.0.attn_q.weight", &[64, 64], &permuted), q4_0("blk.0.ffn_up_exps.weight", &[2, 64, 64], &experts)];
    gguf_file(&[("general.architecture", "llama"), ("llama.attention.head_count", "1")], &tensors)
}

#[test]
fn a_faint_adapter_is_proved_present_or_absent_in_gguf() {
    let modules = ["self_attn.q_proj", "mlp.experts.0.up_proj", "mlp.experts.1.up_proj"];
    let base = [0, 1, 2].map(|n| trained(&format!("model.layers.0.{}.weight", modules[n]), &[64, 64], n as u64 + 1));
    // The delta is 2% of the weights, and a fifth of the format's error.
    let (a, b) = (noise(64, 11), noise(64, 12).iter().map(|value| value / 1000.0).collect::<Vec<_>>());
    let factors = modules[..2].iter().flat_map(|module| {
        let name = |factor| format!("base_model.model.model.layers.0.{module}.lora_{factor}.weight");
        [floats(&name("A"), &[1, 64], &a), floats(&name("B"), &[64, 1], &b)]
    });
    let files = Files::default()
        .with_model("a", &base)
        .with_tensors("lora/adapter_model.safetensors", &factors.collect::<Vec<_>>())
        .with("lora/adapter_config.json", r#"{"peft_type": "LORA", "r": 1, "lora_alpha": 1}"#);
    let check = |strengths: [f32; 3]| {
        let merged =
            [0, 1, 2].map(|n| changed(&base[n], |value, row, column| value + strengths[n] * b[row] * a[column]));
        files.clone().with("b/model.gguf", merged_to_gguf(&merged)).check_merge()
    };

    let right = check([1.0, 1.0, 0.0]);
    right.verdict.is(Passed);
    let details = right.details.comparison().unwrap();
    let delta = details.delta.unwrap();
    assert_eq!(details.proof.unwrap().rounded, 3);
    assert!((delta.kept - 1.0).abs() < 3.0 * delta.standard_error && (3.0..6.0).contains(&delta.noise), "{delta:?}");

    check([0.0, 0.0, 0.0]).verdict.is(Failed).finds(Error, Code::MergeUnchanged, "was not loaded");
    check([1.0, 0.0, 0.0]).verdict.is(Failed).finds(Error, Code::MergeTargetUnchanged, "experts");
    check([0.5, 1.0, 0.0]).verdict.is(Failed).finds(Error, Code::MergeDeltaMismatch, "q_proj");
    check([1.0, 1.0, 1.0]).verdict.is(Failed).finds(Error, Code::TensorChanged, "experts");
}
