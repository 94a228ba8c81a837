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

#[derive(PartialEq)]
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
    &[
        "num_experts_per_tok",
        "num_experts_per_token",
        "moe_topk",
        "moe_k",
        "top_k_experts",
        "moe_top_k",
        "ffn_config.moe_top_k",
        "moe_num_active_primary_experts",
        "expert_used_count",
    ],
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
        "global_rope_theta",
        "attn_config.rope_theta",
        "rope_freq_constant",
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
pub const SLIDING_WINDOW: Setting = changes_numbers(
    "the sliding window",
    &["local_attention", "sliding_window", "sliding_window_size", "window_size", "attention.sliding_window"],
);
pub const ATTENTION_CAP: Setting = changes_numbers("the soft cap of attention", &["attn_logit_softcapping"]);
pub const LOGIT_CAP: Setting = changes_numbers("the soft cap of the logits", &["final_logit_softcapping"]);
pub const ACTIVATION: Setting =
    changes_numbers("the activation function", &["hidden_activation", "hidden_act", "activation_function"]);

pub const NORM_EPSILON: Setting = changes_numbers(
    "the norm epsilon",
    &[
        "rms_norm_eps",
        "layer_norm_epsilon",
        "layer_norm_eps",
        "norm_eps",
        "norm_epsilon",
        "layernorm_epsilon",
        "attention.layer_norm_rms_epsilon",
        "attention.layer_norm_epsilon",
    ],
);

/// A setting that Transformers 4 keeps in `rope_scaling`, and Transformers 5 in `rope_parameters`, there maybe by
/// kind of layer. Other spellings follow.
macro_rules! of_rope {
    ($label:literal, $key:literal $(, $other:literal)*) => {
        changes_numbers($label, &[
            concat!("rope_scaling.", $key),
            concat!("rope_parameters.", $key),
            concat!("rope_parameters.full_attention.", $key),
            $($other),*
        ])
    };
}

pub const ROPE_FACTOR: Setting = of_rope!(
    "the RoPE scaling factor",
    "factor",
    "yarn.factor",
    "rope_scaling_factor",
    "rope.scaling.factor",
    "rope.scale_linear"
);
pub const ORIGINAL_CONTEXT: Setting = of_rope!(
    "the context before RoPE scaling",
    "original_max_position_embeddings",
    "yarn.original_max_position_embeddings",
    "original_max_position_embeddings",
    "rope.scaling.original_context_length"
);
pub const ROTATED_SHARE: Setting =
    of_rope!("the rotated share of a head", "partial_rotary_factor", "partial_rotary_factor", "rotary_pct", "rope_pct");
pub const ROTATED_SIZE: Setting = changes_numbers(
    "the rotated size of a head",
    &["qk_rope_head_dim", "rotary_dim", "attn_rotary_emb", "rope.dimension_count"],
);
pub const ROPE_SECTIONS: Setting = of_rope!("the sections of RoPE", "mrope_section", "rope.dimension_sections");
pub const YARN_ATTENTION: Setting = of_rope!(
    "RoPE's scale of attention",
    "attention_factor",
    "rope.scaling.yarn_attn_factor",
    "rope.scaling.attn_factor"
);
pub const YARN_WHOLE_SCALE: Setting =
    of_rope!("YaRN's scale of all dimensions", "mscale_all_dim", "rope.scaling.yarn_log_multiplier");
pub const YARN_FAST: Setting = of_rope!("YaRN's fast bound", "beta_fast", "yarn.beta", "rope.scaling.yarn_beta_fast");
pub const YARN_SLOW: Setting = of_rope!("YaRN's slow bound", "beta_slow", "yarn.alpha", "rope.scaling.yarn_beta_slow");
pub const LOCAL_ROPE_BASE: Setting = changes_numbers(
    "the local RoPE base",
    &[
        "rope_local_base_freq",
        "rope_parameters.sliding_attention.rope_theta",
        "local_rope_theta",
        "swa_rope_theta",
        "rope_local_theta",
        "rope.freq_base_swa",
    ],
);

