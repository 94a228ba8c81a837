"""Embedding models that descend from BERT."""

from converter.configs import Settings
from converter.own_code.layout import Layout, Shapes, biased, under, weights
from converter.own_code.parts import (
    CONTEXT,
    EACH_LAYER,
    EMBEDDING,
    EXPERTS,
    GPT2,
    HEADS,
    HIDDEN,
    INNER,
    SIZES,
    SQUARE,
    feed_forward,
)
from converter.tokenizer_files import roberta_bpe, wordpiece, xlm_roberta_unigram

EMBEDDINGS = weights({"embeddings.word_embeddings": EMBEDDING, "embeddings.token_type_embeddings": (2, HIDDEN)})

JINA = SIZES | {
    "intermediate_size": INNER,
    "num_attention_heads": HEADS,
    "max_position_embeddings": 8192,
    "type_vocab_size": 2,
    "layer_norm_eps": 1e-12,
    "position_embedding_type": "alibi",
    "feed_forward_type": "geglu",
}
JINA_ENDS = EMBEDDINGS | biased({"embeddings.LayerNorm": HIDDEN, "pooler.dense": SQUARE})
JINA_ATTENTION = under(
    "attention", biased({"self.{query,key,value}": SQUARE, "output.dense": SQUARE, "output.LayerNorm": HIDDEN})
)

NOMIC = GPT2 | {
    "n_inner": INNER,
    "type_vocab_size": 2,
    "max_trained_positions": 2048,
    "causal": False,
    "prenorm": False,
    "rotary_emb_base": 1000,
    "rotary_emb_fraction": 1.0,
    "rotary_emb_interleaved": False,
    "rotary_emb_scale_base": None,
}
# For the model with experts, the converter puts `<mask>` at id 250,001.
XLM_VOCABULARY = 250_048
NOMIC_ENDS = EMBEDDINGS | biased({"emb_ln": HIDDEN, f"encoder.layers.{EACH_LAYER}.norm{{1,2}}": HIDDEN})
NOMIC_ATTENTION: Shapes = {"attn.Wqkv": (3 * HIDDEN, HIDDEN), "attn.out_proj": SQUARE}


def nomic_biases(present: bool) -> Settings:
    return dict.fromkeys(["qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias"], present)


LAYOUTS = {
    "jina_bert_v2": Layout(
        "JinaBertForMaskedLM",
        JINA,
        JINA_ENDS
        | under(
            f"encoder.layer.{EACH_LAYER}",
            JINA_ATTENTION,
            weights({"mlp.gated_layers": (2 * INNER, HIDDEN)}),
            biased({"mlp.wo": (HIDDEN, INNER), "mlp.layernorm": HIDDEN}),
        ),
        wordpiece,
    ),
    "jina_bert_v2+code": Layout(
        "JinaBertForMaskedLM",
        JINA,
        JINA_ENDS
        | under(
            f"encoder.layer.{EACH_LAYER}",
            JINA_ATTENTION,
            biased({"attention.self.layer_norm_{q,k}": HIDDEN, "layer_norm_{1,2}": HIDDEN}),
            weights({"mlp.up_gated_layer": (2 * INNER, HIDDEN)}),
            biased({"mlp.down_layer": (HIDDEN, INNER)}),
        ),
        roberta_bpe,
    ),
    # Its inner width is two thirds of the one in its config.
    "neobert": Layout(
        "NeoBERTLMHead",
        SIZES
        | {"intermediate_size": INNER * 3 // 2, "num_attention_heads": HEADS, "max_length": CONTEXT, "norm_eps": 1e-5},
        weights({"model.encoder": EMBEDDING, "model.layer_norm": HIDDEN})
        | biased({"decoder": EMBEDDING})
        | under(
            f"model.transformer_encoder.{EACH_LAYER}",
            weights({"{attention,ffn}_norm": HIDDEN, "qkv": (3 * HIDDEN, HIDDEN), "wo": SQUARE}),
            weights({"ffn.w12": (2 * INNER, HIDDEN), "ffn.w3": (HIDDEN, INNER)}),
        ),
        wordpiece,
    ),
    "nomic_bert": Layout(
        "NomicBertModel",
        NOMIC | nomic_biases(False) | {"n_positions": 8192, "activation_function": "swiglu"},
        NOMIC_ENDS
        | under(f"encoder.layers.{EACH_LAYER}", weights(NOMIC_ATTENTION), feed_forward(ups="fc1{1,2}", down="fc2")),
        wordpiece,
    ),
    "nomic_bert+experts": Layout(
        "NomicBertModel",
        NOMIC
        | nomic_biases(True)
        | {
            "activation_function": "gelu",
            "moe_every_n_layers": 2,
            "num_experts": EXPERTS,
            "moe_top_k": 2,
            "type_vocab_size": 1,
            "vocab_size": XLM_VOCABULARY,
        },
        NOMIC_ENDS
        | weights(
            {"embeddings.word_embeddings": (XLM_VOCABULARY, HIDDEN), "embeddings.token_type_embeddings": (1, HIDDEN)}
        )
        | under(f"encoder.layers.{EACH_LAYER}", biased(NOMIC_ATTENTION))
        | under("encoder.layers.{0,2}.mlp", biased({"fc1": (INNER, HIDDEN), "fc2": (HIDDEN, INNER)}))
        | under(
            "encoder.layers.{1,3}.mlp",
            {
                "router.layer.weight": (EXPERTS, HIDDEN),
                "experts.mlp.w{1,2}": (EXPERTS * INNER, HIDDEN),
                "experts.bias": HIDDEN,
            },
        ),
        xlm_roberta_unigram,
    ),
}
