//! The converter's transforms, stated here by index arithmetic.

use serde_json::Value;

use super::support::*;
use crate::report::Cause;
use crate::verdict::Code;
use crate::verdict::Severity::{Error, Note, Warning};
use crate::verdict::Status::{Failed, Incomplete, Passed};

fn count(count: usize) -> Vec<u8> {
    (count as u64).to_le_bytes().to_vec()
}

fn text(text: &str) -> Vec<u8> {
    [count(text.len()), text.into()].concat()
}

/// The number of its type, and its bytes. Whole numbers are integers only within a list.
fn typed(value: &Value, is_item: bool) -> (u32, Vec<u8>) {
    match value {
        Value::Number(number) if is_item && number.is_i64() => {
            (5, (number.as_i64().unwrap() as i32).to_le_bytes().into())
        }
        Value::Number(number) => (6, (number.as_f64().unwrap() as f32).to_le_bytes().into()),
        Value::Bool(is_set) => (7, vec![u8::from(*is_set)]),
        Value::Array(items) => {
            let (kinds, bytes): (Vec<u32>, Vec<_>) = items.iter().map(|item| typed(item, true)).unzip();
            (9, [kinds.first().unwrap_or(&8).to_le_bytes().into(), count(items.len()), bytes.concat()].concat())
        }
        other => (8, text(other.as_str().unwrap())),
    }
}

