//! A LoRA adapter merged into its base by a script that re-shards, and drops the `mtp` head.

use std::path::{Path, PathBuf};

use anyhow::Result;
use half::bf16;
use serde_json::{Map, json};
use shardlens_shared::manifest::Windows;

use super::Files;
use super::tensors::{self, Dice, Tensor};

const LAYERS: usize = 6;
const WIDTH: usize = 192;
const RANK: usize = 4;
const ALPHA: usize = 8;

/// The weight with `b · a` added at the adapter's scale.
fn merged(base: &Tensor, a: &[f32], b: &[f32]) -> Tensor {
    let weights = base.data.as_chunks().0.iter().enumerate().map(|(n, &bits)| {
        let delta: f32 = (0..RANK).map(|r| b[n / WIDTH * RANK + r] * a[r * WIDTH + n % WIDTH]).sum();
        bf16::from_le_bytes(bits).to_f32() + delta * (ALPHA / RANK) as f32
    });
    Tensor::bf16(&base.name, &base.shape, &weights.collect::<Vec<_>>())
}

pub fn add(files: &mut Files, folder: &Path) -> Result<PathBuf> {
    let mut dice = Dice(3);
    let mut base = vec![Tensor::random("model.embed_tokens.weight", &[800, WIDTH], &mut dice)];
    let (mut out, mut adapter) = (base.clone(), Vec::new());
    for layer in 0..LAYERS {
        for part in [
            "self_attn.q_proj",
            "self_attn.k_proj",
            "self_attn.v_proj",
            "self_attn.o_proj",
            "mlp.up_proj",
            "mlp.down_proj",
        ] {
            let module = format!("model.layers.{layer}.{part}");
            let weight = Tensor::random(format!("{module}.weight"), &[WIDTH, WIDTH], &mut dice);
            if part.ends_with("q_proj") || part.ends_with("v_proj") {
                let (a, b) = (dice.weights(RANK * WIDTH, 0.05), dice.weights(WIDTH * RANK, 0.004 * (layer + 2) as f32));
                adapter.push(Tensor::f32(format!("base_model.model.{module}.lora_A.weight"), &[RANK, WIDTH], &a));
                adapter.push(Tensor::f32(format!("base_model.model.{module}.lora_B.weight"), &[WIDTH, RANK], &b));
                out.push(merged(&weight, &a, &b));
            } else {
                out.push(weight.clone());
            }
            base.push(weight);
        }
    }
    base.push(Tensor::random("mtp.fc.weight", &[WIDTH, 2 * WIDTH], &mut dice));

    let [base_folder, adapter_folder, out_folder] = ["base", "adapter", "merged"].map(|name| folder.join(name));
    files.put(adapter_folder.join("adapter_model.safetensors"), &tensors::serialize(&adapter)?);
    let config = json!({ "peft_type": "LORA", "r": RANK, "lora_alpha": ALPHA, "target_modules": ["q_proj", "v_proj"] });
    files.put_json(adapter_folder.join("adapter_config.json"), &config);
    let mut split = |folder: &Path, all: &[Tensor], each| {
        let shards = tensors::shard(files, folder, &all.chunks(each).map(<[Tensor]>::to_vec).collect::<Vec<_>>())?;
        tensors::put_all(files, folder, &shards);
        anyhow::Ok(shards)
    };
    let (base, out) = (split(&base_folder, &base, 10)?, split(&out_folder, &out, 11)?);

    let mut shard_windows = Map::new();
    for (base, out) in base.iter().zip(&out) {
        let (size_base, size_out) = (base.content.len(), out.content.len());
        let [head, mid, tail] = Windows::spans(size_base as u64, size_out as u64).map(|[of_base, of_out]| {
            base.content[of_base.start as usize..of_base.end as usize]
                == out.content[of_out.start as usize..of_out.end as usize]
        });
        let equal = json!({ "head": head, "mid": mid, "tail": tail });
        shard_windows
            .insert(base.name.clone(), json!({ "size_base": size_base, "size_out": size_out, "equal": equal }));
    }
    let report = json!({
        "base": base_folder,
        "adapter": adapter_folder,
        "out": out_folder,
        "shard_windows": shard_windows,
        "weight_identical": false,
    });
    Ok(files.put_json(folder.join("merge-report.json"), &report))
}
