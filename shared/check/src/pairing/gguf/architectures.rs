//! What llama.cpp's converter does to the weights of each architecture. To add one, list it here.

/// The modules of a layer in Transformers, and their names in GGUF.
pub const COMMON_NAMES: &[(&str, &str)] = &[
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("pre_feedforward_layernorm", "ffn_norm"),
    ("post_feedforward_layernorm", "post_ffw_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.qkv_proj", "attn_qkv"),
    ("self_attn.o_proj", "attn_output"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("self_attn.sinks", "attn_sinks"),
    ("self_attn.q_a_proj", "attn_q_a"),
    ("self_attn.q_b_proj", "attn_q_b"),
    ("self_attn.q_a_layernorm", "attn_q_a_norm"),
    ("self_attn.kv_a_layernorm", "attn_kv_a_norm"),
    ("self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"),
    ("self_attn.kv_b_proj", "attn_kv_b"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.gate_up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
    ("mlp.gate", "ffn_gate_inp"),
    ("mlp.router", "ffn_gate_inp"),
    ("block_sparse_moe.gate", "ffn_gate_inp"),
    ("mlp.gate.e_score_correction", "exp_probs_b"),
    ("mlp.shared_expert_gate", "ffn_gate_inp_shexp"),
    ("mlp.shared_expert.gate_proj", "ffn_gate_shexp"),
    ("mlp.shared_expert.up_proj", "ffn_up_shexp"),
    ("mlp.shared_expert.down_proj", "ffn_down_shexp"),
    ("mlp.shared_experts.gate_proj", "ffn_gate_shexp"),
    ("mlp.shared_experts.up_proj", "ffn_up_shexp"),
    ("mlp.shared_experts.down_proj", "ffn_down_shexp"),
    ("ln_1", "attn_norm"),
    ("ln_2", "ffn_norm"),
    ("attn.c_attn", "attn_qkv"),
    ("attn.c_proj", "attn_output"),
    ("mlp.c_fc", "ffn_up"),
    ("mlp.c_proj", "ffn_down"),
];

/// The same for the modules outside the layers, by their last segment.
pub const OUTER_NAMES: &[(&str, &str)] = &[
    ("embed_tokens", "token_embd"),
    ("wte", "token_embd"),
    ("wpe", "position_embd"),
    ("norm", "output_norm"),
    ("ln_f", "output_norm"),
    ("lm_head", "output"),
];

/// The same for the modules of one expert, which GGUF stacks.
pub const EXPERT_NAMES: &[(&str, &str)] = &[
    ("gate_proj", "ffn_gate_exps"),
    ("up_proj", "ffn_up_exps"),
    ("down_proj", "ffn_down_exps"),
    ("w1", "ffn_gate_exps"),
    ("w3", "ffn_up_exps"),
    ("w2", "ffn_down_exps"),
];

/// Where a layer has a norm both after attention and before its feed-forward part.
const NORM_AFTER_ATTENTION: &[(&str, &str)] = &[("post_attention_layernorm", "post_attention_norm")];

pub struct Architecture {
    /// Its values of `general.architecture`.
    pub names: &'static [&'static str],
    /// These go before the [`COMMON_NAMES`].
    pub renames: &'static [(&'static str, &'static str)],
    /// The rows of q and k are reordered within each head, for ggml's rotary embedding.
    pub permutes_heads: bool,
    /// The weights of norms gain 1.
    pub adds_one_to_norms: bool,
    /// The matrices of the layers are stored transposed, as Conv1D has them.
    pub transposes_layers: bool,
    /// Fused experts are transposed unless quantized, and alternate between gate and up rows.
    pub interleaves_experts: bool,
    /// The embedding's rows past the tokenizer's size are dropped.
    pub cuts_padding_tokens: bool,
    /// Layers past `block_count`, which predict further tokens, are dropped.
    pub drops_prediction_layers: bool,
}

/// Values are unchanged. An architecture that is not listed is paired like this too, but in doubt.
pub const PLAIN: Architecture = Architecture {
    names: &["qwen2", "qwen3", "qwen2moe", "qwen3moe", "phi3"],
    renames: &[],
    permutes_heads: false,
    adds_one_to_norms: false,
    transposes_layers: false,
    interleaves_experts: false,
    cuts_padding_tokens: false,
    drops_prediction_layers: false,
};

pub const KNOWN: &[Architecture] = &[
    PLAIN,
    Architecture { names: &["llama"], permutes_heads: true, ..PLAIN },
    Architecture { names: &["olmo2"], renames: NORM_AFTER_ATTENTION, ..PLAIN },
    Architecture { names: &["gemma"], adds_one_to_norms: true, ..PLAIN },
    Architecture { names: &["gemma2"], renames: NORM_AFTER_ATTENTION, adds_one_to_norms: true, ..PLAIN },
    Architecture {
        names: &["gemma3"],
        renames: NORM_AFTER_ATTENTION,
        adds_one_to_norms: true,
        cuts_padding_tokens: true,
        ..PLAIN
    },
    Architecture { names: &["gpt2"], transposes_layers: true, ..PLAIN },
    Architecture { names: &["deepseek2"], drops_prediction_layers: true, ..PLAIN },
    Architecture { names: &["gpt-oss"], renames: NORM_AFTER_ATTENTION, interleaves_experts: true, ..PLAIN },
];
