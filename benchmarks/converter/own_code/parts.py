"""The sizes, settings and modules that most of these models share with Llama."""

from converter.configs import Settings
from converter.own_code.layout import Shapes, under, weights
from converter.tokenizer_files import VOCABULARY

# As in `configs.py`, sizes differ where they can.
LAYERS, HIDDEN, INNER, CONTEXT = 4, 96, 160, 2048
HEADS, KEY_HEADS, HEAD = 6, 2, 16
EXPERTS, USED_EXPERTS, EXPERT_INNER = 8, 3, 64
# For a model whose heads need not add up to its hidden size.
WIDE_HEAD = 32

KEYS = KEY_HEADS * HEAD
SQUARE, EMBEDDING = (HIDDEN, HIDDEN), (VOCABULARY, HIDDEN)
EACH_LAYER, LATER_LAYERS, EACH_EXPERT = f"{{0..{LAYERS - 1}}}", f"{{1..{LAYERS - 1}}}", f"{{0..{EXPERTS - 1}}}"
FULL, SLIDING = "full_attention", "sliding_attention"

SIZES: Settings = {"hidden_size": HIDDEN, "num_hidden_layers": LAYERS, "vocab_size": VOCABULARY}
LLAMA: Settings = SIZES | {
    "intermediate_size": INNER,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KEY_HEADS,
    "max_position_embeddings": CONTEXT,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-5,
    "rope_theta": 5e5,
    "tie_word_embeddings": False,
}
GPT2: Settings = {
    "n_embd": HIDDEN,
    "n_layer": LAYERS,
    "n_head": HEADS,
    "n_positions": CONTEXT,
    "vocab_size": VOCABULARY,
    "layer_norm_epsilon": 1e-5,
}
TIED: Settings = {"tie_word_embeddings": True}
WIDE: Settings = {"head_dim": WIDE_HEAD}

TIED_ENDS = weights({"model.embed_tokens": EMBEDDING, "model.norm": HIDDEN})
ENDS = TIED_ENDS | weights({"lm_head": EMBEDDING})
NORMS = weights({"{input,post_attention}_layernorm": HIDDEN})


def layers(*parts: Shapes, numbers: int | str = EACH_LAYER) -> Shapes:
    return under(f"model.layers.{numbers}", *parts)


def projections(head: int = HEAD, key_heads: int = KEY_HEADS) -> Shapes:
    """The modules that make queries, keys and values."""
    return {"q_proj": (HEADS * head, HIDDEN), "{k,v}_proj": (key_heads * head, HIDDEN)}


def attention(head: int = HEAD, key_heads: int = KEY_HEADS) -> Shapes:
    return under("self_attn", weights(projections(head, key_heads) | {"o_proj": (HIDDEN, HEADS * head)}))


def normed_attention(head: int) -> Shapes:
    return attention(head) | weights({"self_attn.{q,k}_norm": head})


def feed_forward(
    prefix: str = "mlp", inner: int = INNER, ups: str = "{gate,up}_proj", down: str = "down_proj", outer: int = HIDDEN
) -> Shapes:
    return under(prefix, weights({ups: (inner, outer), down: (outer, inner)}))


def experts(shared: int = 0) -> Shapes:
    routed = weights({"mlp.gate": (EXPERTS, HIDDEN)}) | feed_forward(f"mlp.experts.{EACH_EXPERT}", EXPERT_INNER)
    return routed | (feed_forward("mlp.shared_experts", shared * EXPERT_INNER) if shared else {})


LLAMA_LAYERS = layers(NORMS, attention(), feed_forward())
