"""Decoders whose attention goes through a low rank, as DeepSeek 2's does."""

import torch

from converter.configs import Settings
from converter.own_code.layout import Layout, Shapes, biased, under, weights
from converter.own_code.parts import (
    EACH_EXPERT,
    EMBEDDING,
    ENDS,
    EXPERT_INNER,
    EXPERTS,
    FULL,
    HEADS,
    HIDDEN,
    LATER_LAYERS,
    LLAMA,
    NORMS,
    SLIDING,
    TIED,
    TIED_ENDS,
    USED_EXPERTS,
    WIDE_HEAD,
    attention,
    experts,
    feed_forward,
    layers,
)
from converter.own_code.tokenizer_files import dots_bpe
from converter.published import Checkpoint
from converter.tokenizer_files import byte_bpe_without_bos, no_tokenizer

QUERY_RANK, KEY_RANK, PLAIN, ROTATED, VALUE = 128, 64, 32, 16, 48
LATENT = LLAMA | {
    "num_key_value_heads": HEADS,
    "kv_lora_rank": KEY_RANK,
    "qk_nope_head_dim": PLAIN,
    "qk_rope_head_dim": ROTATED,
    "v_head_dim": VALUE,
}
ROUTED: Settings = {
    "q_lora_rank": QUERY_RANK,
    "moe_intermediate_size": EXPERT_INNER,
    "first_k_dense_replace": 1,
    "routed_scaling_factor": 2.5,
}


def keys_and_values(heads: int = HEADS, rank: int = KEY_RANK, plain: int = PLAIN, value: int = VALUE) -> Shapes:
    modules: Shapes = {
        "kv_a_proj_with_mqa": (rank + ROTATED, HIDDEN),
        "kv_a_layernorm": rank,
        "kv_b_proj": (heads * (plain + value), rank),
        "o_proj": (HIDDEN, heads * value),
    }
    return under("self_attn", weights(modules))


def queries(heads: int = HEADS, plain: int = PLAIN) -> Shapes:
    modules: Shapes = {
        "q_a_proj": (QUERY_RANK, HIDDEN),
        "q_a_layernorm": QUERY_RANK,
        "q_b_proj": (heads * (plain + ROTATED), QUERY_RANK),
    }
    return under("self_attn", weights(modules))


def dots_attention(heads: int, rank: int, plain: int, value: int) -> Shapes:
    own = weights({"self_attn.k_rope_only_layernorm": ROTATED, "self_attn.g_proj": (heads, HIDDEN)})
    return NORMS | queries(heads, plain) | keys_and_values(heads, rank, plain, value) | own


DOTS = (
    LATENT
    | ROUTED
    | {
        "n_routed_experts": EXPERTS,
        "n_shared_experts": 1,
        "num_experts_per_tok": USED_EXPERTS,
        "norm_topk_prob": True,
        "scoring_func": "sigmoid",
        "layer_types": [FULL, SLIDING, SLIDING, FULL],
        "sliding_window_size": 512,
        "swa_num_attention_heads": 4,
        "swa_q_lora_rank": QUERY_RANK,
        "swa_kv_lora_rank": 160,
        "swa_qk_nope_head_dim": 64,
        "swa_qk_rope_head_dim": ROTATED,
        "swa_head_dim": 64 + ROTATED,
        "swa_v_head_dim": 32,
        "swa_rope_theta": 5e4,
        "index_n_heads": 4,
        "index_head_dim": 64,
        "index_topk": 128,
        "apply_mla_qkv_lora_rescale": True,
    }
)
DOTS_INDEXER = under(
    "self_attn.indexer",
    weights({"wq_b": (4 * 64, QUERY_RANK), "wk": (64, HIDDEN), "weights_proj": (4, HIDDEN)}),
    biased({"k_norm": 64}),
)
# Its prediction layer has a window too, and no experts.
DOTS_SHAPES = (
    ENDS
    | layers(dots_attention(HEADS, KEY_RANK, PLAIN, VALUE), DOTS_INDEXER, numbers="{0,3}")
    | layers(dots_attention(4, 160, 64, 32), numbers="{1,2,4}")
    | layers(feed_forward(), numbers="{0,4}")
    | layers(experts(shared=1), {"mlp.gate.e_score_correction_bias": EXPERTS}, numbers=LATER_LAYERS)
    | layers(weights({"{enorm,hnorm,shared_head.norm}": HIDDEN, "eh_proj": (HIDDEN, 2 * HIDDEN)}), numbers=4)
    | weights({"model.mtp.embed_tokens": EMBEDDING})
)

