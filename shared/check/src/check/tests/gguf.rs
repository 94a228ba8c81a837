//! The converter's transforms, stated here by index arithmetic.

use super::support::*;
use crate::report::Cause;
use crate::verdict::Code;
use crate::verdict::Severity::{Note, Warning};
use crate::verdict::Status::{Failed, Incomplete, Passed};

/// A GGUF file of float32 tensors, and of Q4_0 where they are bytes. Metadata that reads as a number is stored as a float.
pub fn gguf_file(metadata: &[(&str, &str)], tensors: &[Tensor]) -> Vec<u8> {
    let count = |count: usize| (count as u64).to_le_bytes().to_vec();
    let text = |text: &str| [count(text.len()), text.into()].concat();
    let mut file = [b"GGUF\x03\0\0\0".to_vec(), count(tensors.len()), count(metadata.len())].concat();
    for (key, value) in metadata {
        let typed = match value.parse::<f32>() {
            Ok(number) => [6u32.to_le_bytes(), number.to_le_bytes()].concat(),
            Err(_) => [8u32.to_le_bytes().into(), text(value)].concat(),
        };
        file.extend([text(key), typed].concat());
    }
    let mut data = Vec::new();
    for tensor in tensors {
        let shape = tensor.shape.iter().rev().flat_map(|&size| count(size)).collect();
        file.extend(
            [
                text(&tensor.name),
                (tensor.shape.len() as u32).to_le_bytes().into(),
                shape,
                vec![if tensor.dtype == safetensors::Dtype::U8 { 2 } else { 0 }, 0, 0, 0],
                count(data.len()),
            ]
            .concat(),
        );
        data.extend(&tensor.data);
        data.resize(data.len().next_multiple_of(32), 0);
    }
    file.resize(file.len().next_multiple_of(32), 0);
    [file, data].concat()
}

fn converted(source: &[Tensor], metadata: &[(&str, &str)], tensors: &[Tensor]) -> Files {
    Files::default().with_model("a", source).with("b/model.gguf", gguf_file(metadata, tensors))
}

/// A tensor whose value at each position is the source's value at `place`.
fn gathered(name: &str, shape: &[usize], source: &[f32], place: impl Fn(usize) -> usize) -> Tensor {
    floats(name, shape, &(0..shape.iter().product()).map(|n| source[place(n)]).collect::<Vec<_>>())
}

#[test]
fn deepseeks_latent_attention_is_split_by_head_and_its_prediction_layer_dropped() {
    // Two heads, each with three rows of keys and two of values, of rank four.
    let values = noise(40, 1);
    let source = [
        floats("model.layers.0.self_attn.kv_b_proj.weight", &[10, 4], &values),
        weight("model.layers.1.eh_proj.weight", &[2], 0),
    ];
    let keys = gathered("blk.0.attn_k_b.weight", &[2, 4, 3], &values, |n| (n / 12 * 5 + n % 3) * 4 + n % 12 / 3);
    let of_values = |first_row| {
        gathered("blk.0.attn_v_b.weight", &[2, 2, 4], &values, move |n| (n / 8 * 5 + first_row) * 4 + n % 8)
    };
    let metadata = [("general.architecture", "deepseek2"), ("deepseek2.block_count", "1")];
    converted(&source, &metadata, &[keys.clone(), of_values(3)]).diff(&[]).verdict.is(Passed).finds(
        Note,
        Code::NotChecked,
        "eh_proj",
    );
    converted(&source, &metadata, &[keys, of_values(2)]).check_conversion().verdict.is(Failed);
}

#[test]
fn gpt_oss_experts_are_transposed_and_interleaved() {
    let (weights, biases) = (noise(24, 1), noise(8, 2));
    let name = |parameter| format!("model.layers.0.mlp.experts.{parameter}");
    let source =
        [floats(&name("gate_up_proj"), &[2, 3, 4], &weights), floats(&name("gate_up_proj_bias"), &[2, 4], &biases)];
    let half = |(stack, parity): (&str, usize)| {
        let weight = gathered(&format!("blk.0.{stack}.weight"), &[2, 2, 3], &weights, |n| {
            n / 6 * 12 + n % 3 * 4 + n % 6 / 3 * 2 + parity
        });
        [weight, gathered(&format!("blk.0.{stack}.bias"), &[2, 2], &biases, |n| n * 2 + parity)]
    };
    let file = |parities: [usize; 2]| {
        ["ffn_gate_exps", "ffn_up_exps"].into_iter().zip(parities).flat_map(half).collect::<Vec<_>>()
    };
    converted(&source, &[("general.architecture", "gpt-oss")], &file([0, 1])).diff(&[]).verdict.is(Passed);
    converted(&source, &[("general.architecture", "gpt-oss")], &file([1, 0])).diff(&[]).verdict.is(Failed);
}

