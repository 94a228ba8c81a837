//! A small Llama and its Q8_0 conversion, in which one layer's keys were not reordered for rotary embeddings.

use std::path::{Path, PathBuf};

use anyhow::Result;
use half::{bf16, f16};
use serde_json::json;

use super::Files;
use super::tensors::{self, Dice, Tensor};

const LAYERS: usize = 4;
const WIDTH: usize = 128;
const HEADS: usize = 4;
const VOCABULARY: usize = 256;
const WRONG_WEIGHT: &str = "blk.2.attn_k.weight";

/// Each module of a layer in Transformers and in GGUF, and whether it is a norm.
const MODULES: [(&str, &str, bool); 9] = [
    ("input_layernorm", "attn_norm", true),
    ("self_attn.q_proj", "attn_q", false),
    ("self_attn.k_proj", "attn_k", false),
    ("self_attn.v_proj", "attn_v", false),
    ("self_attn.o_proj", "attn_output", false),
    ("post_attention_layernorm", "ffn_norm", true),
    ("mlp.gate_proj", "ffn_gate", false),
    ("mlp.up_proj", "ffn_up", false),
    ("mlp.down_proj", "ffn_down", false),
];

// GGUF's numbers for the types of its tensors and of its metadata.
const F32: u32 = 0;
const Q8_0: u32 = 8;
const UINT32: u32 = 4;
const STRING: u32 = 8;
const ALIGNMENT: usize = 32;

/// Writes both under `folder`, and returns the folder of the source.
pub fn add(files: &mut Files, folder: &Path) -> Result<PathBuf> {
    let mut dice = Dice(4);
    let mut weights =
        vec![("token_embd".to_owned(), Tensor::random("model.embed_tokens.weight", &[VOCABULARY, WIDTH], &mut dice))];
    for layer in 0..LAYERS {
        for (module, in_gguf, is_norm) in MODULES {
            let name = format!("model.layers.{layer}.{module}.weight");
            let tensor = if is_norm { norm(name, &mut dice) } else { Tensor::random(name, &[WIDTH, WIDTH], &mut dice) };
            weights.push((format!("blk.{layer}.{in_gguf}"), tensor));
        }
    }
    weights.push(("output_norm".to_owned(), norm("model.norm.weight".to_owned(), &mut dice)));

    let source = folder.join("source");
    let config = json!({
        "architectures": ["LlamaForCausalLM"], "model_type": "llama", "tie_word_embeddings": true,
        "num_hidden_layers": LAYERS, "hidden_size": WIDTH, "num_attention_heads": HEADS, "vocab_size": VOCABULARY,
    });
    files.put_json(source.join("config.json"), &config);
    files.put(folder.join("model-Q8_0.gguf"), &convert(&weights));
    let tensors: Vec<Tensor> = weights.into_iter().map(|(_, tensor)| tensor).collect();
    files.put(source.join("model.safetensors"), &tensors::serialize(&tensors)?);
    Ok(source)
}

fn norm(name: String, dice: &mut Dice) -> Tensor {
    let values: Vec<f32> = dice.weights(WIDTH, 0.1).iter().map(|value| 1.0 + value).collect();
    Tensor::bf16(name, &[WIDTH], &values)
}

fn convert(weights: &[(String, Tensor)]) -> Vec<u8> {
    let numbers =
        [("llama.block_count", LAYERS), ("llama.embedding_length", WIDTH), ("llama.attention.head_count", HEADS)];
    let mut header = [&b"GGUF"[..], &3u32.to_le_bytes(), &length(weights.len()), &length(1 + numbers.len())].concat();
    header.extend([text("general.architecture"), STRING.to_le_bytes().into(), text("llama")].concat());
    for (key, value) in numbers {
        header.extend([text(key), UINT32.to_le_bytes().into(), (value as u32).to_le_bytes().into()].concat());
    }
    let mut data = Vec::new();
    for (module, tensor) in weights {
        let name = format!("{module}.weight");
        let mut values: Vec<f32> =
            tensor.data.as_chunks().0.iter().map(|&bits| bf16::from_le_bytes(bits).to_f32()).collect();
        if (module.ends_with("attn_q") || module.ends_with("attn_k")) && name != WRONG_WEIGHT {
            values = in_rotary_order(&values);
        }
        let is_matrix = tensor.shape.len() == 2;
        header.extend(text(&name));
        header.extend((tensor.shape.len() as u32).to_le_bytes());
        header.extend(tensor.shape.iter().rev().flat_map(|&size| length(size)));
        header.extend(if is_matrix { Q8_0 } else { F32 }.to_le_bytes());
        header.extend(length(data.len()));
        data.extend(if is_matrix {
            quantize(&values)
        } else {
            values.iter().flat_map(|value| value.to_le_bytes()).collect()
        });
        data.resize(data.len().next_multiple_of(ALIGNMENT), 0);
    }
    header.resize(header.len().next_multiple_of(ALIGNMENT), 0);
    [header, data].concat()
}

fn length(count: usize) -> [u8; 8] {
    (count as u64).to_le_bytes()
}

fn text(words: &str) -> Vec<u8> {
    [&length(words.len()), words.as_bytes()].concat()
}

/// Interleaves the two halves of each head's rows.
fn in_rotary_order(values: &[f32]) -> Vec<f32> {
    let interleave = |head: &[f32]| -> Vec<f32> {
        let (first, second) = head.split_at(head.len() / 2);
        first.chunks(WIDTH).zip(second.chunks(WIDTH)).flat_map(|(a, b)| [a, b].concat()).collect()
    };
    values.chunks(values.len() / HEADS).flat_map(interleave).collect()
}

/// Each block of 32 values is a half-precision scale and a byte for each value.
fn quantize(values: &[f32]) -> Vec<u8> {
    let mut blocks = Vec::new();
    for block in values.chunks(32) {
        let scale = block.iter().fold(0.0, |largest, value| value.abs().max(largest)) / 127.0;
        blocks.extend(f16::from_f32(scale).to_le_bytes());
        blocks.extend(block.iter().map(|value| (value / scale).round() as i8 as u8));
    }
    blocks
}
