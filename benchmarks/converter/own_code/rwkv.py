"""RWKV 6 and 7, and the models that put their time mixing in the place of Qwen's attention."""

from converter.configs import Settings
from converter.own_code.layout import Layout, Shapes, biased, under, weights
from converter.own_code.parts import (
    EACH_LAYER,
    EMBEDDING,
    ENDS,
    HEAD,
    HEADS,
    HIDDEN,
    INNER,
    LATER_LAYERS,
    LLAMA,
    LLAMA_LAYERS,
    NORMS,
    SIZES,
    SQUARE,
    feed_forward,
    layers,
    projections,
)
from converter.own_code.tokenizer_files import rwkv_world
from converter.tokenizer_files import byte_bpe_without_bos

# A vector with axes for the batch and for time.
VECTOR = (1, 1, HIDDEN)
# Each low rank of version 7, by the letter of its tensors. The converter has these fixed for ARWKV.
RANKS = {"w": 64, "a": 64, "v": 32, "g": 128}

RWKV = SIZES | {"intermediate_size": INNER, "head_size": HEAD, "layer_norm_epsilon": 1e-5}
RANK_SETTINGS: Settings = {
    "lora_rank_decay": RANKS["w"],
    "lora_rank_iclr": RANKS["a"],
    "lora_rank_value_residual_mix": RANKS["v"],
    "lora_rank_gate": RANKS["g"],
}
FLA = SIZES | {
    "intermediate_size": INNER,
    "head_dim": HEAD,
    "norm_eps": 1e-5,
    "decay_low_rank_dim": RANKS["w"],
    "a_low_rank_dim": RANKS["a"],
    "v_low_rank_dim": RANKS["v"],
    "gate_low_rank_dim": RANKS["g"],
}
ARWKV = LLAMA | {"head_size": HEAD, "wkv_version": 7}

# The converter has these ranks fixed too: 32 for each of five mixes, and 64 for the decay.
MIXING_6: Shapes = {
    "time_maa_{x,w,k,v,r,g}": VECTOR,
    "time_maa_w1": (HIDDEN, 5 * 32),
    "time_maa_w2": (5, 32, HIDDEN),
    "time_decay": VECTOR,
    "time_decay_w1": (HIDDEN, 64),
    "time_decay_w2": (64, HIDDEN),
}
MATRICES = weights({"{receptance,key,value,output}": SQUARE})
GROUP_NORM = biased({"ln_x": HIDDEN})
CHANNELS = weights({"key": (INNER, HIDDEN), "value": (HIDDEN, INNER)})


def mixing_7(*, gate: bool) -> Shapes:
    shapes: Shapes = {"x_{r,w,k,v,a}": VECTOR, "{w,a,v}0": VECTOR, "k_{k,a}": VECTOR, "r_k": (HEADS, HEAD)}
    for letter in "wavg" if gate else "wav":
        shapes |= {f"{letter}1": (HIDDEN, RANKS[letter]), f"{letter}2": (RANKS[letter], HIDDEN)}
    return shapes | MATRICES | (GROUP_NORM | {"x_g": VECTOR} if gate else {})


def fla_low_rank(letter: str) -> Shapes:
    second = weights if letter == "g" else biased
    return under(
        f"attn.{letter}_lora.lora", weights({"0": (RANKS[letter], HIDDEN)}), second({"2": (HIDDEN, RANKS[letter])})
    )


def fla(mixes: Shapes) -> Layout:
    """With the names of the flash-linear-attention library, whose first layer has no low rank for its values."""
    shapes = (
        weights({"{model.embeddings,lm_head}": EMBEDDING})
        | biased({"model.{norm,layers.0.pre_norm}": HIDDEN})
        | layers(biased({"{attn_norm,ffn_norm,attn.g_norm}": HIDDEN}), under("ffn", CHANNELS, {"x_k": HIDDEN}))
        | layers(under("attn", mixes, weights({"{r,k,v,o}_proj": SQUARE}), {"k_{k,a}": HIDDEN, "r_k": (HEADS, HEAD)}))
        | layers(*map(fla_low_rank, "wag"))
        | layers(fla_low_rank("v"), numbers=LATER_LAYERS)
    )
    return Layout("RWKV7ForCausalLM", FLA, shapes, rwkv_world)


def arwkv(*, gate: bool) -> Layout:
    shapes = ENDS | layers(NORMS, feed_forward(), under("self_attn.time_mixer", mixing_7(gate=gate)))
    config = ARWKV | {"wkv_has_gate": gate, "wkv_has_group_norm": gate}
    return Layout("RwkvHybridForCausalLM", config, shapes, byte_bpe_without_bos)


LAYOUTS = {
    "arwkv7": arwkv(gate=True),
    "arwkv7+no-gate": arwkv(gate=False),
    "rwkv6": Layout(
        "Rwkv6ForCausalLM",
        RWKV | {"rescale_every": 2},
        weights({"{rwkv.embeddings,head}": EMBEDDING})
        | biased({"rwkv.{ln_out,blocks.0.pre_ln}": HIDDEN})
        | under(
            f"rwkv.blocks.{EACH_LAYER}",
            biased({"ln{1,2}": HIDDEN}),
            under("attention", MIXING_6, MATRICES, GROUP_NORM, {"gate.weight": SQUARE, "time_faaaa": (HEADS, HEAD)}),
            under("feed_forward", CHANNELS, {"receptance.weight": SQUARE, "time_maa_{k,r}": VECTOR}),
        ),
        rwkv_world,
    ),
    "rwkv6qwen2": Layout(
        "RWKV6Qwen2ForCausalLM",
        LLAMA,
        ENDS | LLAMA_LAYERS | layers(under("self_attn", MIXING_6, biased(projections()), {"gate.weight": SQUARE})),
        byte_bpe_without_bos,
    ),
    "rwkv7": Layout(
        "Rwkv7ForCausalLM",
        RWKV | RANK_SETTINGS,
        weights({"{model.embeddings,head}": EMBEDDING})
        | biased({"model.{pre_ln,ln_out}": HIDDEN})
        | under(
            f"model.blocks.{EACH_LAYER}",
            biased({"ln{1,2}": HIDDEN}),
            under("attention", mixing_7(gate=True)),
            under("feed_forward", CHANNELS, {"x_k": VECTOR}),
        ),
        rwkv_world,
    ),
    "rwkv7+fla": fla({"x_{r,w,k,v,a,g}": VECTOR}),
    "rwkv7+fla-fused": fla({"x_x": (6, HIDDEN)}),
}
