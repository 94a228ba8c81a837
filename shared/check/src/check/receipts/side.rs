//! One side of a comparison by digests, as a checkpoint whose weights can be paired but not read.

use foldhash::HashMap;

use crate::dtype::{DType, element_count};
use crate::human;
use crate::model::{Checkpoint, TensorRef, Weights};
use crate::quant::Weight;
use crate::receipt::{ModelDigests, Receipt, TensorDigest};

pub struct Recorded<'a> {
    pub checkpoint: Checkpoint,
    pub is_gguf: bool,
    /// The stored tensors of each of its weights.
    parts: Vec<Vec<&'a TensorDigest>>,
}

impl<'a> Recorded<'a> {
    pub fn new(name: &str, receipt: &'a Receipt) -> Self {
        let (mut weights, mut parts) = (Weights::default(), Vec::new());
        for model in &receipt.models {
            let (own, own_parts): (Vec<Weight>, Vec<_>) = weights_of(model).into_iter().unzip();
            weights.models.push((model.prefix.clone(), weights.all.len()..weights.all.len() + own.len()));
            weights.all.extend(own);
            parts.extend(own_parts);
        }
        let checkpoint = Checkpoint::without_files(name, weights);
        Self { checkpoint, is_gguf: receipt.models.iter().any(ModelDigests::is_gguf), parts }
    }

    pub fn parts(&self, tensor: TensorRef) -> &[&'a TensorDigest] {
        &self.parts[tensor.id.index]
    }
}

/// Each with its stored tensors.
fn weights_of(model: &ModelDigests) -> Vec<(Weight, Vec<&TensorDigest>)> {
    let mut ungrouped: HashMap<&str, &TensorDigest> = model.tensors.iter().map(|it| (&*it.name, it)).collect();
    let mut weights = Vec::new();
    for composed in &model.weights {
        let parts: Vec<&TensorDigest> = composed.stored.iter().filter_map(|name| ungrouped.remove(&**name)).collect();
        if !parts.is_empty() {
            let mut weight = weight(model, &composed.name, &composed.format, &composed.shape, &parts);
            weight.stored = composed.stored.iter().map(Into::into).collect();
            weights.push((weight, parts));
        }
    }
    for tensor in model.tensors.iter().filter(|tensor| ungrouped.contains_key(&*tensor.name)) {
        weights.push((weight(model, &tensor.name, &tensor.dtype, &tensor.shape, &[tensor]), vec![tensor]));
    }
    weights.sort_by(|(a, _), (b, _)| human::natural_order(&a.name, &b.name));
    weights
}

fn weight(model: &ModelDigests, name: &str, format: &str, shape: &[u64], parts: &[&TensorDigest]) -> Weight {
    let file = parts[0].files.first().map_or("", String::as_str);
    let mut weight = Weight::from_receipt(name, format, shape, file);
    weight.name = format!("{}{name}", model.prefix).into();
    weight.bytes = parts.iter().filter_map(|part| stored_bytes(part)).fold(0, u64::saturating_add);
    weight
}

fn stored_bytes(tensor: &TensorDigest) -> Option<u64> {
    DType::from_name(&tensor.dtype).bytes_for(element_count(&tensor.shape)?)
}
