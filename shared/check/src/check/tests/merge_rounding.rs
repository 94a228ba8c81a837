//! Merges computed here as libraries compute them, with each of their roundings.

use half::bf16;
use safetensors::Dtype;

use super::support::*;
use crate::verdict::Severity::{Error, Warning};
use crate::verdict::Status::{Failed, Incomplete, Passed};
use crate::verdict::{Code, Verdict};

const RANK: usize = 8;
const SCALE: f32 = 2.0;

type Rounding = fn(f32) -> f32;
const EXACT: Rounding = |value| value;
const BF16: Rounding = |value| bf16::from_f32(value).to_f32();

/// Values of about this `size` that use all their bits, in a bell-shaped distribution.
fn noise(count: usize, size: f32, mut state: u64) -> Vec<f32> {
    let mut uniform = move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    (0..count).map(|_| size * (uniform() + uniform() + uniform())).collect()
}

fn in_bf16(name: &str, shape: &[usize], values: &[f32]) -> Tensor {
    let data: Vec<u8> = values.iter().flat_map(|&value| bf16::from_f32(value).to_le_bytes()).collect();
    bytes(name, Dtype::BF16, shape, &data)
}

/// One module `q` in BF16, with a row for each output, and its adapter in F32.
struct Module {
    size: [usize; 2],
    base: Vec<f32>,
    a: Vec<f32>,
    b: Vec<f32>,
    magnitudes: Option<Vec<f32>>,
}

impl Module {
    fn new([outputs, inputs]: [usize; 2], factor_size: f32) -> Self {
        let base = noise(outputs * inputs, 0.02, 1).into_iter().map(BF16).collect();
        let (a, b) = (noise(RANK * inputs, factor_size, 2), noise(outputs * RANK, factor_size, 3));
        Self { size: [outputs, inputs], base, a, b, magnitudes: None }
    }

    /// With magnitudes within a few hundredths of the norms, as training leaves them.
    fn with_dora(self) -> Self {
        let (sums, changes) = (self.merged(EXACT), noise(self.size[0], 0.02, 4));
        let magnitudes = sums.chunks(self.size[1]).zip(changes).map(|(row, change)| norm(row) * (1.0 + change));
        Self { magnitudes: Some(magnitudes.collect()), ..self }
    }

    /// The merged values, if the adapter's tensors and every step from them are rounded by `round`.
    fn merged(&self, round: Rounding) -> Vec<f32> {
        let inputs = self.size[1];
        let value = |(n, base): (usize, &f32)| {
            let term = |k: usize| round(self.b[n / inputs * RANK + k]) * round(self.a[k * inputs + n % inputs]);
            round(base + round(SCALE * round((0..RANK).map(term).sum())))
        };
        let mut values: Vec<f32> = self.base.iter().enumerate().map(value).collect();
        for (row, &magnitude) in values.chunks_mut(inputs).zip(self.magnitudes.iter().flatten()) {
            let gain = round(round(magnitude) / round(norm(row)));
            row.iter_mut().for_each(|value| *value *= gain);
        }
        values
    }

    /// The base and the adapter. The factors of a convolution have the axes of its `kernel` too.
    fn files(&self, base: Tensor, kernel: &[usize]) -> Files {
        let ([outputs, inputs], name) = (self.size, |role| format!("base_model.model.q.lora_{role}"));
        let of_a = [&[RANK, inputs / kernel.iter().product::<usize>()], kernel].concat();
        let of_b = [vec![outputs, RANK], vec![1; kernel.len()]].concat();
        let mut adapter = vec![floats(&name("A.weight"), &of_a, &self.a), floats(&name("B.weight"), &of_b, &self.b)];
        adapter.extend(self.magnitudes.iter().map(|values| floats(&name("magnitude_vector"), &[outputs], values)));
        let config =
            serde_json::json!({ "r": RANK, "lora_alpha": SCALE * RANK as f32, "use_dora": self.magnitudes.is_some() });
        let files = Files::default().with_model("a", &[base]).with("lora/adapter_config.json", config.to_string());
        files.with_tensors("lora/adapter_model.safetensors", &adapter)
    }

