"""Settings that the general rules of `configs.py` do not find, for each type of model.

Some are needed to build the model at all, or for llama.cpp to load it. The others bring in a kind of layer, a bias or
a factor that the default config lacks.
"""

from typing import Any

FULL, SLIDING, LINEAR = "full_attention", "sliding_attention", "linear_attention"
WINDOWS = {"layer_types": [SLIDING, SLIDING, SLIDING, FULL]}
DENSE_FIRST = ["dense", "sparse", "sparse", "sparse"]
# llama.cpp has no size of its own for a head in some architectures, and no shared key heads in others.
NARROW_HEADS = {"head_dim": 16}
OWN_KEY_HEADS = {"num_key_value_heads": 6}
QWEN_PREDICTION = {"mtp_num_hidden_layers": 1}
QWEN4_INDEXER = {
    "indexer_n_heads": 4,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 64,
    "indexer_budget": 128,
    "indexer_compress_ratio": 4,
}
GEMMA4_ASSISTANT = {
    "backbone_hidden_size": 128,
    "text_config": {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0, "num_kv_shared_layers": 4},
}
NO_PREDICTION = {"num_nextn_predict_layers": 0}
GRANITE = {
    "embedding_multiplier": 12.0,
    "residual_multiplier": 0.25,
    "attention_multiplier": 0.0625,
    "logits_scaling": 8.0,
}


def mrope(*sections: int, **more: object) -> dict[str, Any]:
    return {"rope_parameters": {"rope_type": "default", "rope_theta": 5e5, "mrope_section": list(sections), **more}}


def with_text_model(name: str) -> dict[str, Any]:
    """The converter does not know the outer class of these, and goes by the text model's."""
    return {"text_config": {"architectures": [name]}}


# The default config of this class breaks its own rules.
FOR_DEFAULT_CONFIG: dict[str, dict[str, Any]] = {
    "gemma4_assistant": {"text_config": {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0}},
}