#[test]
fn gemma3_raises_its_norms_cuts_its_padding_tokens_and_drops_its_vision_tower() {
    let (embedding, norm) = (noise(12, 1), [0.5, -0.25]);
    let source = [
        floats("language_model.model.embed_tokens.weight", &[6, 2], &embedding),
        floats("language_model.model.layers.0.post_attention_layernorm.weight", &[2], &norm),
        weight("vision_tower.vision_model.encoder.layers.0.mlp.fc1.weight", &[2], 0),
    ];
    let file = [
        floats("token_embd.weight", &[5, 2], &embedding[..10]),
        floats("blk.0.post_attention_norm.weight", &[2], &[1.5, 0.75]),
    ];
    converted(&source, &[("general.architecture", "gemma3")], &file).check_conversion().verdict.is(Passed);
}

#[test]
fn joined_attention_is_compared_part_by_part() {
    let parts = [("q", 4, 1), ("k", 2, 2), ("v", 2, 3)];
    let source = parts.map(|(part, rows, seed)| {
        floats(&format!("model.layers.0.self_attn.{part}_proj.weight"), &[rows, 3], &noise(rows * 3, seed))
    });
    let joined = floats("blk.0.attn_qkv.weight", &[8, 3], &parts.map(|(_, rows, seed)| noise(rows * 3, seed)).concat());
    converted(&source, &[("general.architecture", "qwen3")], &[joined]).diff(&[]).verdict.is(Passed);
}

#[test]
fn an_unknown_converter_may_intend_a_permutation_but_not_zeros() {
    let (name, values) = ("model.layers.0.self_attn.q_proj.weight", noise(256, 1));
    let check = |tensor: Tensor| {
        converted(&[floats(name, &[16, 16], &values)], &[("general.architecture", "future")], &[tensor])
            .check_conversion()
    };
    check(floats("blk.0.attn_q.weight", &[16, 16], &values)).verdict.is(Passed);
    let permuted = gathered("blk.0.attn_q.weight", &[16, 16], &values, |n| n ^ 16);
    check(permuted).verdict.is(Incomplete).finds(Warning, Code::NotChecked, "may intend");
    assert_eq!(wrong(&check(floats("blk.0.attn_q.weight", &[16, 16], &[0.0; 256]))), [(name, Cause::Zeroed)]);
}

#[test]
fn settings_are_compared_by_meaning_with_both_values() {
    let config = r#"{"rms_norm_eps": 1e-06, "rope_theta": 500000.0, "eos_token_id": [1, 2], "pad_token_id": 0}"#;
    let with = |setting: (&'static str, &'static str)| {
        let mut metadata = vec![
            ("general.architecture", "qwen2"),
            ("qwen2.attention.layer_norm_rms_epsilon", "1e-6"),
            ("qwen2.rope.freq_base", "500000"),
            ("tokenizer.ggml.model", "gpt2"),
            ("tokenizer.ggml.eos_token_id", "2"),
            ("tokenizer.chat_template", "{{ messages }}"),
        ];
        metadata.retain(|(key, _)| *key != setting.0);
        metadata.push(setting);
        let files =
            converted(&[weight("model.norm.weight", &[2], 0)], &metadata, &[weight("output_norm.weight", &[2], 0)]);
        files.with("a/config.json", config).with("a/chat_template.jinja", "{{ messages }}\n").diff(&[]).verdict
    };
    assert!(
        with(("general.name", "right"))
            .is(Passed)
            .findings()
            .iter()
            .all(|finding| finding.code != Code::SettingChanged)
    );
    with(("qwen2.rope.freq_base", "10000")).is(Passed).finds(
        Warning,
        Code::SettingChanged,
        "is 500000 in the base and 10000",
    );
    with(("qwen2.rope.scaling.type", "yarn")).finds(Warning, Code::SettingChanged, "none in the base and yarn");
    with(("tokenizer.ggml.eos_token_id", "7")).finds(Warning, Code::SettingChanged, "1 or 2 in the base and 7");
    with(("tokenizer.ggml.padding_token_id", "7")).finds(Note, Code::SettingChanged, "padding");
    with(("tokenizer.chat_template", "other")).finds(Warning, Code::SettingChanged, "chat template");
}