    fn check(&self, merged: &[f32]) -> Verdict {
        let files = self.files(in_bf16("q.weight", &self.size, &self.base), &[]);
        files.with_model("b", &[in_bf16("q.weight", &self.size, merged)]).check_merge().verdict
    }
}

fn norm(row: &[f32]) -> f32 {
    row.iter().map(|value| value * value).sum::<f32>().sqrt()
}

#[test]
fn an_adapter_may_be_rounded_on_loading_but_one_wrong_value_still_fails() {
    for module in [Module::new([48, 80], 0.03), Module::new([48, 80], 0.03).with_dora()] {
        for round in [EXACT, BF16] {
            let mut merged = module.merged(round);
            module.check(&merged).is(Passed);
            merged[100] += 0.002;
            module.check(&merged).is(Failed).finds(Error, Code::MergeDeltaMismatch, "1 value beyond");
        }
    }
}

#[test]
fn dora_merged_as_plain_lora_or_without_its_magnitudes_is_not_passed() {
    let (lora, dora) = (Module::new([48, 80], 0.03), Module::new([48, 80], 0.03).with_dora());
    dora.check(&lora.merged(EXACT)).is(Failed).finds(Error, Code::MergeDeltaMismatch, "");

    let files = lora.files(in_bf16("q.weight", &lora.size, &lora.base), &[]);
    let files = files.with("lora/adapter_config.json", r#"{"lora_alpha": 16, "use_dora": true}"#);
    let report = files.with_model("b", &[in_bf16("q.weight", &lora.size, &lora.merged(EXACT))]).check_merge();
    report.verdict.is(Incomplete).finds(Warning, Code::NotChecked, "no lora_magnitude_vector");
}

#[test]
fn dora_scales_the_columns_of_a_transposed_weight() {
    // It is longer than a tile is wide, so that each norm is summed over several tiles.
    let [outputs, inputs] = [3, 2100];
    let module = Module::new([outputs, inputs], 0.03).with_dora();
    let transposed = |values: &[f32]| {
        let values: Vec<f32> = (0..values.len()).map(|n| values[n % outputs * inputs + n / outputs]).collect();
        floats("q.weight", &[inputs, outputs], &values)
    };
    let check = |merged: &[f32]| {
        module.files(transposed(&module.base), &[]).with_model("b", &[transposed(merged)]).check_merge().verdict
    };
    check(&module.merged(EXACT)).is(Passed);
    check(&module.merged(EXACT).iter().map(|value| value * 1.0001).collect::<Vec<_>>()).is(Failed);
}

#[test]
fn a_convolution_is_flattened_after_its_outputs() {
    for module in [Module::new([12, 12], 0.03), Module::new([5, 12], 0.03).with_dora()] {
        for kernel in [&[3][..], &[1], &[3, 2]] {
            let shape = [&[module.size[0], 12 / kernel.iter().product::<usize>()], kernel].concat();
            let files = module.files(floats("q.weight", &shape, &module.base), kernel);
            let check =
                |merged: &[f32]| files.clone().with_model("b", &[floats("q.weight", &shape, merged)]).check_merge();
            let mut merged = module.merged(EXACT);
            check(&merged).verdict.is(Passed);
            merged.swap(0, 1);
            check(&merged).verdict.is(Failed).finds(Error, Code::MergeDeltaMismatch, "");
        }
    }
}

#[test]
fn a_delta_that_leaves_most_values_unchanged_is_reported() {
    let (faint, clear) = (Module::new([48, 80], 0.0022), Module::new([48, 80], 0.03));
    faint.check(&faint.merged(EXACT)).is(Passed).finds(Warning, Code::MergeRoundedAway, "in 1 of 1 target");
    assert_eq!(clear.check(&clear.merged(EXACT)).findings(), []);
}

/// `values` as the weight of `module`, in INT8 with a scale for each row and codes up to `largest`.
fn quantized(module: &str, [rows, columns]: [usize; 2], values: &[f32], largest: f32) -> Vec<Tensor> {
    let scale_of = |row: &[f32]| row.iter().fold(0.0, |most: f32, value| most.max(value.abs())) / largest;
    let scales: Vec<f32> = values.chunks(columns).map(scale_of).collect();
    let codes: Vec<u8> = (0..values.len()).map(|n| (values[n] / scales[n / columns]).round() as i8 as u8).collect();
    vec![
        bytes(&format!("{module}.weight"), Dtype::I8, &[rows, columns], &codes),
        floats(&format!("{module}.weight_scale"), &[rows, 1], &scales),
    ]
}

impl Module {
    fn check_quantized(&self, merged: &[f32]) -> Verdict {
        let files = self.files(in_bf16("q.weight", &self.size, &self.base), &[]);
        files.with_model("b", &quantized("q", self.size, merged, 127.0)).check_merge().verdict
    }
}

#[test]
fn a_quantized_merge_must_show_its_delta_though_each_value_hides_it() {
    // The delta is about half of the error that quantizing makes.
    let module = Module::new([128, 256], 0.003);
    let merged = module.merged(EXACT);
    let at_strength = |strength: f32| {
        let values: Vec<f32> =
            module.base.iter().zip(&merged).map(|(base, full)| base + strength * (full - base)).collect();
        module.check_quantized(&values)
    };
    at_strength(1.0).is(Passed);
    at_strength(0.0).is(Failed).finds(Error, Code::MergeUnchanged, "not merged");
    at_strength(0.5).is(Failed).finds(Error, Code::MergeDeltaMismatch, "times the strength");
    at_strength(2.0).is(Failed).finds(Error, Code::MergeDeltaMismatch, "times the strength");
    module.check_quantized(&noise(128 * 256, 0.02, 9)).is(Failed).finds(Error, Code::MergeDeltaMismatch, "further off");

    let dora = Module::new([128, 256], 0.003).with_dora();
    dora.check_quantized(&dora.merged(EXACT)).is(Passed);
    dora.check_quantized(&merged).is(Failed);
}

#[test]
fn a_delta_that_quantizing_hides_or_undoes_is_not_checked() {
    let faint = Module::new([16, 32], 0.001);
    faint.check_quantized(&faint.merged(EXACT)).is(Incomplete).finds(Warning, Code::NotChecked, "too faint");

    let mut module = Module::new([128, 256], 0.002);
    let base = quantized("q", module.size, &module.base, 127.0);
    let scale = |row: usize| f32::from_le_bytes(base[1].data.as_chunks().0[row]);
    module.base = base[0].data.iter().enumerate().map(|(n, &code)| f32::from(code as i8) * scale(n / 256)).collect();
    let files = module.files(base[0].clone(), &[]).with_model("a", &base);
    let report =
        files.clone().with_model("b", &quantized("q", module.size, &module.merged(EXACT), 127.0)).check_merge();
    report.verdict.is(Incomplete).finds(Warning, Code::NotChecked, "too faint");
    files.with_model("b", &base).check_merge().verdict.is(Failed).finds(Error, Code::MergeUnchanged, "");
}

#[test]
fn an_untouched_weight_may_differ_only_as_its_format_explains() {
    let (module, other) = (Module::new([16, 32], 0.03), noise(16 * 32, 0.02, 5));
    let (size, target) = (module.size, floats("q.weight", &module.size, &module.merged(EXACT)));
    let base = [floats("q.weight", &size, &module.base), floats("k.weight", &size, &other)];
    let check = |largest_code| {
        let merged = [quantized("k", size, &other, largest_code), vec![target.clone()]].concat();
        module.files(base[0].clone(), &[]).with_model("a", &base).with_model("b", &merged).check_merge().verdict
    };
    check(127.0).is(Passed);
    check(7.0).is(Incomplete).finds(Warning, Code::NotChecked, "so coarse");
    check(300.0).is(Failed).finds(Error, Code::TensorChanged, "k: 1 of 1");
}
