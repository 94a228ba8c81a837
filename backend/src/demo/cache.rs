//! A sharded cache of latents, whose manifest names its shards by a pattern.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use shardlens_shared::container::npy_header;

use super::tensors::{self, Dice, Tensor};
use super::{Files, sha256};

const SHARDS: usize = 4;
const ROWS: usize = 250;
const STRIDE: usize = 2;
const QUERIES: usize = 8;
const DIMENSIONS: usize = 32;

pub fn add(files: &mut Files, folder: &Path) -> Result<PathBuf> {
    let mut dice = Dice(2);
    let encoder = tensors::serialize(&[Tensor::random("encoder.weight", &[DIMENSIONS, 256], &mut dice)])?;
    let pinned = files.put(folder.join("inputs/encoder.safetensors"), &encoder);

    let mut shards = Vec::new();
    for shard in 0..SHARDS {
        let latents = Tensor::bf16("", &[], &dice.weights(ROWS * QUERIES * DIMENSIONS, 1.0));
        let content = [npy_header("<u2", &[ROWS, QUERIES, DIMENSIONS].map(|size| size as u64)), latents.data].concat();
        files.put(folder.join(format!("latents_s{STRIDE}.shard{shard}of{SHARDS}.u16.npy")), &content);
        shards.push(json!({ "shard": shard, "rows": ROWS, "sha256": sha256(&content) }));
    }
    let manifest = json!({
        "encoder": { "path": pinned, "sha256": sha256(&encoder) },
        "dataset_size": SHARDS * ROWS * STRIDE,
        "dtype": "bfloat16",
        "latents_pattern": "latents_s{stride}.shard{shard}of{nshard}.u16.npy",
        "nshard": SHARDS,
        "num_queries": QUERIES,
        "query_dim": DIMENSIONS,
        "shards": Value::Array(shards),
        "stride": STRIDE,
        "total_rows": SHARDS * ROWS,
    });
    Ok(files.put_json(folder.join("cache_manifest.json"), &manifest))
}