pub const LAYER_KINDS: Setting =
    changes_numbers("the kinds of layer", &["layer_types", "attention.sliding_window_pattern"]);
pub const CAUSAL: Setting = changes_numbers("whether attention is causal", &["is_causal", "attention.causal"]);
pub const POOLING: Setting = changes_numbers("the pooling", &["pooling_mode", "pooling_type"]);
pub const CLIPPING: Setting = changes_numbers(
    "the clipping of queries, keys and values",
    &["clip_qkv", "attn_config.clip_qkv", "attention.clamp_kqv"],
);
pub const ATTENTION_SCALE: Setting =
    changes_numbers("the scale of attention", &["attention_multiplier", "attention.scale"]);
pub const EMBEDDING_SCALE: Setting = changes_numbers(
    "the scale of the embedding",
    &["embedding_multiplier", "scale_embedding", "scale_emb", "embedding_multiplier_scale", "embedding_scale"],
);
pub const RESIDUAL_SCALE: Setting =
    changes_numbers("the scale of the residuals", &["residual_multiplier", "residual_scale"]);
pub const LOGIT_SCALE: Setting = changes_numbers(
    "the scale of the logits",
    &["logits_scaling", "output_multiplier", "output_multiplier_scale", "logit_scale"],
);

pub const EXPERT_SCALE: Setting = changes_numbers(
    "the scale of the experts",
    &[
        "routed_scaling_factor",
        "route_scale",
        "router_scaling_factor",
        "moe_routed_scaling_factor",
        "moe_router_scaling_factor",
        "expert_weights_scale",
    ],
);
pub const EXPERT_NORMALISING: Setting = changes_numbers(
    "the normalising of the experts' weights",
    &["norm_topk_prob", "route_norm", "norm_expert_weight", "moe_renormalize", "expert_weights_norm"],
);
pub const GATING: Setting = changes_numbers(
    "the function that weighs the experts",
    &[
        "scoring_func",
        "score_function",
        "score_func",
        "moe_router_activation_func",
        "expert_selection_fn",
        "expert_gating_func",
    ],
);
pub const EXPERT_GROUPS: Setting =
    changes_numbers("the number of groups of experts", &["n_group", "expert_group_count"]);
pub const ACTIVE_GROUPS: Setting =
    changes_numbers("the number of active groups of experts", &["topk_group", "expert_group_used_count"]);

/// To Mamba 2, these are the groups of heads that share a state.
pub const LINEAR_KEY_HEADS: Setting = changes_numbers(
    "the number of key heads of linear attention",
    &["linear_num_key_heads", "mamba_n_groups", "n_groups", "ssm.group_count"],
);
pub const LINEAR_VALUE_HEADS: Setting =
    changes_numbers("the number of value heads of linear attention", &["linear_num_value_heads", "ssm.time_step_rank"]);
pub const LINEAR_KEY_SIZE: Setting =
    changes_numbers("the size of a key of linear attention", &["linear_key_head_dim", "ssm.state_size"]);

/// The settings that two checkpoints are compared by, but for [`TIED_HEAD`], whose effect depends on the values.
#[rustfmt::skip]
pub const COMPARED: &[Setting] = &[
    LAYERS, CONTEXT, HIDDEN_SIZE, HEADS, OTHER_HEADS, KEY_VALUE_HEADS, ACTIVE_EXPERTS, VOCABULARY, ACTIVATION,
    ROPE_BASE, ROPE_SCALING, SLIDING_WINDOW, ATTENTION_CAP, LOGIT_CAP, NORM_EPSILON, ROPE_FACTOR, ORIGINAL_CONTEXT,
    of_rope!("the low RoPE factor", "low_freq_factor"),
    of_rope!("the high RoPE factor", "high_freq_factor"),
    ROTATED_SHARE, LOCAL_ROPE_BASE,
    changes_numbers("the scale of queries", &["query_pre_attn_scalar"]),
    ATTENTION_SCALE, EMBEDDING_SCALE, RESIDUAL_SCALE, LOGIT_SCALE, EXPERT_SCALE, EXPERT_NORMALISING,
];