/// A GGUF file of float32 tensors, and of Q4_0 where they are bytes. Metadata that reads as JSON has that type.
pub fn gguf_file(metadata: &[(&str, &str)], tensors: &[Tensor]) -> Vec<u8> {
    let mut file = [b"GGUF\x03\0\0\0".to_vec(), count(tensors.len()), count(metadata.len())].concat();
    for (key, value) in metadata {
        let (kind, bytes) = typed(&serde_json::from_str(value).unwrap_or(Value::from(*value)), false);
        file.extend([text(key), kind.to_le_bytes().into(), bytes].concat());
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

/// `metadata` with `changes`, of which an empty one removes its key.
pub fn changed<'a>(metadata: &[(&'a str, &'a str)], changes: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
    let kept = metadata.iter().filter(|(key, _)| changes.iter().all(|(own, _)| own != key));
    kept.chain(changes).filter(|(_, value)| !value.is_empty()).copied().collect()
}

pub fn converted(source: &[Tensor], metadata: &[(&str, &str)], tensors: &[Tensor]) -> Files {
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
    let metadata = [("general.architecture", "deepseek2")];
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
    let files = converted(&source, &[("general.architecture", "gemma3")], &file);
    files.check_conversion().verdict.is(Incomplete).finds(Warning, Code::NotChecked, "they may be in use");

    let with_tokens = |tokens: &[&str]| {
        let (words, listed) =
            (tokens.join("\n"), serde_json::json!(tokens.iter().map(|it| format!("▁{it}")).collect::<Vec<_>>()));
        let listed = listed.to_string();
        let metadata =
            [("general.architecture", "gemma3"), ("tokenizer.ggml.model", "bert"), ("tokenizer.ggml.tokens", &listed)];
        converted(&source, &metadata, &file).with("a/vocab.txt", words).check_conversion()
    };
    with_tokens(&["a", "b", "c", "d", "e"]).verdict.is(Passed);
    assert_eq!(wrong(&with_tokens(&["a", "b", "c", "d", "e", "f"])).len(), 1);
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
    let unchanged = check(floats("blk.0.attn_q.weight", &[16, 16], &values));
    unchanged.verdict.is(Incomplete).finds(Warning, Code::NotChecked, "may have had to change");
    let permuted = gathered("blk.0.attn_q.weight", &[16, 16], &values, |n| n ^ 16);
    check(permuted).verdict.is(Incomplete).finds(Warning, Code::NotChecked, "may intend");
    assert_eq!(wrong(&check(floats("blk.0.attn_q.weight", &[16, 16], &[0.0; 256]))), [(name, Cause::Zeroed)]);
}

#[test]
fn an_unlisted_architecture_is_not_failed_for_its_names() {
    let source = [weight("model.norm.weight", &[4], 0), weight("model.layers.0.mlp.up_proj.weight", &[4, 4], 1)];
    let file = [weight("output_norm.weight", &[4], 0), weight("blk.0.ffn_new.weight", &[4, 4], 1)];
    converted(&source, &[("general.architecture", "future")], &file).check_conversion().verdict.is(Incomplete);
    converted(&source, &[("general.architecture", "qwen2")], &file).check_conversion().verdict.is(Failed);
}

#[test]
fn granites_rotary_rows_must_be_reordered_and_mistrals_own_must_not() {
    let values = noise(16, 1);
    let metadata = [("general.architecture", "granite"), ("granite.attention.head_count", "2")];
    let check = |name: &str, order: [usize; 8]| {
        let file = [gathered("blk.0.attn_q.weight", &[8, 2], &values, |n| order[n / 2] * 2 + n % 2)];
        converted(&[floats(name, &[8, 2], &values)], &metadata, &file).check_conversion().verdict
    };
    let (reordered, unchanged) = ([0, 2, 1, 3, 4, 6, 5, 7], [0, 1, 2, 3, 4, 5, 6, 7]);
    check("model.layers.0.self_attn.q_proj.weight", reordered).is(Passed);
    check("model.layers.0.self_attn.q_proj.weight", unchanged).is(Failed);
    check("layers.0.attention.wq.weight", unchanged).is(Passed);
    check("layers.0.attention.wq.weight", reordered).is(Failed);
}

#[test]
fn the_decay_of_qwen35_is_tiled_and_exponentiated() {
    let logs = [0.0, 0.25, 0.5, 0.75];
    let metadata =
        [("general.architecture", "qwen35"), ("qwen35.ssm.group_count", "2"), ("qwen35.ssm.time_step_rank", "4")];
    let check = |decays: [f32; 4]| {
        let source = [floats("model.layers.0.linear_attn.A_log", &[4], &logs)];
        converted(&source, &metadata, &[floats("blk.0.ssm_a", &[4], &decays)]).check_conversion().verdict
    };
    check([0, 2, 1, 3].map(|head| -logs[head].exp())).is(Passed);
    check(logs.map(|log| -log.exp())).is(Failed);
    check([0, 2, 1, 3].map(|head| logs[head])).is(Failed);
}

#[test]
fn only_layers_that_predict_further_tokens_may_be_dropped() {
    let norm = |layer: usize| weight(&format!("model.layers.{layer}.input_layernorm.weight"), &[2], layer);
    let file = [weight("blk.0.attn_norm.weight", &[2], 0)];
    let check =
        |source: &[Tensor]| converted(source, &[("general.architecture", "glm4moe")], &file).check_conversion().verdict;
    check(&[norm(0), norm(1), weight("model.layers.1.eh_proj.weight", &[2], 0)]).is(Passed);
    check(&[norm(0), weight("mtp.fc.weight", &[2], 0)]).is(Passed);
    check(&[norm(0), norm(1)]).is(Failed);
}

#[test]
fn the_file_of_a_tower_and_a_lora_are_said_not_to_be_checked() {
    let (source, file) = ([weight("visual.merger.mlp.0.weight", &[2], 0)], [weight("mm.0.weight", &[2], 0)]);
    let tower = converted(&source, &[("general.architecture", "clip")], &file).check_conversion();
    tower.verdict.is(Incomplete).finds(Warning, Code::NotChecked, "(mmproj) is not compared");
    let lora =
        converted(&source, &[("general.architecture", "llama"), ("general.type", "adapter")], &file).check_conversion();
    lora.verdict.is(Incomplete).finds(Warning, Code::NotChecked, "a LoRA in GGUF is not compared");
}

#[test]
fn peek_finds_what_llama_cpp_would_refuse() {
    let tensors = ["token_embd", "output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]
        .map(|module| weight(&format!("{module}.weight"), if module == "token_embd" { &[2, 4] } else { &[4] }, 0));
    let metadata = [
        ("general.architecture", "qwen2"),
        ("qwen2.block_count", "1"),
        ("tokenizer.ggml.model", "gpt2"),
        ("tokenizer.ggml.pre", "qwen2"),
        ("tokenizer.ggml.tokens", r#"["a", "aa"]"#),
        ("tokenizer.ggml.merges", r#"["a a"]"#),
    ];
    let peek = |changes, tensors| {
        Files::default().with("m.gguf", gguf_file(&changed(&metadata, changes), tensors)).peek("m.gguf")
    };
    peek(&[], &tensors).is(Passed).is_quiet();
    peek(&[], &tensors[..3]).is(Failed).finds(Error, Code::ConfigMismatch, "no block has ffn_norm");
    peek(&[("tokenizer.ggml.merges", "")], &tensors).is(Failed).finds(Error, Code::ConfigMismatch, "merges");
    peek(&[("tokenizer.ggml.pre", "")], &tensors).is(Passed).finds(Warning, Code::ConfigMismatch, "tokenizer.ggml.pre");
}
