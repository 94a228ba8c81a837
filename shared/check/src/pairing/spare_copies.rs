//! A whole model that only one side has may be a second copy of a model beside it.
//!
//! Only a conventional name makes it one. A like size, or even like tensor names, does not: a
//! vision tower may be as large as the language model, and EMA weights share all their names.

use foldhash::{HashMap, HashSet};

use super::{Match, Pair, Pairing};
use crate::ids::Side;
use crate::model::{Checkpoint, ModelPart, TensorRef};
use crate::source::split_name;

const COPY: &str = "only one side has this further copy of its model";

/// What Transformers and Diffusers put before the extension for the same weights in another dtype.
const PRECISIONS: [&str; 6] = ["fp16", "bf16", "fp32", "float16", "bfloat16", "float32"];

pub fn apply(pairing: &mut Pairing) {
    for side in Side::BOTH {
        let checkpoint = pairing.checkpoint(side);
        let (models, rivals) = (checkpoint.models(), checkpoint.rival_models());
        for (position, model) in models.iter().enumerate() {
            let tensors = || model.weights.clone().map(|index| checkpoint.tensor(side, index));
            // Only a model beside another one has its file's name in its prefix.
            if !model.prefix.ends_with(':') || !tensors().all(|tensor| pairing.is_unpaired(tensor)) {
                continue;
            }
            if let Some([first, _]) = rivals.iter().find(|[_, rival]| *rival == position) {
                let doubt =
                    format!("loaders may take this model or {}, which is the one compared", models[*first].model.name);
                tensors().for_each(|tensor| _ = pairing.add(Pair::Unsure(tensor, doubt.clone())));
            } else if models.iter().any(|original| is_copy(checkpoint, model, original)) {
                let reason = format!("{COPY}, {}", model.file_name());
                tensors().for_each(|tensor| _ = pairing.add(Pair::Excluded(tensor, reason.clone())));
            }
        }
    }
}

impl<'a> Pairing<'a> {
    /// A variant such as `model.fp16.safetensors` that only the other side has is one more conversion of the base.
    pub fn variants_against_source(&self) -> Vec<Pair<'a>> {
        let is_variant = |tensor: &TensorRef, why: &str| {
            let has_precision = |precision: &&str| tensor.file.contains(&format!(".{precision}"));
            tensor.id.side == Side::Other && why.starts_with(COPY) && PRECISIONS.iter().any(has_precision)
        };
        let variant = |pair: &Pair<'a>| match pair {
            Pair::Excluded(tensor, why) if is_variant(tensor, why) => Some(*tensor),
            _ => None,
        };
        let variants: Vec<TensorRef> = self.pairs.iter().filter_map(variant).collect();
        let matches = self.matches().filter(|_| !variants.is_empty());
        let by_name: HashMap<&str, &Match> = matches.map(|both| (both.other.tensor.name(), both)).collect();
        let against_source = |tensor: TensorRef<'a>| {
            let (file, own_name) = tensor.name().split_once(':')?;
            let of_original = by_name.get(&*format!("{}{own_name}", split_name(file).0))?;
            Some(Pair::Matched(Match::new(of_original.base.clone(), tensor).laid_out("in a variant")))
        };
        variants.into_iter().filter_map(against_source).collect()
    }
}

fn is_copy(checkpoint: &Checkpoint, copy: &ModelPart, original: &ModelPart) -> bool {
    let (copy_name, original_name) = (copy.file_name(), original.file_name());
    // Optimum saves each precision of `model.onnx` beside it, such as `model_int8.onnx`.
    if let Some(stem) = original_name.strip_suffix(".onnx").filter(|_| original.is_readable()) {
        let is_variant = copy_name.starts_with(&format!("{stem}_")) && copy_name.ends_with(".onnx");
        return is_variant && has_like_size(checkpoint, copy, original);
    }
    let Some(stem) = original_name.strip_suffix(".safetensors").filter(|_| original.is_readable()) else {
        return false;
    };

    // Mistral publishes its own layout, with other tensor names, beside that of Transformers.
    let (folder, original_file) = split_name(&original_name);
    if original_file == "model.safetensors" && copy_name == format!("{folder}consolidated.safetensors") {
        return has_like_size(checkpoint, copy, original);
    }
    let shapes_by_name = |model: &ModelPart| -> HashSet<(&str, &[u64])> {
        let (weights, prefix) = (&checkpoint.weights.all[model.weights.clone()], model.prefix.len());
        weights.iter().map(|weight| (&weight.name[prefix..], &weight.shape[..])).collect()
    };
    let is_variant = PRECISIONS.iter().any(|precision| copy_name == format!("{stem}.{precision}.safetensors"));
    is_variant && shapes_by_name(copy).is_subset(&shapes_by_name(original))
}

/// The counts need not be equal, since one layout may save a tied head that the other leaves out.
fn has_like_size(checkpoint: &Checkpoint, copy: &ModelPart, original: &ModelPart) -> bool {
    let parameters = |model: &ModelPart| -> f64 {
        let weights = &checkpoint.weights.all[model.weights.clone()];
        weights.iter().filter_map(|weight| weight.parameters).map(|count| count as f64).sum()
    };
    (0.75..=1.25).contains(&(parameters(copy) / parameters(original)))
}
