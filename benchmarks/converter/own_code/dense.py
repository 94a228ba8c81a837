"""Decoders with plain attention and no experts."""

from dataclasses import replace

import torch

from converter.configs import Settings
from converter.own_code.layout import Layout, Shapes, biased, under, weights
from converter.own_code.parts import (
    CONTEXT,
    EACH_LAYER,
    EMBEDDING,
    ENDS,
    FULL,
    GPT2,
    HEAD,
    HEADS,
    HIDDEN,
    INNER,
    KEY_HEADS,
    KEYS,
    LAYERS,
    LLAMA,
    LLAMA_LAYERS,
    NORMS,
    SIZES,
    SLIDING,
    SQUARE,
    TIED,
    TIED_ENDS,
    WIDE,
    WIDE_HEAD,
    attention,
    feed_forward,
    layers,
    normed_attention,
    projections,
)
from converter.own_code.tokenizer_files import whole_sentencepiece
from converter.published import Checkpoint
from converter.tokenizer_files import VOCABULARY, byte_bpe_without_bos, fallback_bpe, no_tokenizer, sentencepiece_bpe

FUSED = (HIDDEN + 2 * KEYS, HIDDEN)
OWN_KEY_HEADS: Settings = {"num_key_value_heads": HEADS}
LLAMA3_ROPE: Settings = {
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 256,
    }
}
LONG_ROPE: Settings = {
    "rope_scaling": {
        "rope_type": "longrope",
        "short_factor": [1 + pair / 16 for pair in range(HEAD // 2)],
        "long_factor": [1.5 + pair for pair in range(HEAD // 2)],
        "original_max_position_embeddings": 256,
    }
}
MINICPM = LLAMA | {"scale_emb": 12, "scale_depth": 1.4, "dim_model_base": 32}
GPT2_ENDS = weights({"transformer.wte": EMBEDDING, "lm_head": EMBEDDING})
TALKIE_ENDS: Shapes = {"model.embed.weight": EMBEDDING, "lm_head": EMBEDDING, "lm_head_gain.w_g": 1}


def blocks(*parts: Shapes) -> Shapes:
    return under(f"transformer.h.{EACH_LAYER}", *parts)


def deci_block(heads_in_group: int | None, multiplier: float | None, *, linear: bool = False) -> Settings:
    no_attention = heads_in_group is None and not linear
    return {
        "attention": {"n_heads_in_group": heads_in_group, "no_op": no_attention, "replace_with_linear": linear},
        "ffn": {"ffn_mult": multiplier, "no_op": multiplier is None, "replace_with_linear": False},
    }


def openelm_layer(number: int, heads: int, key_heads: int, inner: int) -> Shapes:
    modules: Shapes = {
        "{attn,ffn}_norm": HIDDEN,
        "attn.qkv_proj": ((heads + 2 * key_heads) * HEAD, HIDDEN),
        "attn.{q,k}_norm": HEAD,
        "attn.out_proj": (HIDDEN, heads * HEAD),
        "ffn.proj_1": (2 * inner, HIDDEN),
        "ffn.proj_2": (HIDDEN, inner),
    }
    return under(f"transformer.layers.{number}", weights(modules))


def add_alibi_slopes(model: Checkpoint) -> None:
    """The converter works out the greatest bias from the first slope."""
    model.tensors["transformer.relative_pe.slopes"] = 0.5 ** torch.tensor([[2.0], [4], [6], [8], [1], [3]])


LAYOUTS = {
    "chatglm": Layout(
        "ChatGLMModel",
        {
            "hidden_size": HIDDEN,
            "ffn_hidden_size": INNER,
            "num_layers": LAYERS,
            "num_attention_heads": HEADS,
            "kv_channels": HEAD,
            "multi_query_attention": True,
            "multi_query_group_num": KEY_HEADS,
            "padded_vocab_size": VOCABULARY,
            "vocab_size": VOCABULARY,
            "seq_length": CONTEXT,
            "layernorm_epsilon": 1.5625e-7,
            "rope_ratio": 500,
            "add_qkv_bias": True,
        },
        under(
            "transformer",
            weights({"{embedding.word_embeddings,output_layer}": EMBEDDING, "encoder.final_layernorm": HIDDEN}),
            {"rotary_pos_emb.inv_freq": HEAD // 4},
            under(
                f"encoder.layers.{EACH_LAYER}",
                NORMS,
                biased({"self_attention.query_key_value": FUSED}),
                weights({"self_attention.dense": SQUARE}),
                weights({"mlp.dense_h_to_4h": (2 * INNER, HIDDEN), "mlp.dense_4h_to_h": (HIDDEN, INNER)}),
            ),
        ),
        byte_bpe_without_bos,
    ),
    "codeshell": Layout(
        "CodeShellForCausalLM",
        GPT2 | {"group_query_attention": True, "num_query_groups": KEY_HEADS, "position_embedding_type": "rope"},
        GPT2_ENDS
        | biased({"transformer.ln_f": HIDDEN})
        | blocks(
            biased({"ln_{1,2}": HIDDEN, "attn.c_attn": FUSED, "attn.c_proj": SQUARE}),
            biased({"mlp.c_fc": (4 * HIDDEN, HIDDEN), "mlp.c_proj": (HIDDEN, 4 * HIDDEN)}),
            {"attn.rotary_emb.inv_freq": HEAD // 2},
        ),
        byte_bpe_without_bos,
    ),
    # Its layers have full attention, a matrix in its place, none, and no feed-forward part.
    "deci": Layout(
        "DeciLMForCausalLM",
        LLAMA
        | {
            "intermediate_size": None,
            "num_key_value_heads": None,
            "block_configs": [
                deci_block(3, 5.25),
                deci_block(None, 2.625, linear=True),
                deci_block(None, 1.3125),
                deci_block(2, None),
            ],
        },
        ENDS
        | layers(NORMS, attention(), feed_forward(inner=512), numbers=0)
        | layers(NORMS, weights({"self_attn.linear_attn": SQUARE}), feed_forward(inner=256), numbers=1)
        | layers(weights({"post_attention_layernorm": HIDDEN}), feed_forward(inner=256), numbers=2)
        | layers(weights({"input_layernorm": HIDDEN}), attention(key_heads=3), numbers=3),
        fallback_bpe,
    ),
    "deci+key-heads": Layout(
        "DeciLMForCausalLM",
        LLAMA | {"num_key_value_heads_per_layer": [2, 1, 1, 3]},
        ENDS
        | layers(NORMS, feed_forward())
        | layers(attention(key_heads=2), numbers=0)
        | layers(attention(key_heads=1), numbers="{1,2}")
        | layers(attention(key_heads=3), numbers=3),
        fallback_bpe,
    ),
    "dream": Layout(
        "DreamModel",
        LLAMA | {"mask_token_id": VOCABULARY - 1},
        ENDS | LLAMA_LAYERS | layers(under("self_attn", biased(projections()))),
        byte_bpe_without_bos,
    ),
    "exaone": Layout(
        "ExaoneForCausalLM",
        {
            "hidden_size": HIDDEN,
            "intermediate_size": INNER,
            "num_layers": LAYERS,
            "num_attention_heads": HEADS,
            "num_key_value_heads": KEY_HEADS,
            "head_dim": HEAD,
            "vocab_size": VOCABULARY,
            "max_position_embeddings": CONTEXT,
            "activation_function": "silu",
            "layer_norm_epsilon": 1e-5,
            "rope_theta": 1e6,
        },
        GPT2_ENDS
        | weights({"transformer.ln_f": HIDDEN})
        | blocks(
            weights({"ln_{1,2}": HIDDEN}),
            under("attn.attention", weights(projections() | {"out_proj": SQUARE})),
            feed_forward(ups="c_fc_{0,1}", down="c_proj"),
        ),
    ),
    "internlm2": Layout(
        "InternLM2ForCausalLM",
        LLAMA | {"bias": False, "rope_scaling": {"type": "dynamic", "factor": 2.0}},
        weights({"{model.tok_embeddings,output}": EMBEDDING, "model.norm": HIDDEN})
        | layers(
            weights({"{attention,ffn}_norm": HIDDEN, "attention.wqkv": FUSED, "attention.wo": SQUARE}),
            feed_forward("feed_forward", ups="w{1,3}", down="w2"),
        ),
        whole_sentencepiece,
    ),
    "internlm3": Layout(
        "InternLM3ForCausalLM",
        LLAMA | WIDE,
        ENDS | layers(NORMS, attention(WIDE_HEAD), feed_forward()),
        sentencepiece_bpe,
    ),
    # As in GPT-2, each matrix has a column for each output.
    "jais": Layout(
        "JAISLMHeadModel",
        GPT2
        | {
            "n_inner": INNER,
            "activation_function": "swiglu",
            "position_embedding_type": "alibi",
            "mup_embeddings_scale": 9.17,
            "mup_output_alpha": 1.09,
            "mup_width_scale": 0.17,
            "mup_scale_qk_dot_by_d": True,
        },
        GPT2_ENDS
        | biased({"transformer.ln_f": HIDDEN})
        | blocks(
            biased({"ln_{1,2}": HIDDEN, "attn.c_proj": SQUARE}),
            weights(
                {
                    "attn.c_attn": (HIDDEN, 3 * HIDDEN),
                    "mlp.{c_fc,c_fc2}": (HIDDEN, INNER),
                    "mlp.c_proj": (INNER, HIDDEN),
                }
            ),
            {"attn.c_attn.bias": 3 * HIDDEN, "mlp.{c_fc,c_fc2}.bias": INNER, "mlp.c_proj.bias": HIDDEN},
        ),
        byte_bpe_without_bos,
        add_alibi_slopes,
    ),
    "llada": Layout(
        "LLaDAModelLM",
        {
            "d_model": HIDDEN,
            "mlp_hidden_size": INNER,
            "n_layers": LAYERS,
            "n_heads": HEADS,
            "n_kv_heads": KEY_HEADS,
            "vocab_size": VOCABULARY,
            "embedding_size": VOCABULARY,
            "max_sequence_length": CONTEXT,
            "rms_norm_eps": 1e-5,
            "rope_theta": 5e5,
            "mask_token_id": VOCABULARY - 1,
            "weight_tying": False,
        },
        under(
            "model.transformer",
            weights({"{wte,ff_out}": EMBEDDING, "ln_f": HIDDEN}),
            under(f"blocks.{EACH_LAYER}", weights(projections() | {"{attn,ff}_norm": HIDDEN, "attn_out": SQUARE})),
            feed_forward(f"blocks.{EACH_LAYER}", ups="{ff,up}_proj", down="ff_out"),
        ),
    ),
    "maincoder": Layout(
        "MaincoderForCausalLM",
        LLAMA | WIDE | TIED,
        TIED_ENDS | layers(NORMS, normed_attention(WIDE_HEAD), feed_forward()),
    ),
    "minicpm": Layout("MiniCPMForCausalLM", MINICPM | TIED, TIED_ENDS | LLAMA_LAYERS, sentencepiece_bpe),
    "minicpm+long-rope": Layout("MiniCPMForCausalLM", MINICPM | LONG_ROPE, ENDS | LLAMA_LAYERS, sentencepiece_bpe),
    "nanbeige": Layout("NanbeigeForCausalLM", LLAMA | {"num_loops": 2}, ENDS | LLAMA_LAYERS, sentencepiece_bpe),
    "openelm": Layout(
        "OpenELMForCausalLM",
        {
            "model_dim": HIDDEN,
            "num_transformer_layers": 3,
            "num_query_heads": [4, 6, 8],
            "num_kv_heads": [1, 2, 2],
            "head_dim": HEAD,
            "ffn_multipliers": [0.6, 1.7, 4.0],
            "ffn_dim_divisor": 32,
            "vocab_size": VOCABULARY,
            "max_context_length": CONTEXT,
            "rope_freq_constant": 10000,
            "share_input_output_layers": True,
        },
        weights({"transformer.token_embeddings": EMBEDDING, "transformer.norm": HIDDEN})
        | openelm_layer(0, 4, 1, 64)
        | openelm_layer(1, 6, 2, 160)
        | openelm_layer(2, 8, 2, 384),
        sentencepiece_bpe,
    ),
    "orion": Layout(
        "OrionForCausalLM",
        LLAMA | {"rope_theta": 1e4},
        ENDS
        | LLAMA_LAYERS
        | biased({"model.norm": HIDDEN})
        | layers(biased({"{input,post_attention}_layernorm": HIDDEN})),
        sentencepiece_bpe,
    ),
    "pangu_embedded": Layout(
        "PanguEmbeddedForCausalLM",
        LLAMA | {"bias": True},
        ENDS | LLAMA_LAYERS | layers(under("self_attn", biased(projections() | {"o_proj": SQUARE}))),
        sentencepiece_bpe,
    ),
    # Its config counts the gate and the projection beside it as one width.
    "qwen": Layout(
        "QWenLMHeadModel",
        SIZES
        | {
            "intermediate_size": 2 * INNER,
            "num_attention_heads": HEADS,
            "kv_channels": HEAD,
            "max_position_embeddings": CONTEXT,
            "layer_norm_epsilon": 1e-6,
            "rotary_emb_base": 10000,
            "rotary_pct": 1.0,
        },
        GPT2_ENDS
        | weights({"transformer.ln_f": HIDDEN})
        | blocks(
            weights({"ln_{1,2}": HIDDEN, "attn.c_proj": SQUARE}),
            biased({"attn.c_attn": (3 * HIDDEN, HIDDEN)}),
            feed_forward(ups="w{1,2}", down="c_proj"),
        ),
        no_tokenizer,
    ),
    # Its inner width is two thirds of four times the hidden size, rounded up to a multiple of 256.
    "refact": Layout(
        "GPTRefactForCausalLM",
        GPT2 | {"multi_query": True},
        GPT2_ENDS
        | weights({"ln_f": HIDDEN})
        | blocks(
            weights({"ln_{1,2}": HIDDEN, "attn.{q,c_proj}": SQUARE, "attn.kv": (2 * HEAD, HIDDEN)}),
            weights({"mlp.gate_up_proj": (2 * 256, HIDDEN), "mlp.c_proj": (HIDDEN, 256)}),
        ),
        byte_bpe_without_bos,
    ),
    "spark2_5": Layout(
        "Spark2_5ForCausalLM",
        LLAMA
        | WIDE
        | TIED
        | {
            "hidden_act": "gelu",
            "gate_attn_act_mode": "sigmoid",
            "headwise_attn_output_gate": True,
            "layer_types": [SLIDING, SLIDING, SLIDING, FULL],
            "sliding_window": 512,
            "rope_parameters": {
                FULL: {"rope_theta": 5e5, "partial_rotary_factor": 0.25},
                SLIDING: {"rope_theta": 1e4, "partial_rotary_factor": 1.0},
            },
        },
        weights({"model.embedding": EMBEDDING, "model.norm": HIDDEN})
        | layers(
            NORMS,
            weights({"self_attn.q_k_v_proj": ((HEADS + 2 * KEY_HEADS) * WIDE_HEAD, HIDDEN)}),
            weights({"self_attn.g_proj": (HEADS, HIDDEN), "self_attn.out_proj": (HIDDEN, HEADS * WIDE_HEAD)}),
            feed_forward(),
        ),
    ),
    # It has gains in the place of norms.
    "talkie": Layout(
        "TalkieForCausalLM",
        LLAMA | OWN_KEY_HEADS | {"head_dim": HEAD, "rms_norm_eps": None},
        TALKIE_ENDS
        | under(
            f"model.blocks.{EACH_LAYER}",
            weights({"attn.attn_{query,key,value,resid}": SQUARE}),
            feed_forward(ups="mlp_{gate,linear}", down="mlp_resid"),
            {"attn.head_gain.head_g": HEADS, "{attn_gain,mlp_gain,embed_skip}.a_g": 1},
        ),
    ),
    "xverse": Layout(
        "XverseForCausalLM",
        LLAMA | OWN_KEY_HEADS,
        ENDS | layers(NORMS, attention(key_heads=HEADS), feed_forward()),
        fallback_bpe,
    ),
}
# Transformers 5 opens no tokenizer beside an unknown config with this kind of RoPE.
LAYOUTS |= {
    f"{name}+llama3-rope": replace(LAYOUTS[name], config=LAYOUTS[name].config | LLAMA3_ROPE, tokenizer=no_tokenizer)
    for name in ("deci", "exaone")
}
