//! What a weight's name and shape say about the values that are sound for it.

use crate::dtype::DType;
use crate::name::family::{self, role};
use crate::quant::Weight;

/// Words in the names of matrices that may be zero or tiny in a sound model. They start as zeros,
/// and training may never reach them.
const MAY_BE_UNTRAINED: [&str; 7] = ["lora_", "token_type", "position", "pos_emb", "pooler", "mask", "bias"];

/// Whether `name` is that of an attention mask, in which infinities are usual.
pub fn is_mask(name: &str) -> bool {
    let says_mask = role(name).contains("mask") && !role(name).contains("token");
    says_mask || [".attn.bias", ".attention.bias", "attn_bias"].iter().any(|ending| name.ends_with(ending))
}

/// Whether training must have given it values: it is a projection, an embedding or a stack of experts.
pub fn is_learned_matrix(weight: &Weight) -> bool {
    let is_matrix = weight.shape.iter().filter(|&&length| length > 1).count() > 1;
    let is_named_so = role(&weight.name).ends_with("weight") || is_expert_stack(weight);
    is_matrix && is_named_so && !is_integer(weight) && !MAY_BE_UNTRAINED.iter().any(|word| weight.name.contains(word))
}

/// Whether it holds a matrix for each expert.
pub fn is_expert_stack(weight: &Weight) -> bool {
    weight.shape.len() == 3 && family::names_experts(&weight.name) && !weight.name.contains("exp_avg")
}

/// Whether it has a row for each token, of which some are padding or were never trained.
pub fn is_vocabulary(weight: &Weight) -> bool {
    let name = &weight.name;
    crate::model::is_embedding(name) || crate::model::is_head(name) || name.contains("emb")
}

/// Whether it is an array of data, such as cached activations, and no part of a model.
pub fn is_data(weight: &Weight) -> bool {
    weight.file.ends_with(".npy") || weight.file.ends_with(".npz")
}

pub fn is_integer(weight: &Weight) -> bool {
    use DType::{Bool, I8, I16, I32, I64, U8, U16, U32, U64};
    matches!(DType::named(&weight.format), Bool | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64)
}
