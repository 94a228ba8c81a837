//! Small quantizers, which round as the real ones do.

use half::{bf16, f16};
use safetensors::Dtype;
use serde_json::json;

use super::support::*;

pub const GROUP: usize = 32;

/// Values that bfloat16 holds, of about the size of trained ones.
pub fn trained(name: &str, shape: &[usize], seed: u64) -> Tensor {
    halves(name, shape, noise(shape.iter().product(), seed).iter().map(|value| value / 20.0))
}

pub fn halves(name: &str, shape: &[usize], values: impl Iterator<Item = f32>) -> Tensor {
    bytes(name, Dtype::BF16, shape, &values.flat_map(|value| bf16::from_f32(value).to_le_bytes()).collect::<Vec<_>>())
}

pub fn values_of(tensor: &Tensor) -> Vec<f32> {
    tensor.data.as_chunks().0.iter().map(|&bytes| bf16::from_le_bytes(bytes).to_f32()).collect()
}

/// `change` is given each value with its row and column.
pub fn changed(tensor: &Tensor, change: impl Fn(f32, usize, usize) -> f32) -> Tensor {
    let width = tensor.shape[tensor.shape.len() - 1];
    let values = values_of(tensor).into_iter().enumerate().map(|(n, value)| change(value, n / width, n % width));
    halves(&tensor.name, &tensor.shape, values)
}

/// A fine-tune that is this `distance` away.
pub fn tuned(tensor: &Tensor, distance: f32) -> Tensor {
    let (width, delta) = (tensor.shape[tensor.shape.len() - 1], noise(tensor.data.len() / 2, 977));
    changed(tensor, |value, row, column| value + distance / 20.0 * delta[row * width + column])
}

fn largest(group: &[f32]) -> f32 {
    group.iter().copied().fold(0.0, |largest, value| if value.abs() > largest.abs() { value } else { largest })
}

/// The codes are chosen before the scale is rounded. A tensor of bytes stands for Q4_0 in [`super::gguf::gguf_file`].
pub fn q4_0(name: &str, shape: &[usize], values: &[f32]) -> Tensor {
    let mut data = Vec::new();
    for block in values.chunks(GROUP) {
        let scale = largest(block) / -8.0;
        let code = |n: usize| ((block[n] / scale + 8.5) as u8).min(15);
        data.extend(f16::from_f32(scale).to_le_bytes());
        data.extend((0..GROUP / 2).map(|n| code(n) | code(n + GROUP / 2) << 4));
    }
    bytes(name, Dtype::U8, shape, &data)
}

pub fn through_q8_0(values: &[f32]) -> Vec<f32> {
    let of_block = |block: &[f32]| {
        let scale = largest(block).abs() / 127.0;
        block.iter().map(|value| (value / scale).round() * f16::from_f32(scale).to_f32()).collect::<Vec<_>>()
    };
    values.chunks(GROUP).flat_map(of_block).collect()
}

/// As llm-compressor does, dividing in bfloat16. `shift` gives the steps by which calibration moves each value.
pub fn int8_moved(tensor: &Tensor, shift: impl Fn(usize) -> f32) -> Vec<Tensor> {
    let (values, round) = (values_of(tensor), |value: f32| bf16::from_f32(value).to_f32());
    let scales: Vec<f32> = values.chunks(GROUP).map(|group| round(largest(group).abs() / 127.5)).collect();
    let code = |(n, value): (usize, &f32)| (round(value / scales[n / GROUP]) + shift(n)).round_ties_even() as i8 as u8;
    let codes: Vec<u8> = values.iter().enumerate().map(code).collect();
    let scale_shape = [tensor.shape[0], tensor.shape[1] / GROUP];
    vec![
        bytes(&tensor.name, Dtype::I8, &tensor.shape, &codes),
        halves(&format!("{}_scale", tensor.name), &scale_shape, scales.into_iter()),
    ]
}

pub fn int8(tensor: &Tensor) -> Vec<Tensor> {
    int8_moved(tensor, |_| 0.0)
}

/// The source in `a`, and in `b` an export whose recipe names these `modifiers`. Without any it has no recipe.
pub fn exported(source: &[Tensor], export: &[Tensor], modifiers: &[&str]) -> Files {
    let weights = json!({
        "num_bits": 8, "type": "int", "symmetric": true, "strategy": "group", "group_size": GROUP, "observer": "minmax",
    });
    let config = json!({ "quantization_config": {
        "quant_method": "compressed-tensors", "format": "int-quantized", "version": "0.12.2",
        "config_groups": { "group_0": { "targets": ["Linear"], "weights": weights } },
    }});
    let files =
        Files::default().with_model("a", source).with_model("b", export).with("b/config.json", config.to_string());
    let recipe: String = modifiers.iter().map(|name| format!("{name}Modifier:\n")).collect();
    if modifiers.is_empty() { files } else { files.with("b/recipe.yaml", recipe) }
}