# Kimi's experts read and write this many values, and not the hidden size.
EXPERT_OUTER = 32
KIMI = (
    LATENT
    | ROUTED
    | {
        "model_type": "kimi_linear",
        "hidden_act": "situ",
        "activation_situ_beta": 4.0,
        "activation_situ_linear_beta": 25.0,
        "attn_res_block_size": 2,
        "mla_use_nope": True,
        "num_experts": EXPERTS,
        "num_experts_per_token": USED_EXPERTS,
        "num_shared_experts": 2,
        "moe_renormalize": True,
        "moe_router_activation_func": "sigmoid",
        "routed_expert_hidden_size": EXPERT_OUTER,
        # These count layers from 1.
        "linear_attn_config": {
            "kda_layers": [1, 2, 3],
            "full_attn_layers": [4],
            "num_heads": HEADS,
            "head_dim": WIDE_HEAD,
            "short_conv_kernel_size": 4,
            "gate_lower_bound": -5.0,
        },
    }
)
KIMI_LINEAR_ATTENTION = attention(WIDE_HEAD, HEADS) | under(
    "self_attn",
    weights({"{q,k,v}_conv1d": (HEADS * WIDE_HEAD, 1, 4), "g_proj": (HEADS * WIDE_HEAD, HIDDEN), "o_norm": WIDE_HEAD}),
    weights({"f_a_proj": (WIDE_HEAD, HIDDEN), "f_b_proj": (HEADS * WIDE_HEAD, WIDE_HEAD), "b_proj": (HEADS, HIDDEN)}),
    # The converter keeps only one value of `A_log` for each head.
    {"A_log": WIDE_HEAD, "dt_bias": HEADS * WIDE_HEAD},
)
KIMI_EXPERTS = under(
    "block_sparse_moe",
    {"gate.weight": (EXPERTS, HIDDEN), "gate.e_score_correction_bias": EXPERTS},
    weights({"routed_expert_down_proj": (EXPERT_OUTER, HIDDEN), "routed_expert_up_proj": (HIDDEN, EXPERT_OUTER)}),
    weights({"routed_expert_norm": EXPERT_OUTER}),
    feed_forward(f"experts.{EACH_EXPERT}", EXPERT_INNER, "w{1,3}", "w2", EXPERT_OUTER),
    feed_forward("shared_experts", 2 * EXPERT_INNER),
)
KIMI_SHAPES = under(
    "language_model",
    ENDS,
    weights({"model.output_attn_res_norm": HIDDEN, "model.output_attn_res_proj": (1, HIDDEN)}),
    layers(NORMS, weights({"{self_attention,mlp}_res_norm": HIDDEN, "{self_attention,mlp}_res_proj": (1, HIDDEN)})),
    layers(KIMI_LINEAR_ATTENTION, numbers="{0..2}"),
    layers(queries(), keys_and_values(), weights({"self_attn.g_proj": (HEADS * VALUE, HIDDEN)}), numbers=3),
    layers(feed_forward(), numbers=0),
    layers(KIMI_EXPERTS, numbers=LATER_LAYERS),
)
MXFP4: Settings = {"quantization_config": {"quant_method": "compressed-tensors", "format": "mxfp4-pack-quantized"}}


def pack_experts(model: Checkpoint) -> None:
    """Two values to a byte, and an exponent for each 32."""
    for name in [name for name in model.tensors if ".experts." in name]:
        rows, columns = model.tensors.pop(name).shape
        model.tensors[f"{name}_packed"] = torch.randint(256, (rows, columns // 2), dtype=torch.uint8)
        model.tensors[f"{name}_scale"] = torch.randint(118, 124, (rows, columns // 32), dtype=torch.uint8)


LAYOUTS = {
    "dots3_note": Layout("Dots3NoteForCausalLM", DOTS, DOTS_SHAPES, dots_bpe),
    "kimi_k3": Layout("KimiK3ForConditionalGeneration", {"text_config": KIMI}, KIMI_SHAPES, no_tokenizer),
    "kimi_k3+mxfp4": Layout(
        "KimiK3ForConditionalGeneration", {"text_config": KIMI | MXFP4}, KIMI_SHAPES, no_tokenizer, pack_experts
    ),
    "plm": Layout(
        "PLMForCausalLM",
        LATENT | TIED | {"hidden_act": "relu2", "q_lora_rank": None},
        TIED_ENDS
        | layers(
            NORMS,
            weights({"self_attn.q_proj": (HEADS * (PLAIN + ROTATED), HIDDEN)}),
            keys_and_values(),
            feed_forward(ups="up_proj"),
        ),
        byte_bpe_without_bos,
    ),
}
