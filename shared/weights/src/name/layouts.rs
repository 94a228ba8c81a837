//! How one library names or joins what another stores otherwise, and names that only some models have.

use super::path::{self, last_segment};

/// Each fused module, and the modules whose rows it holds one below the other.
pub const FUSED: [(&str, &[&str]); 7] = [
    ("qkv_proj", &["q_proj", "k_proj", "v_proj"]),
    ("W_pack", &["q_proj", "k_proj", "v_proj"]),
    ("query_key_value", &["q_proj", "k_proj", "v_proj"]),
    ("wqkv", &["wq", "wk", "wv"]),
    ("gate_up_proj", &["gate_proj", "up_proj"]),
    ("w13", &["w1", "w3"]),
    ("fused_qkv_a_proj", &["q_a_proj", "kv_a_proj_with_mqa"]),
];

/// For each parameter that stacks experts, the weights whose rows, one below the other, make up an expert.
pub const FUSED_EXPERTS: [(&str, &[&str]); 4] = [
    ("gate_up_proj", &["gate_proj", "up_proj"]),
    ("gate_up_proj", &["w1", "w3"]),
    ("down_proj", &["down_proj"]),
    ("down_proj", &["w2"]),
];

/// Parts of names that Transformers changed from one release to the next: each earlier one, and the later one.
pub const MOVED: [(&str, &str); 5] = [
    // Mixtral's blocks got this name when its experts were fused.
    (".block_sparse_moe.", ".mlp."),
    // The first BERT checkpoints have TensorFlow's names.
    ("LayerNorm.gamma", "LayerNorm.weight"),
    ("LayerNorm.beta", "LayerNorm.bias"),
    // PyTorch's weight norm, as in wav2vec 2.0.
    (".weight_g", ".parametrizations.weight.original0"),
    (".weight_v", ".parametrizations.weight.original1"),
];

/// Parts of a module's name on disk, and what loaders call them once they have fused or renamed them.
pub const IN_MEMORY: [(&str, &str); 9] = [
    (".block_sparse_moe.", ".mlp."),
    (".q_proj", ".qkv_proj"),
    (".k_proj", ".qkv_proj"),
    (".v_proj", ".qkv_proj"),
    (".gate_proj", ".gate_up_proj"),
    (".up_proj", ".gate_up_proj"),
    (".w1", ".gate_proj"),
    (".w2", ".down_proj"),
    (".w3", ".up_proj"),
];

/// What may stand before `layers` in the name of a language model's module, on disk or in memory.
pub const LANGUAGE_ROOTS: [&str; 5] =
    ["", "model.", "language_model.", "model.language_model.", "language_model.model."];

/// Whether Transformers puts `model.` before the name of `module` when it loads.
pub fn is_moved_on_loading(module: &str) -> bool {
    let root = module.split('.').next().unwrap_or_default();
    matches!(root, "language_model" | "vision_tower" | "visual" | "multi_modal_projector")
}

/// Weights within a layer or an expert whose axes are known to be outputs by inputs, and to follow from the config.
pub const OUTPUT_PROJECTIONS: [&str; 3] = ["self_attn.o_proj.weight", "attn_output.weight", "attention.wo.weight"];
pub const KEY_PROJECTIONS: [&str; 3] = ["self_attn.k_proj.weight", "attn_k.weight", "attention.wk.weight"];
pub const DOWN_PROJECTIONS: [&str; 3] = ["mlp.down_proj.weight", "ffn_down.weight", "output.dense.weight"];
pub const EXPERT_DOWN_PROJECTIONS: [&str; 2] = ["down_proj.weight", "w2.weight"];

/// The router within a layer, in the layout that most mixtures share.
pub const USUAL_ROUTER: &str = "mlp.gate.weight";

/// The norms within a layer that come before its attention, and before its feed-forward block.
pub const INPUT_NORMS: [&str; 2] = ["input_layernorm.weight", "attn_norm.weight"];
pub const FEED_FORWARD_NORM: &str = "post_attention_layernorm.weight";

/// The modules beside an embedding that normalise the output of the last layer.
pub const FINAL_NORMS: [&str; 6] = ["norm", "ln_f", "norm_f", "final_norm", "final_layernorm", "final_layer_norm"];

/// The list of layers in GGUF, and in Diffusers' transformers.
pub const GGUF_LAYERS: &str = "blk";
pub const DIFFUSERS_LAYERS: &str = "transformer_blocks";

/// A draft for speculative decoding joins its inputs with this weight.
pub const DRAFT_INPUT: &str = "fc.weight";

/// The embedding of a base model, which is saved without the prefix that it has beside a head.
pub const BASE_MODEL_EMBEDDING: &str = "embed_tokens.weight";

/// Whether the embedding called `name` is surely that of the tokens. Much else is called `embed` or `shared` too.
pub fn is_sure_embedding(name: &str) -> bool {
    name == "shared.weight" || !matches!(last_segment(path::module(name)), "embed" | "shared")
}

