//! The one table of settings: what each is called, how configs spell it, and what a change of it does.

/// What it means for a model if a setting changes.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// The same weights compute other numbers.
    ChangesNumbers,
    /// Other code runs the weights, which may or may not compute the same.
    ChangesCode,
    /// The model accepts other inputs, and computes the same on those that it accepted before.
    ChangesLimits,
    /// It only describes the shapes of tensors, which are compared themselves.
    Describes,
}

pub struct Setting {
    pub label: &'static str,
    /// The first that a config has is used. A dot leads into an object. Names in GGUF come last, without the
    /// name of the architecture.
    pub keys: &'static [&'static str],
    pub effect: Effect,
}

const fn changes_numbers(label: &'static str, keys: &'static [&'static str]) -> Setting {
    Setting { label, keys, effect: Effect::ChangesNumbers }
}

const fn changes_limits(label: &'static str, keys: &'static [&'static str]) -> Setting {
    Setting { label, keys, effect: Effect::ChangesLimits }
}

const fn describes(label: &'static str, keys: &'static [&'static str]) -> Setting {
    Setting { label, keys, effect: Effect::Describes }
}

pub const LAYERS: Setting = changes_numbers(
    "the number of layers",
    &["num_hidden_layers", "num_layers", "n_layer", "n_layers", "decoder_layers", "layers", "depth", "block_count"],
);
pub const ENCODER_LAYERS: Setting =
    describes("the layers of the encoder", &["encoder_layers", "encoder_num_hidden_layers", "num_encoder_layers"]);
pub const DECODER_LAYERS: Setting = describes(
    "the layers of the decoder",
    &["decoder_layers", "decoder_num_hidden_layers", "num_decoder_layers", "decoder_block_count"],
);
/// Layers after the last, which predict further tokens for speculative decoding.
pub const PREDICTION_LAYERS: Setting = describes(
    "the number of prediction layers",
    &["num_nextn_predict_layers", "num_mtp_layers", "mtp_num_hidden_layers", "nextn_predict_layers"],
);

pub const HIDDEN_SIZE: Setting =
    changes_numbers("the hidden size", &["hidden_size", "d_model", "n_embd", "dim", "emb_dim", "embedding_length"]);
/// In some towers the hidden size is that of the output, and this is the width of the layers.
pub const TOWER_WIDTH: Setting = describes("the width", &["embed_dim", "hidden_dim", "width"]);
pub const FEED_FORWARD_SIZE: Setting = describes(
    "the feed-forward size",
    &["intermediate_size", "ffn_hidden_size", "ffn_dim", "d_ff", "n_inner", "decoder_ffn_dim", "feed_forward_length"],
);

pub const HEADS: Setting = changes_numbers(
    "the number of heads",
    &["num_attention_heads", "n_head", "n_heads", "attention_heads", "decoder_attention_heads", "attention.head_count"],
);
/// T5 and many towers spell it so. Their heads need not divide the hidden size.
pub const OTHER_HEADS: Setting = changes_numbers("the number of heads", &["num_heads", "encoder_attention_heads"]);
pub const KEY_VALUE_HEADS: Setting =
    changes_numbers("the number of key-value heads", &["num_key_value_heads", "n_kv_heads", "attention.head_count_kv"]);
pub const HEAD_SIZE: Setting = describes("the size of a head", &["head_dim", "attention.key_length"]);
/// The rank to which latent attention compresses keys and values.
pub const LATENT_RANK: Setting = describes("the latent rank", &["kv_lora_rank", "attention.kv_lora_rank"]);

pub const EXPERTS: Setting = describes(
    "the number of experts",
    &["n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts", "expert_count"],
);
pub const ACTIVE_EXPERTS: Setting = changes_numbers(
    "the number of active experts",
    &["num_experts_per_tok", "num_experts_per_token", "moe_topk", "moe_k", "top_k_experts", "expert_used_count"],
);
pub const SHARED_EXPERTS: Setting = describes(
    "the number of shared experts",
    &["n_shared_experts", "num_shared_experts", "moe_num_shared_experts", "expert_shared_count"],
);
pub const EXPERT_SIZE: Setting =
    describes("the size of an expert", &["moe_intermediate_size", "expert_feed_forward_length"]);

pub const VOCABULARY: Setting = changes_limits("the vocabulary size", &["vocab_size"]);
pub const CONTEXT: Setting = changes_limits(
    "the context length",
    &["max_position_embeddings", "n_positions", "n_ctx", "max_seq_len", "context_length"],
);
pub const TIED_HEAD: Setting = changes_numbers("the tying of the head", &["tie_word_embeddings", "tied_embeddings"]);

pub const ROPE_BASE: Setting = changes_numbers(
    "the RoPE base",
    &[
        "rope_parameters.rope_theta",
        "rope_parameters.full_attention.rope_theta",
        "rope_theta",
        "rotary_emb_base",
        "rope.freq_base",
    ],
);
pub const ROPE_SCALING: Setting = changes_numbers(
    "the RoPE scaling",
    &[
        "rope_scaling.rope_type",
        "rope_scaling.type",
        "rope_parameters.rope_type",
        "rope_parameters.full_attention.rope_type",
        "rope.scaling.type",
    ],
);
pub const SLIDING_WINDOW: Setting =
    changes_numbers("the sliding window", &["sliding_window", "attention.sliding_window"]);
pub const ATTENTION_CAP: Setting = changes_numbers("the soft cap of attention", &["attn_logit_softcapping"]);
pub const LOGIT_CAP: Setting = changes_numbers("the soft cap of the logits", &["final_logit_softcapping"]);
pub const ACTIVATION: Setting =
    changes_numbers("the activation function", &["hidden_activation", "hidden_act", "activation_function"]);

/// The settings that two checkpoints are compared by, but for [`TIED_HEAD`], whose effect depends on the values.
#[rustfmt::skip]
pub const COMPARED: &[Setting] = &[
    LAYERS, CONTEXT, HIDDEN_SIZE, HEADS, OTHER_HEADS, KEY_VALUE_HEADS, ACTIVE_EXPERTS, VOCABULARY, ACTIVATION,
    ROPE_BASE, ROPE_SCALING, SLIDING_WINDOW, ATTENTION_CAP, LOGIT_CAP,
    changes_numbers("the norm epsilon", &[
        "rms_norm_eps", "layer_norm_epsilon", "layer_norm_eps", "norm_eps",
        "attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon",
    ]),
    changes_numbers("the RoPE scaling factor", &[
        "rope_scaling.factor", "rope_parameters.factor", "rope_parameters.full_attention.factor", "rope.scaling.factor",
    ]),
    changes_numbers("the context before RoPE scaling", &[
        "rope_scaling.original_max_position_embeddings", "rope_parameters.original_max_position_embeddings",
    ]),
    changes_numbers("the low RoPE factor", &["rope_scaling.low_freq_factor", "rope_parameters.low_freq_factor"]),
    changes_numbers("the high RoPE factor", &["rope_scaling.high_freq_factor", "rope_parameters.high_freq_factor"]),
    changes_numbers("the rotated share of a head", &[
        "rope_parameters.partial_rotary_factor", "partial_rotary_factor", "rotary_pct",
    ]),
    changes_numbers("the local RoPE base", &["rope_local_base_freq", "rope_parameters.sliding_attention.rope_theta"]),
    changes_numbers("the scale of queries", &["query_pre_attn_scalar"]),
    changes_numbers("the scale of attention", &["attention_multiplier"]),
    changes_numbers("the scale of the embedding", &["embedding_multiplier", "scale_embedding"]),
    changes_numbers("the scale of the residuals", &["residual_multiplier"]),
    changes_numbers("the scale of the logits", &["logits_scaling"]),
    changes_numbers("the scale of the experts", &["routed_scaling_factor"]),
    changes_numbers("the normalising of the experts' weights", &["norm_topk_prob"]),
];

pub const MODEL_TYPE: Setting = Setting { label: "the model type", keys: &["model_type"], effect: Effect::ChangesCode };

/// Releases of a library write these or leave them out as they please, so only two values that differ count.
#[rustfmt::skip]
pub const COMPARED_IF_BOTH_STATE: &[Setting] = &[
    MODEL_TYPE,
    changes_numbers("the kinds of layer", &["layer_types"]),
    changes_numbers("the layers without RoPE", &["no_rope_layers"]),
    changes_numbers("the long RoPE factors", &["rope_scaling.long_factor", "rope_parameters.long_factor"]),
    changes_numbers("the short RoPE factors", &["rope_scaling.short_factor", "rope_parameters.short_factor"]),
    changes_numbers("the sections of RoPE", &["rope_scaling.mrope_section", "rope_parameters.mrope_section"]),
    changes_numbers("RoPE's scale of attention", &["rope_scaling.attention_factor", "rope_parameters.attention_factor"]),
    changes_numbers("YaRN's scale", &["rope_scaling.mscale", "rope_parameters.mscale"]),
    changes_numbers("YaRN's scale of all dimensions", &["rope_scaling.mscale_all_dim", "rope_parameters.mscale_all_dim"]),
    changes_numbers("YaRN's fast bound", &["rope_scaling.beta_fast", "rope_parameters.beta_fast"]),
    changes_numbers("YaRN's slow bound", &["rope_scaling.beta_slow", "rope_parameters.beta_slow"]),
    changes_numbers("the kind of position embedding", &["position_embedding_type"]),
    changes_numbers("the use of ALiBi", &["alibi"]),
    changes_numbers("whether the blocks run side by side", &["use_parallel_residual", "parallel_attn"]),
    changes_numbers("the clipping of queries, keys and values", &["clip_qkv"]),
    changes_numbers("the scale of the logits", &["logit_scale"]),
];
