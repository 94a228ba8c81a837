"""PLaMo 2, in which Mamba and attention take turns, and PLaMo 3."""

from converter.own_code.layout import Layout, Shapes, under, weights
from converter.own_code.parts import (
    EACH_LAYER,
    HEADS,
    HIDDEN,
    INNER,
    KEY_HEADS,
    LLAMA,
    TIED,
    TIED_ENDS,
    WIDE,
    WIDE_HEAD,
)
from converter.own_code.tokenizer_files import plamo_unigram

STATE, MAMBA_HEADS = 24, 4
MAMBA_INNER = MAMBA_HEADS * WIDE_HEAD
# No setting gives this rank: it is a sixteenth of the hidden size, and at least 64.
STEP_RANK = 64

SHARED = TIED_ENDS | under(
    f"model.layers.layers.{EACH_LAYER}",
    weights({"{pre,post}_{mixer,mlp}_norm": HIDDEN}),
    weights({"mlp.gate_up_proj": (2 * INNER, HIDDEN), "mlp.down_proj": (HIDDEN, INNER)}),
)
ATTENTION = weights({"qkv_proj": ((HEADS + 2 * KEY_HEADS) * WIDE_HEAD, HIDDEN), "o_proj": (HIDDEN, HEADS * WIDE_HEAD)})
MAMBA: Shapes = {
    "in_proj.weight": (2 * MAMBA_INNER, HIDDEN),
    "conv1d.weight": (MAMBA_INNER, 1, 4),
    "bcdt_proj.weight": (STEP_RANK + 2 * STATE, MAMBA_INNER),
    "dt_proj.weight": (MAMBA_HEADS, STEP_RANK),
    "{dt_bias,A_log,D}": MAMBA_HEADS,
    "dt_norm_weight": STEP_RANK,
    "{B,C}_norm_weight": STATE,
    "out_proj.weight": (HIDDEN, MAMBA_INNER),
}

LAYOUTS = {
    "plamo2": Layout(
        "Plamo2ForCausalLM",
        LLAMA
        | TIED
        | {
            "hidden_size_per_head": WIDE_HEAD,
            "mamba_enabled": True,
            "mamba_step": 2,
            "mamba_d_state": STATE,
            "mamba_d_conv": 4,
            "mamba_num_heads": MAMBA_HEADS,
        },
        SHARED
        | under("model.layers.layers.{0,2}.mixer", MAMBA)
        | under(
            "model.layers.layers.{1,3}.mixer",
            ATTENTION,
            {"q_weight": (HEADS, WIDE_HEAD), "k_weight": (KEY_HEADS, WIDE_HEAD)},
        ),
        plamo_unigram,
    ),
    "plamo3": Layout(
        "Plamo3ForCausalLM",
        LLAMA | WIDE | TIED | {"window_size": 512, "sliding_window_pattern": 4, "rope_local_theta": 1e4},
        SHARED | under(f"model.layers.layers.{EACH_LAYER}.mixer", ATTENTION, weights({"{q,k}_norm": WIDE_HEAD})),
        plamo_unigram,
    ),
}