/// Whether the head called `name` surely predicts tokens. Much else is called `head` or `output` too.
pub fn is_sure_head(name: &str) -> bool {
    name == "output.weight" || ["lm_head.weight", "embed_out.weight"].iter().any(|head| path::ends_with(name, head))
}

/// Whether `name` is that of the head of BERT, RoBERTa, DistilBERT or Whisper, which may be tied too.
pub fn is_other_head(name: &str) -> bool {
    ["predictions.decoder.weight", "lm_head.decoder.weight", "vocab_projector.weight", "proj_out.weight"]
        .iter()
        .any(|head| path::ends_with(name, head))
}

/// Whether `name` is of a head with which a model is pretrained, and which its classes for other tasks lack.
pub fn is_of_pretraining_head(name: &str) -> bool {
    const HEADS: [&str; 13] = [
        "lm_head",
        "embed_out",
        // BERT, DistilBERT, ALBERT, ELECTRA and DeBERTa.
        "cls",
        "vocab_transform",
        "vocab_layer_norm",
        "vocab_projector",
        "predictions",
        "sop_classifier",
        "discriminator_predictions",
        "generator_predictions",
        "generator_lm_head",
        "lm_predictions",
        "mask_predictions",
    ];
    let root = name.split('.').next().unwrap_or_default();
    // ModernBERT's classifier keeps the first half of the head, and drops the `decoder`.
    HEADS.contains(&root) || is_sure_head(name) || matches!(name, "decoder.weight" | "decoder.bias")
}

/// Whether the Transformers class of this name has a head that predicts tokens.
pub fn class_predicts_tokens(class: &str) -> bool {
    ["LM", "LMHeadModel", "Generation", "PreTraining"].iter().any(|ending| class.ends_with(ending))
}

/// Whether that class reads every position, so that it is built without a pooler.
pub fn class_has_no_pooler(class: &str) -> bool {
    ["TokenClassification", "QuestionAnswering"].iter().any(|ending| class.ends_with(ending))
}

/// Whether `name` is of a classifier that does the pooler's work, as RoBERTa's does.
pub fn pools_by_itself(name: &str) -> bool {
    name == "classifier.dense.weight"
}

/// BERT and RoBERTa hold the bias of their head twice: in its decoder, and beside that.
pub fn is_bias_of_head(name: &str) -> bool {
    let head = name.strip_suffix(".decoder.bias").or(name.strip_suffix(".bias"));
    head.is_some_and(|head| matches!(last_segment(head), "predictions" | "lm_head"))
}

/// If `name` may be a copy of the embedding that T5's encoder and decoder share: the name of that embedding, and
/// one that only T5 and its kin have.
pub fn shared_embedding(name: &str) -> Option<(String, String)> {
    let owner = name.strip_suffix(".embed_tokens.weight")?;
    let model = owner.strip_suffix("encoder").or(owner.strip_suffix("decoder"))?;
    Some((format!("{model}shared.weight"), format!("{owner}.block.0.layer.0.layer_norm.weight")))
}

/// Where compressed-tensors applies a transform while the model runs, in place of folding it into a weight.
pub const RUN_TIME_LOCATIONS: [&str; 4] = ["input", "output", "q_attn", "k_cache"];

/// `v` for `q_proj.v_input.weight`: the group of transforms whose matrix would have this `name`.
pub fn transform_group(name: &str) -> Option<&str> {
    let own = last_segment(name.strip_suffix(".weight")?);
    RUN_TIME_LOCATIONS.iter().find_map(|location| own.strip_suffix(location)?.strip_suffix('_'))
}

/// Whether `module` is such a transform of queries or keys, which belongs to no linear layer.
pub fn is_transform_of_attention(module: &str) -> bool {
    let has_location = ["_q_attn", "_k_cache"].iter().any(|location| module.ends_with(location));
    has_location && super::words::may_be_attention(last_segment(path::parent(module)))
}

/// Whether libraries ignore this tensor of an old checkpoint when they load. Each kind is known by its name and
/// its shape together, so that no trained weight is taken for one.
pub fn is_unused_buffer(name: &str, shape: &[u64], is_integer: bool) -> bool {
    let is_square_mask = matches!(shape, [1, 1, rows, columns] if rows == columns && *rows > 1);
    match name.rsplit('.').collect::<Vec<_>>()[..] {
        // The causal mask of GPT-2 and its kin, and the constant that it was filled with.
        ["bias" | "causal_mask", "attn" | "attention" | "crossattention", ..] => is_square_mask,
        ["masked_bias", "attn" | "attention" | "crossattention", ..] => shape.iter().all(|&length| length == 1),
        ["inv_freq" | "original_inv_freq", "rotary_emb" | "rotary_pos_emb", ..] => shape.len() == 1,
        ["position_ids", ..] => is_integer && matches!(shape, [_] | [1, _]),
        // T5 has a position bias only in self-attention, but its first checkpoints hold one more.
        ["weight", "relative_attention_bias", "EncDecAttention", "1", "layer", "0", "block", "decoder", ..] => true,
        _ => false,
    }
}
