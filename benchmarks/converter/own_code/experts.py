"""Decoders with plain attention and a mixture of experts."""

from converter.configs import Settings
from converter.own_code.layout import Layout, Shapes, under, weights
from converter.own_code.parts import (
    EACH_EXPERT,
    EACH_LAYER,
    EMBEDDING,
    ENDS,
    EXPERT_INNER,
    EXPERTS,
    FULL,
    HEAD,
    HIDDEN,
    INNER,
    KEYS,
    LATER_LAYERS,
    LAYERS,
    LLAMA,
    NORMS,
    SLIDING,
    SQUARE,
    TIED,
    USED_EXPERTS,
    WIDE,
    WIDE_HEAD,
    attention,
    experts,
    feed_forward,
    layers,
    normed_attention,
)
from converter.tokenizer_files import byte_bpe_without_bos, sentencepiece_bpe

USED: Settings = {"num_experts_per_tok": USED_EXPERTS}
QWEN = LLAMA | USED | {"num_experts": EXPERTS, "moe_intermediate_size": EXPERT_INNER, "norm_topk_prob": True}
MIXTRAL = LLAMA | USED | {"num_local_experts": EXPERTS}
GROK = MIXTRAL | {"embedding_multiplier_scale": 78.38367176906169, "output_multiplier_scale": 0.5773502691896257}

BAILING = QWEN | {"num_shared_experts": 2, "first_k_dense_replace": 0}
BAILING_ENDS = weights({"{model.word_embeddings,lm_head}": EMBEDDING, "model.norm": HIDDEN})
BAILING_ATTENTION = NORMS | weights(
    {"attention.query_key_value": (HIDDEN + 2 * KEYS, HIDDEN), "attention.dense": SQUARE}
)
BAILING_SHAPES = BAILING_ENDS | layers(BAILING_ATTENTION, experts(shared=2))

BAILING2 = BAILING | {
    "num_shared_experts": 1,
    "first_k_dense_replace": 1,
    "head_dim": HEAD,
    "n_group": 2,
    "topk_group": 1,
    "routed_scaling_factor": 2.5,
    "score_function": "sigmoid",
}
BAILING2_ATTENTION = BAILING_ATTENTION | weights({"attention.{query,key}_layernorm": HEAD})
BAILING2_LAYER = BAILING2_ATTENTION | experts(shared=1) | {"mlp.gate.expert_bias": EXPERTS}
BAILING2_SHAPES = (
    BAILING_ENDS | layers(BAILING2_ATTENTION, feed_forward(), numbers=0) | layers(BAILING2_LAYER, numbers=LATER_LAYERS)
)
PREDICTION = weights({"{enorm,hnorm,final_layernorm}": HIDDEN, "eh_proj": (HIDDEN, 2 * HIDDEN)})


def mixtral_experts(inner: int) -> Shapes:
    router = weights({"gate": (EXPERTS, HIDDEN)})
    return under("block_sparse_moe", router, feed_forward(f"experts.{EACH_EXPERT}", inner, "w{1,3}", "w2"))


