//! The names under which configs state a model's dimensions. The first that a config has is used.
//! Each list ends with the name in GGUF metadata, after that of the architecture.

pub const LAYERS: &[&str] =
    &["num_hidden_layers", "num_layers", "n_layer", "n_layers", "decoder_layers", "layers", "depth", "block_count"];
pub const ENCODER_LAYERS: &[&str] = &["encoder_layers", "encoder_num_hidden_layers", "num_encoder_layers"];
pub const DECODER_LAYERS: &[&str] =
    &["decoder_layers", "decoder_num_hidden_layers", "num_decoder_layers", "decoder_block_count"];
/// Layers after the last, which predict further tokens for speculative decoding.
pub const PREDICTION_LAYERS: &[&str] =
    &["num_nextn_predict_layers", "num_mtp_layers", "mtp_num_hidden_layers", "nextn_predict_layers"];

pub const HIDDEN_SIZE: &[&str] = &["hidden_size", "d_model", "n_embd", "dim", "emb_dim", "embedding_length"];
pub const FEED_FORWARD_SIZE: &[&str] =
    &["intermediate_size", "ffn_hidden_size", "ffn_dim", "d_ff", "n_inner", "decoder_ffn_dim", "feed_forward_length"];

pub const HEADS: &[&str] =
    &["num_attention_heads", "n_head", "n_heads", "attention_heads", "decoder_attention_heads", "attention.head_count"];
pub const KEY_VALUE_HEADS: &[&str] = &["num_key_value_heads", "n_kv_heads", "attention.head_count_kv"];
pub const HEAD_SIZE: &[&str] = &["head_dim", "attention.key_length"];

pub const EXPERTS: &[&str] =
    &["n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts", "expert_count"];
pub const ACTIVE_EXPERTS: &[&str] =
    &["num_experts_per_tok", "num_experts_per_token", "moe_topk", "moe_k", "top_k_experts", "expert_used_count"];
pub const SHARED_EXPERTS: &[&str] =
    &["n_shared_experts", "num_shared_experts", "moe_num_shared_experts", "expert_shared_count"];
pub const EXPERT_SIZE: &[&str] = &["moe_intermediate_size", "expert_feed_forward_length"];

pub const VOCABULARY: &[&str] = &["vocab_size"];
pub const CONTEXT: &[&str] = &["max_position_embeddings", "n_positions", "max_seq_len", "context_length"];

/// Where a model of several parts keeps the config of its language model.
pub const LANGUAGE_PARTS: [&str; 5] = ["text_config", "llm_config", "language_config", "decoder_config", "decoder"];
