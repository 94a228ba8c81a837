//! Random tensors, and shards of them.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use half::bf16;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Map, json};

use super::Files;

/// A linear congruential generator, so that every release writes the same bytes.
pub struct Dice(pub u64);

impl Dice {
    pub fn byte(&mut self) -> u8 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 56) as u8
    }

    /// Roughly normal values with this deviation.
    pub fn weights(&mut self, count: usize, deviation: f32) -> Vec<f32> {
        (0..count).map(|_| ((0..4).map(|_| f32::from(self.byte())).sum::<f32>() - 510.0) / 148.0 * deviation).collect()
    }
}

#[derive(Clone)]
pub struct Tensor {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub data: Vec<u8>,
}

impl Tensor {
    pub fn new(name: impl Into<String>, dtype: Dtype, shape: &[usize], data: Vec<u8>) -> Self {
        Self { name: name.into(), dtype, shape: shape.to_vec(), data }
    }

    pub fn bf16(name: impl Into<String>, shape: &[usize], values: &[f32]) -> Self {
        Self::new(
            name,
            Dtype::BF16,
            shape,
            values.iter().flat_map(|&value| bf16::from_f32(value).to_le_bytes()).collect(),
        )
    }

    pub fn f32(name: impl Into<String>, shape: &[usize], values: &[f32]) -> Self {
        Self::new(name, Dtype::F32, shape, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    pub fn random(name: impl Into<String>, shape: &[usize], dice: &mut Dice) -> Self {
        Self::bf16(name, shape, &dice.weights(shape.iter().product(), 0.02))
    }
}

pub fn serialize(tensors: &[Tensor]) -> Result<Vec<u8>> {
    let views = tensors
        .iter()
        .map(|tensor| Ok((&tensor.name, TensorView::new(tensor.dtype, tensor.shape.clone(), &tensor.data)?)));
    let metadata = HashMap::from([("format".to_owned(), "pt".to_owned())]);
    Ok(safetensors::serialize(views.collect::<Result<Vec<_>>>()?, Some(metadata))?)
}

pub struct Shard {
    pub name: String,
    pub keys: usize,
    pub payload: usize,
    pub content: Vec<u8>,
}

/// One numbered shard for each of `groups`, and the index of them, which is written to `folder`.
pub fn shard(files: &mut Files, folder: &Path, groups: &[Vec<Tensor>]) -> Result<Vec<Shard>> {
    let (mut shards, mut weight_map) = (Vec::new(), Map::new());
    for (number, tensors) in (1..).zip(groups) {
        let name = format!("model-{number:05}-of-{:05}.safetensors", groups.len());
        weight_map.extend(tensors.iter().map(|tensor| (tensor.name.clone(), json!(name))));
        let payload = tensors.iter().map(|tensor| tensor.data.len()).sum();
        shards.push(Shard { name, keys: tensors.len(), payload, content: serialize(tensors)? });
    }
    let total_size: usize = shards.iter().map(|shard| shard.payload).sum();
    let index = json!({ "metadata": { "total_size": total_size }, "weight_map": weight_map });
    files.put_json(folder.join("model.safetensors.index.json"), &index);
    Ok(shards)
}

pub fn put_all(files: &mut Files, folder: &Path, shards: &[Shard]) {
    for shard in shards {
        files.put(folder.join(&shard.name), &shard.content);
    }
}