pub const MODEL_TYPE: Setting = Setting { label: "the model type", keys: &["model_type"], effect: Effect::ChangesCode };

/// Releases of a library write these or leave them out as they please, so only two values that differ count.
#[rustfmt::skip]
pub const COMPARED_IF_BOTH_STATE: &[Setting] = &[
    MODEL_TYPE, LAYER_KINDS, CAUSAL, POOLING, CLIPPING, ROTATED_SIZE, ROPE_SECTIONS, YARN_ATTENTION, YARN_WHOLE_SCALE,
    YARN_FAST, YARN_SLOW, GATING, EXPERT_GROUPS, ACTIVE_GROUPS, LINEAR_KEY_HEADS, LINEAR_VALUE_HEADS, LINEAR_KEY_SIZE,
    of_rope!("the long RoPE factors", "long_factor"),
    of_rope!("the short RoPE factors", "short_factor"),
    of_rope!("YaRN's scale", "mscale"),
    changes_numbers("the layers without RoPE", &["no_rope_layers"]),
    changes_numbers("the kind of position embedding", &["position_embedding_type"]),
    changes_numbers("the use of ALiBi", &["alibi"]),
    changes_numbers("whether the blocks run side by side", &["use_parallel_residual", "parallel_attn"]),
    changes_numbers("the layers that share their keys and values", &["num_kv_shared_layers", "attention.shared_kv_layers"]),
    changes_numbers("the tokens that sparse attention selects", &[
        "index_topk", "indexer_budget", "sparse_attention_config.sparse_topk_blocks", "attention.indexer.top_k",
    ]),
    changes_numbers("the largest bias of ALiBi", &["attn_config.alibi_bias_max", "attention.max_alibi_bias"]),
    changes_numbers("the scale of values", &["attention_value_scale", "attention.value_scale"]),
    changes_numbers("the scale of attention's output", &["attn_output_multiplier", "attention.output_scale"]),
    changes_numbers("the growth of attention with position", &[
        "rope_parameters.llama_4_scaling_beta", "llama_4_scaling.beta", "attention.temperature_scale",
    ]),
    changes_numbers("the soft cap of the router", &["router_logit_softcapping"]),
    changes_numbers("the limit of the experts' activations", &["swiglu_limit", "swiglu_clamp_exp"]),
    changes_numbers("the RoPE base of compressed keys", &["compress_rope_theta", "attention.compress_rope_freq_base"]),
    changes_numbers("the lowest gate of linear attention", &[
        "kda_lower_bound", "linear_attn_config.gate_lower_bound", "kda.gate_lower_bound",
    ]),
    changes_numbers("the epsilon of hyper-connections", &["hc_eps", "hyper_connection.epsilon"]),
    changes_numbers("the magnitude of hyper-connections", &["hc_magnitude", "hyper_connection.magnitude"]),
    changes_numbers("the steps that balance hyper-connections", &["hc_sinkhorn_iters", "hyper_connection.sinkhorn_iterations"]),
    changes_numbers("the active stream of AltUp", &["altup_active_idx", "altup.active_idx"]),
    changes_numbers("whether norms follow the blocks", &["swin_norm"]),
    changes_numbers("the number of passes through the layers", &["num_loops"]),
    changes_numbers("the slow cycles", &["H_cycles", "hrm.h_cycles"]),
    changes_numbers("the fast cycles", &["L_cycles", "hrm.l_cycles"]),
    changes_numbers("the first token of the decoder", &["decoder_start_token_id"]),
];

/// Two GGUF files are also compared by any other key that either has.
pub const OTHER_KEY: Setting = changes_numbers("a setting", &[]);
pub const ARCHITECTURE: Setting =
    Setting { label: "the architecture", keys: &["general.architecture"], effect: Effect::ChangesCode };