LAYOUTS = {
    "arctic": Layout(
        "ArcticForCausalLM",
        MIXTRAL | {"parallel_attn_mlp_res": True},
        ENDS
        | layers(
            NORMS,
            attention(),
            mixtral_experts(INNER),
            weights({"residual_layernorm": HIDDEN, "residual_mlp.w{1..3}": SQUARE}),
        ),
        sentencepiece_bpe,
    ),
    "bailing_moe": Layout("BailingMoeForCausalLM", BAILING | {"norm_head": False}, BAILING_SHAPES),
    "bailing_moe+norm-head": Layout("BailingMoeForCausalLM", BAILING | {"norm_head": True}, BAILING_SHAPES),
    "bailing_moe_v2": Layout(
        "BailingMoeV2ForCausalLM",
        BAILING2 | {"partial_rotary_factor": 0.5, "num_nextn_predict_layers": 1},
        BAILING2_SHAPES | layers(BAILING2_LAYER, PREDICTION, numbers=LAYERS),
    ),
    "deepseek": Layout(
        "DeepseekForCausalLM",
        LLAMA
        | USED
        | {
            "n_routed_experts": EXPERTS,
            "n_shared_experts": 2,
            "moe_intermediate_size": EXPERT_INNER,
            "first_k_dense_replace": 1,
            "norm_topk_prob": False,
            "scoring_func": "softmax",
        },
        ENDS
        | layers(NORMS, attention())
        | layers(feed_forward(), numbers=0)
        | layers(experts(shared=2), numbers=LATER_LAYERS),
    ),
    "grok": Layout(
        "GrokForCausalLM",
        GROK | TIED | {"attn_output_multiplier": 0.08838834764831845},
        weights({"transformer.in_out_embed": EMBEDDING, "transformer.rms_norm": HIDDEN})
        | under(
            f"transformer.decoder_layer.{EACH_LAYER}",
            weights({"rms_norm": HIDDEN, "rms_norm_{1..3}": HIDDEN, "router": (EXPERTS, HIDDEN)}),
            under("multi_head_attention", weights({"{query,linear}": SQUARE, "{key,value}": (KEYS, HIDDEN)})),
            feed_forward(f"moe.{EACH_EXPERT}", ups="{linear,linear_v}", down="linear_1"),
        ),
        sentencepiece_bpe,
    ),
    "grok2": Layout(
        "Grok1ForCausalLM",
        GROK
        | {
            "head_dim": HEAD,
            "moe_intermediate_size": EXPERT_INNER,
            "residual_moe": True,
            "attn_logit_softcapping": 30.0,
            "router_logit_softcapping": 30.0,
            "final_logit_softcapping": 50.0,
            "attn_temperature_len": 1024,
            "rope_type": "original",
            "scaling_factor": 8.0,
            "original_max_position_embeddings": 256,
            "extrapolation_factor": 1.0,
            "attn_factor": 1.0,
            "beta_fast": 8,
            "beta_slow": 1,
        },
        ENDS
        | layers(
            weights({"{pre,post}_{attn,moe}_norm": HIDDEN}), attention(), feed_forward(), mixtral_experts(EXPERT_INNER)
        ),
    ),
    # Each pair of experts shares one more, which is as wide as a head.
    "grovemoe": Layout(
        "GroveMoeForCausalLM",
        QWEN | WIDE,
        ENDS
        | layers(
            NORMS,
            normed_attention(WIDE_HEAD),
            experts(),
            feed_forward(f"mlp.chunk_experts.{{0..{EXPERTS // 2 - 1}}}", WIDE_HEAD),
            {"mlp.expert_bias": EXPERTS},
        ),
        byte_bpe_without_bos,
    ),
    "llada_moe": Layout(
        "LLaDAMoEModel",
        LLAMA | USED | {"num_experts": EXPERTS, "expert_intermediate_size": EXPERT_INNER},
        ENDS | layers(NORMS, normed_attention(HEAD), experts()),
    ),
    "maple": Layout(
        "MapleForCausalLM",
        QWEN
        | WIDE
        | {
            "layer_types": [SLIDING, SLIDING, SLIDING, FULL],
            "sliding_window": 512,
            "nope_on_global_attention": True,
            "partial_rotary_factor": 0.5,
        },
        BAILING_ENDS | layers(NORMS, normed_attention(WIDE_HEAD), experts()),
    ),
    "sarvam_moe": Layout("SarvamMoEForCausalLM", BAILING2, BAILING2_SHAPES),
    "smallthinker": Layout(
        "SmallThinkerForCausalLM",
        LLAMA
        | WIDE
        | {
            "intermediate_size": None,
            "moe_num_primary_experts": EXPERTS,
            "moe_num_active_primary_experts": USED_EXPERTS,
            "moe_ffn_hidden_size": EXPERT_INNER,
            "moe_primary_router_apply_softmax": True,
            "rope_layout": [0, 1, 1, 1],
            "sliding_window_layout": [0, 1, 1, 1],
            "sliding_window_size": 4096,
        },
        ENDS
        | layers(
            NORMS,
            attention(WIDE_HEAD),
            weights({"block_sparse_moe.primary_router": (EXPERTS, HIDDEN)}),
            feed_forward(f"block_sparse_moe.experts.{EACH_EXPERT}", EXPERT_INNER, "{gate,up}", "down"),
        ),
        byte_bpe_without_bos,
    ),
}
