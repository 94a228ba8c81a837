//! Safetensors and npy files for tests.

use std::os::unix::fs::FileExt;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use super::{Sandbox, noise};

#[derive(Clone, Debug)]
pub struct Tensor {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub data: Vec<u8>,
}

pub fn raw(name: &str, dtype: Dtype, shape: &[usize], data: Vec<u8>) -> Tensor {
    Tensor { name: name.to_owned(), dtype, shape: shape.to_vec(), data }
}

pub fn random_bits(name: &str, dtype: Dtype, shape: &[usize]) -> Tensor {
    raw(name, dtype, shape, noise(shape.iter().product::<usize>() * dtype.bitsize() / 8, name.len() as u64))
}

pub fn floats(name: &str, shape: &[usize], values: &[f32]) -> Tensor {
    raw(name, Dtype::F32, shape, values.iter().flat_map(|value| value.to_le_bytes()).collect())
}

/// Between minus one and one, and exact in every float type of 16 bits or more.
pub fn values(count: usize, seed: u64) -> Vec<f32> {
    noise(count, seed).into_iter().map(|byte| f32::from(byte as i8) / 128.0).collect()
}

pub fn weight(name: &str, shape: &[usize], seed: u64) -> Tensor {
    floats(name, shape, &values(shape.iter().product(), seed))
}

pub fn bf16(name: &str, shape: &[usize], values: &[f32]) -> Tensor {
    raw(name, Dtype::BF16, shape, values.iter().flat_map(|&value| half::bf16::from_f32(value).to_le_bytes()).collect())
}

pub fn file(tensors: &[Tensor]) -> Vec<u8> {
    let views = tensors
        .iter()
        .map(|tensor| (&tensor.name, TensorView::new(tensor.dtype, tensor.shape.clone(), &tensor.data).unwrap()));
    safetensors::serialize(views, None).unwrap()
}

pub fn load(path: &str) -> Vec<Tensor> {
    let bytes = std::fs::read(path).unwrap();
    let all = safetensors::SafeTensors::deserialize(&bytes).unwrap().tensors();
    all.iter().map(|(name, view)| raw(name, view.dtype(), view.shape(), view.data().to_vec())).collect()
}

pub fn as_floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
}

/// The values in an npy file of float32.
pub fn npy_values(bytes: &[u8]) -> Vec<f32> {
    as_floats(&bytes[10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]]))..])
}

/// A file with this header, whatever it says, and `data` zero bytes.
pub fn with_header(header: &Value, data: usize) -> Vec<u8> {
    let text = header.to_string();
    [&(text.len() as u64).to_le_bytes(), text.as_bytes(), &vec![0; data]].concat()
}

pub fn shard_name(number: usize, of: usize) -> String {
    format!("model-{number:05}-of-{of:05}.safetensors")
}

impl Sandbox {
    pub fn model(&self, folder: &str, tensors: &[Tensor]) -> String {
        self.write(&format!("{folder}/model.safetensors"), file(tensors))
    }

    /// Numbered shards with their index.
    pub fn sharded(&self, folder: &str, shards: &[Vec<Tensor>]) {
        let mut map = json!({});
        for (number, tensors) in (1..).zip(shards) {
            self.write(&format!("{folder}/{}", shard_name(number, shards.len())), file(tensors));
            tensors.iter().for_each(|tensor| map[&tensor.name] = shard_name(number, shards.len()).into());
        }
        self.write(&format!("{folder}/model.safetensors.index.json"), json!({ "weight_map": map }).to_string());
    }

    /// Three shards of one small tensor each.
    pub fn three_shards(&self, folder: &str) {
        self.sharded(folder, &[0, 1, 2].map(|n| vec![weight(&format!("layers.{n}.weight"), &[40, 32], n)]));
    }

    /// A file of 6 GB that takes no room. Its tensor `late` lies past 4 GiB, and holds 1.5 and -2.
    pub fn sparse(&self, name: &str) -> String {
        let edge = 6_000_000_000u64;
        let early = json!({ "dtype": "U8", "shape": [60_000, 100_000], "data_offsets": [0, edge] });
        let header = with_header(
            &json!({ "early": early, "late": { "dtype": "F32", "shape": [2], "data_offsets": [edge, edge + 8] } }),
            0,
        );
        let path = self.write(name, &header);
        let file = std::fs::File::options().write(true).open(&path).unwrap();
        file.write_all_at(&floats("", &[], &[1.5, -2.0]).data, header.len() as u64 + edge).unwrap();
        path
    }
}
