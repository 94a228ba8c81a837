"""Puts a model back into the form that its makers published, which is the only one that the converter reads.

Transformers saves some models with other names or layouts, and without settings that it has no more use for.
Each table here goes by the type of the text model.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import torch

from converter.configs import LAYERS, Settings


@dataclass
class Checkpoint:
    config: Settings
    tensors: dict[str, torch.Tensor]

    @property
    def text_config(self) -> Settings:
        outer = self.config.get("thinker_config", self.config)
        inner: Settings = outer.get("text_config", outer)
        return inner


# Each pattern, and what replaces it.
RENAMES_FOR_ALL = {
    r"^language_model\.model\.model\.": "language_model.model.",
    r"^language_model\.model\.blocks\.": "language_model.model.layers.",
}
DENSE_LAYERS = {r"block_sparse_moe\.(\w+_proj)": r"mlp.\1"}
RENAMES = {
    "bitnet": {"attn_sub_norm": "inner_attn_ln", "ffn_sub_norm": "ffn_layernorm"},
    "deepseek_v4": {
        r"^model\.": "",
        "^embed_tokens": "embed",
        r"^hc_head\.hc_": "hc_head_",
        r"\.attn\.norm\.": ".attn.kv_norm.",
    },
    "gemma3_text": {r"^vision_tower\.": "vision_tower.vision_model."},
    "hy_v4": {
        r"hc_pre\.hc_head\.": "hc_head.",
        r"hc_pre\.(hc_\w+_layer)\.": r"\1.hc_pre.",
        r"(mlp|shared_experts)\.linear_gate": r"\1.gate_proj",
    },
    "kimi_linear": DENSE_LAYERS,
    "minimax_m3_vl_text": DENSE_LAYERS,
}

# These repeat, in older words, what the config already says.
OLDER_SETTINGS: dict[str, Settings] = {
    "bailing_hybrid": {
        "norm_topk_prob": True,
        "no_kda_lora": True,
        "kda_safe_gate": True,
        "gated_attention_proj_granularity_type": "head_wise",
        "first_k_dense_replace": 1,
    },
    "cohere2": {"rotary_pct": 1.0},
    "deepseek_v4": {"num_hash_layers": 1, "compress_ratios": [128, 128, 128, 4]},
    "exaone_moe": {"scoring_func": "sigmoid"},
    "falcon_h1": {"head_dim": 16},
    "gemma4_unified_text": {"moe_intermediate_size": None},
    "glm4_moe_lite": {"first_k_dense_replace": 1},
    "glm5_next_text": {
        "first_k_dense_replace": 1,
        "mla_use_nope": True,
        "linear_attn_config": {"head_dim": 16, "num_heads": 6, "short_conv_kernel_size": 4, "gate_lower_bound": -5.0},
    },
    "gpt2": {"n_ctx": 1024},
    "gpt_neox": {"rotary_pct": 0.25, "rotary_emb_base": 10000},
    "granitemoehybrid": {"layer_types": ["mamba", "mamba", "attention", "mamba"]},
    "hunyuan_v1_moe": {
        "moe_intermediate_size": [160] * LAYERS,
        "moe_topk": [3] * LAYERS,
        "num_shared_expert": [1] * LAYERS,
    },
    "kimi_linear": {
        "moe_router_activation_func": "sigmoid",
        "first_k_dense_replace": 1,
        "linear_attn_config": {
            "kda_layers": [1, 2, 3],
            "full_attn_layers": [4],
            "head_dim": 16,
            "num_heads": 6,
            "short_conv_kernel_size": 4,
        },
    },
    "mimo_v2_flash": {
        "swa_head_dim": 32,
        "swa_v_head_dim": 48,
        "swa_num_attention_heads": 8,
        "swa_num_key_value_heads": 4,
        "topk_method": "noaux_tc",
        "scoring_func": "sigmoid",
        "hybrid_layer_pattern": [0, 1, 1, 1],
        "partial_rotary_factor": 0.334,
        "rope_theta": 5e6,
        "swa_rope_theta": 1e4,
    },
    "minimax": {
        f"layernorm_{part}_{factor}": 1.0
        for part in ("full_attention", "linear_attention", "mlp")
        for factor in ("alpha", "beta")
    }
    | {"rotary_dim": 32},
    "minimax_m2": {"rotary_dim": 32, "scoring_func": "sigmoid"},
    "minimax_m3_vl_text": {
        "n_shared_experts": 1,
        "scoring_func": "sigmoid",
        "moe_layer_freq": [0, 1, 1, 1],
        "sparse_attention_config": {
            "sparse_num_index_heads": 2,
            "sparse_index_dim": 64,
            "sparse_topk_blocks": 16,
            "sparse_block_size": 128,
            "sparse_local_block": 1,
        },
    },
    "modernbert": {"layer_norm_eps": 1e-5, "global_attn_every_n_layers": 3},
    "nemotron_h": {"norm_eps": 1e-5},
    "nomic_bert": {
        "n_positions": 8192,
        "activation_function": "swiglu",
        "rotary_emb_fraction": 1.0,
        "rotary_emb_scale_base": None,
    }
    | dict.fromkeys(
        ["causal", "prenorm", "qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias", "rotary_emb_interleaved"], False
    ),
    "phimoe": {"original_max_position_embeddings": 4096},
    "qwen4_exp_text": {"layer_types": ["linear_attention"] * 3 + ["full_attention"]},
    "step3p5": {
        "num_attention_groups": 2,
        "moe_num_experts": 8,
        "moe_top_k": 3,
        "moe_layers_enum": "1,2,3",
        "rope_theta": [5e6, 1e4, 1e4, 1e4],
        "partial_rotary_factors": [0.5, 1.0, 1.0, 1.0],
        "attention_other_setting": {"num_attention_heads": 8, "num_attention_groups": 2},
    },
}


def swap_last_axes_of_experts(model: Checkpoint) -> None:
    for name, tensor in model.tensors.items():
        if ".experts." in name:
            model.tensors[name] = tensor.transpose(-1, -2).contiguous()


def repeat_norm_of_first_head(model: Checkpoint) -> None:
    """Chameleon stores a norm for each head, but they are all the same one."""
    for name, tensor in model.tensors.items():
        if re.search(r"self_attn\.[qk]_norm\.", name):
            tensor[1:] = tensor[0]


def drop_decay_tables(model: Checkpoint) -> None:
    model.tensors = {name: tensor for name, tensor in model.tensors.items() if not name.endswith(("_decay", "_rate"))}


def store_experts_as_mxfp4(model: Checkpoint) -> None:
    """Random codes, two to a byte, with a power of two for each 32 of them."""
    for name in [name for name in model.tensors if ".ffn.experts." in name]:
        rows, columns = model.tensors[name].shape
        model.tensors[name] = torch.randint(-128, 128, (rows, columns // 2), dtype=torch.int8)
        exponents = torch.randint(119, 123, (rows, columns // 32), dtype=torch.uint8)
        model.tensors[name.removesuffix("weight") + "scale"] = exponents.view(torch.float8_e8m0fnu)
    model.config["expert_dtype"] = "fp4"


def drop_rope_table(model: Checkpoint) -> None:
    """The older settings take its place."""
    del model.text_config["rope_parameters"]


EDITS: dict[str, Callable[[Checkpoint], None]] = {
    "chameleon": repeat_norm_of_first_head,
    "deepseek_v4": store_experts_as_mxfp4,
    "mimo_v2_flash": drop_rope_table,
    "minimax": drop_decay_tables,
    "qwen3_vl_moe_text": swap_last_axes_of_experts,
    "step3p5": drop_rope_table,
}


def restore_names(model: Checkpoint, text_type: str) -> None:
    for pattern, replacement in (RENAMES_FOR_ALL | RENAMES.get(text_type, {})).items():
        model.tensors = {re.sub(pattern, replacement, name): tensor for name, tensor in model.tensors.items()}


def restore_form(model: Checkpoint, text_type: str) -> None:
    model.text_config.update(OLDER_SETTINGS.get(text_type, {}))
    if edit := EDITS.get(text_type):
        edit(model)
