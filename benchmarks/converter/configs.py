"""Shrinks the default config of any model, by general rules over the names of its settings."""

import copy
from collections.abc import Mapping
from typing import Any

import transformers

from converter.exceptions import FOR_DEFAULT_CONFIG, SETTINGS
from converter.tokenizer_files import VOCABULARY

Settings = dict[str, Any]

LAYERS = 4


def by_name(values: Mapping[str, int]) -> dict[str, int]:
    return {name: value for names, value in values.items() for name in names.split()}


# Sizes differ where they can, so that no two axes can be confused. Q8_0 needs rows that are multiples of 32.
TEXT_SIZES = by_name(
    {
        "vocab_size vocab_size_per_layer_input": VOCABULARY,
        "num_hidden_layers n_layer n_layers num_layers": LAYERS,
        "num_decoder_layers": 3,
        "hidden_size n_embd d_model dim": 96,
        "intermediate_size n_inner d_ff hidden_dim ffn_hidden_size": 160,
        "dense_intermediate_size intermediate_size_mlp prefix_dense_intermediate_size": 224,
        # Attention
        "num_attention_heads n_head n_heads num_heads": 6,
        "num_key_value_heads num_kv_heads kv_n_heads": 2,
        "head_dim d_kv query_pre_attn_scalar": 32,
        # Attention through a low rank, and its indexer
        "q_lora_rank": 128,
        "kv_lora_rank": 64,
        "qk_nope_head_dim": 32,
        "qk_rope_head_dim": 16,
        "v_head_dim": 48,
        "index_n_heads": 4,
        "index_head_dim": 64,
        # Experts
        "num_experts num_local_experts n_routed_experts moe_num_experts": 8,
        "num_experts_per_tok num_experts_per_token top_k_experts moe_k moe_top_k moe_topk": 3,
        "n_group num_expert_group": 2,
        "topk_group first_k_dense_replace num_dense_layers": 1,
        "moe_intermediate_size": 64,
        "shared_intermediate_size shared_expert_intermediate_size share_expert_dim": 128,
        "moe_shared_expert_intermediate_size": 128,
        # Mamba, whose heads fill twice the hidden size
        "mamba_n_heads mamba_num_heads": 12,
        "mamba_d_head mamba_head_dim": 16,
        "mamba_d_ssm": 192,
        "mamba_n_groups n_groups": 2,
        "mamba_d_state state_size ssm_state_size": 24,
        "mamba_dt_rank time_step_rank": 32,
        # Linear attention
        "linear_num_key_heads": 2,
        "linear_num_value_heads linear_num_heads": 6,
        "linear_key_head_dim linear_value_head_dim linear_head_dim": 16,
        # Gemma's inputs for each layer
        "hidden_size_per_layer_input": 32,
    }
)
# A text file drops the vision and audio towers, so these need only be small.
TOWER_SIZES = by_name(
    {
        "num_hidden_layers depth encoder_layers num_layers": 1,
        "hidden_size d_model embed_dim hidden_dim": 32,
        "intermediate_size encoder_ffn_dim": 64,
        "num_attention_heads num_key_value_heads num_heads attention_heads encoder_attention_heads": 2,
        "head_dim": 16,
        "out_hidden_size output_dim text_hidden_size projection_dim": 96,
        "vision_output_dim projector_input_dim projector_output_dim projection_intermediate_size": 64,
        "downsample_hidden_size base_channels latent_channels image_token_embed_dim": 32,
        "num_embeddings": 64,
    }
)
# What joins the towers to the text model, in the config that holds both.
JOINT_SIZES = by_name({"projector_hidden_size merged_hidden_size out_hidden_size": 128})
TEXT_PARTS = ["text_config", "thinker_config", "attn_config", "ffn_config"]


def parts_of(config: Any) -> dict[str, Any]:
    return {name: part for name, part in vars(config).items() if isinstance(part, transformers.PreTrainedConfig)}


def small_settings(default: Any, sizes: Mapping[str, int], changes: Settings) -> Settings:
    """Only what differs from the class's defaults, so that it derives the rest anew, such as its kinds of layer."""
    own, parts = default.to_dict(), parts_of(default)
    holds_text_model = "text_config" in parts or "thinker_config" in parts
    settings: Settings = {
        name: size for name, size in (JOINT_SIZES if holds_text_model else sizes).items() if name in own
    }
    if "kv_lora_rank" in settings:
        # The low rank takes the place of shared key heads.
        settings["num_key_value_heads"] = settings["num_attention_heads"]
        settings.pop("head_dim", None)
    if kinds := own.get("mlp_layer_types"):
        settings["mlp_layer_types"] = [kinds[0]] + [kinds[-1]] * (LAYERS - 1)
    for name, part in parts.items():
        if name in TEXT_PARTS:
            if "model_type" in changes:
                part = transformers.AutoConfig.for_model(changes["model_type"])
            inner = small_settings(part, sizes, changes if holds_text_model else {})
        else:
            inner = small_settings(part, TOWER_SIZES, {})
        settings[name] = inner | ({"model_type": part.model_type} if part.model_type else {})
    return merged(merged(settings, SETTINGS.get(default.model_type, {})), {} if holds_text_model else changes)


def merged(settings: Settings, changes: Settings) -> Settings:
    result = copy.deepcopy(settings)
    for name, value in changes.items():
        both_nested = isinstance(value, dict) and isinstance(result.get(name), dict)
        result[name] = merged(result[name], value) if both_nested else copy.deepcopy(value)
    return result


def text_part(config: Any) -> Any:
    parts = parts_of(config)
    inner = parts.get("thinker_config", parts.get("text_config"))
    return config if inner is None else text_part(inner)


def small_config(config_class: Any, text_changes: Settings) -> Any:
    default = config_class(**copy.deepcopy(FOR_DEFAULT_CONFIG.get(config_class.model_type, {})))
    return config_class(**small_settings(default, TEXT_SIZES, text_changes))


def set_token_ids(config: Any, tokenizer: Any) -> None:
    """Takes the special ids from the tokenizer. Those that it lacks, such as an image's, get an unused row."""
    for name, value in list(vars(config).items()):
        if name in ("bos_token_id", "eos_token_id", "pad_token_id", "cls_token_id", "sep_token_id"):
            setattr(config, name, getattr(tokenizer, name, None))
        elif name.endswith(("_token_id", "_token_index")) and isinstance(value, int):
            setattr(config, name, min(value, VOCABULARY - 1))
    for name, part in parts_of(config).items():
        if name in TEXT_PARTS:
            set_token_ids(part, tokenizer)