SETTINGS: dict[str, dict[str, Any]] = {
    "bailing_hybrid": NO_PREDICTION
    | {"layer_group_size": 4, "head_dim": 16, "moe_shared_expert_intermediate_size": 64},
    "bamba": {"attn_layer_indices": [2]},
    "bitnet": {"tie_word_embeddings": True},
    "chameleon": OWN_KEY_HEADS | {"vocabulary_map": {"<image>": 655}},
    "cohere2": NARROW_HEADS,
    "cohere2_moe": {"mlp_layer_types": DENSE_FIRST, "num_shared_experts": 1},
    "dbrx": {"attn_config": {"clip_qkv": 8.0, "rope_theta": 5e5}},
    "deepseek_v32": {"num_nextn_predict_layers": 1},
    "deepseek_v4": NO_PREDICTION
    | {"num_key_value_heads": 1, "head_dim": 64, "intermediate_size": 64, "o_groups": 2, "o_lora_rank": 32},
    "dots1": OWN_KEY_HEADS | {"n_shared_experts": 1},
    # The converter takes the width of the shared experts for the dense one, divided by the key heads.
    "ernie4_5_moe": {"intermediate_size": 256},
    "eurobert": NARROW_HEADS | {"classifier_pooling": "mean"},
    "falcon": {"new_decoder_architecture": True, "ffn_hidden_size": 384},
    "falcon_h1": {
        "mamba_rms_norm": True,
        "embedding_multiplier": 5.5,
        "lm_head_multiplier": 0.04,
        "attention_in_multiplier": 1.5,
        "attention_out_multiplier": 0.9,
        "key_multiplier": 0.4,
        "mlp_multipliers": [0.8, 0.6],
        "ssm_in_multiplier": 1.25,
        "ssm_out_multiplier": 0.25,
        "ssm_multipliers": [0.35, 0.2, 0.15, 0.5, 0.7],
    },
    "falcon_mamba": {"intermediate_size": 192},
    # llama.cpp takes every sixth layer of Gemma 3 for a global one.
    "gemma3_text": {"num_hidden_layers": 6},
    "gemma3n_text": WINDOWS
    | {
        "num_kv_shared_layers": 0,
        "hidden_size_per_layer_input": 256,
        "activation_sparsity_pattern": [0.95, 0.95, 0.0, 0.0],
    },
    "gemma4_assistant": GEMMA4_ASSISTANT,
    "gemma4_text": WINDOWS | {"global_head_dim": 64},
    "gemma4_unified_assistant": GEMMA4_ASSISTANT,
    "gemma4_unified_text": WINDOWS | {"global_head_dim": 64},
    "glm": NARROW_HEADS,
    "glm4_moe": {"use_qk_norm": True, "attention_bias": True, "head_dim": 32},
    "glm4_moe_lite": {"num_nextn_predict_layers": 1},
    "glm4v_moe_text": mrope(2, 3, 3, partial_rotary_factor=0.5) | {"head_dim": 32},
    "glm4v_text": mrope(2, 1, 1, partial_rotary_factor=0.5),
    "glm5_next_text": {"qk_rope_head_dim": 0},
    "glm_moe_dsa": {"num_nextn_predict_layers": 1},
    "glm_ocr_text": mrope(4, 6, 6) | {"head_dim": 32, "num_nextn_predict_layers": 1},
    "gpt2": {"n_inner": None},
    "gpt_bigcode": {"n_inner": None},
    "granite": GRANITE,
    "granite_speech": with_text_model("GraniteForCausalLM"),
    "granite_swa": GRANITE,
    "granitemoe": GRANITE,
    "granitemoe_swa": GRANITE,
    "granitemoehybrid": GRANITE | {"layer_types": [LINEAR, LINEAR, FULL, LINEAR]},
    "granitemoeshared": GRANITE,
    "hy_v3": {"num_nextn_predict_layers": 1},
    "internvl": with_text_model("Qwen2ForCausalLM"),
    "jais2": NARROW_HEADS,
    "jamba": {"attn_layer_period": 4, "attn_layer_offset": 2},
    "kimi_k25": {"text_config": NO_PREDICTION},
    "kimi_linear": {"layer_types": [LINEAR, LINEAR, LINEAR, FULL], "q_lora_rank": None},
    "laguna": {"layer_types": [FULL, SLIDING, SLIDING, SLIDING], "num_attention_heads_per_layer": [6, 8, 8, 8]},
    "lfm2": {"layer_types": ["conv", "conv", FULL, "conv"], "block_multiple_of": 32},
    "lfm2_moe": {"layer_types": ["conv", "conv", FULL, "conv"]},
    "lfm2_vl": with_text_model("Lfm2ForCausalLM"),
    "llama4_text": {"interleave_moe_layer_step": 2},
    "mamba": {"intermediate_size": 192},
    "mamba2": {"num_heads": 12, "head_dim": 16},
    "mellum": WINDOWS,
    "mimo_v2_flash": {"num_attention_heads": 8},
    "minicpm3": {"v_head_dim": 16},
    # llama.cpp takes every eighth layer for one with full attention.
    "minimax": {"num_hidden_layers": 8, "layer_types": [LINEAR] * 7 + [FULL]},
    "minimax_m3_vl_text": {
        "mlp_layer_types": DENSE_FIRST,
        "layer_types": [FULL] + ["minimax_m3_sparse"] * 3,
        "index_n_heads": 2,
        "rotary_dim": 16,
    },
    "modernbert": {"decoder_bias": False},
    "muse_glimmer_assistant": {"layer_types": [SLIDING] * 4, "target_layer_ids": [0, 2]},
    "nemotron": NARROW_HEADS,
    "nemotron_h": {"layers_block_type": [LINEAR, "moe", FULL, "moe"]},
    "nomic_bert": NARROW_HEADS,
    "olmoe": OWN_KEY_HEADS,
    "paddleocr_vl_text": mrope(4, 6, 6),
    # The converter writes four times the hidden size for this, whatever the config says.
    "phi": OWN_KEY_HEADS | {"intermediate_size": 384},
    "phimoe": {"attention_bias": True, "lm_head_bias": True},
    "qwen2_5_omni": {"enable_audio_output": False},
    "qwen2_5_omni_text": mrope(2, 3, 3),
    "qwen2_5_vl_text": mrope(2, 3, 3),
    "qwen2_vl_text": mrope(2, 3, 3),
    "qwen3_5_moe_text": QWEN_PREDICTION | mrope(2, 1, 1, mrope_interleaved=True, partial_rotary_factor=0.25),
    "qwen3_5_text": QWEN_PREDICTION | mrope(2, 1, 1, mrope_interleaved=True, partial_rotary_factor=0.25),
    "qwen3_asr": {"text_config": mrope(6, 5, 5, mrope_interleaved=True)},
    "qwen3_next": QWEN_PREDICTION,
    "qwen3_omni_moe": {"enable_audio_output": False},
    "qwen3_omni_moe_text": mrope(6, 5, 5) | {"head_dim": 32},
    "qwen3_vl_moe_text": mrope(6, 5, 5, mrope_interleaved=True),
    "qwen3_vl_text": mrope(6, 5, 5, mrope_interleaved=True),
    "qwen4_exp_text": QWEN4_INDEXER | mrope(2, 1, 1, partial_rotary_factor=0.25) | {"hc_lowrank": 32},
    "smolvlm": with_text_model("VLlama3ForCausalLM"),
    "stablelm": {"use_qkv_bias": True},
    "step3p5": {
        "layer_types": [FULL, SLIDING, SLIDING, SLIDING],
        "sliding_window": 512,
        "num_sliding_attention_heads": 8,
    },
    "t5": {"decoder_start_token_id": 0},
}
