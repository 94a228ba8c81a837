"""What to convert: each class that both the converter and Transformers have, those in `own_code`, and variants."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import transformers

from converter.configs import Settings
from converter.extra_files import add_image_processor, add_index, add_mean_pooling
from converter.llama_cpp import registered_classes
from converter.own_code import LAYOUTS
from converter.own_code.layout import Layout
from converter.tokenizer_files import Writer, fallback_bpe, no_tokenizer, sentencepiece_bpe


@dataclass(frozen=True)
class Case:
    model_class: str
    # The converter's name for the class, if that is not Transformers'.
    published_class: str | None = None
    # Changes to the text model's config.
    settings: Settings = field(default_factory=dict)
    tokenizer: Writer | None = None
    add_files: Callable[[Path], None] | None = None
    # For the converter's command line.
    options: Sequence[str] = ()
    needs_transformers_4: bool = False
    # The case is a LoRA for this model, and not the model itself.
    as_adapter: bool = False
    # The class of the model that this one drafts tokens for, and whose tokenizer it shares.
    target_class: str | None = None
    # What to write, if Transformers cannot build the model.
    layout: Layout | None = None


# These were published with code of their own, and Transformers took them in under another name.
PUBLISHED_CLASSES = {
    "BailingHybridForCausalLM": "BailingMoeV3ForCausalLM",
    "Kimi_K25ForConditionalGeneration": "KimiK25ForConditionalGeneration",
    "MiniMaxForCausalLM": "MiniMaxText01ForCausalLM",
    "MptForCausalLM": "MPTForCausalLM",
    "PhimoeForCausalLM": "PhiMoEForCausalLM",
    "Qwen2_5OmniForConditionalGeneration": "Qwen2_5OmniModel",
}
# The converter knows only the text models within these.
HOLDERS = [
    "GraniteSpeechForConditionalGeneration",
    "InternVLForConditionalGeneration",
    "Lfm2VlForConditionalGeneration",
    "SmolVLMForConditionalGeneration",
]
LEFT_OUT = {
    "BaichuanForCausalLM": "the converter's class calls itself without end for each tensor but `W_pack`",
    "Gemma3nForConditionalGeneration": "its vision tower needs timm. Its text model is a case",
    "KimiLinearModel": "the converter stacks its experts only under the names of KimiLinearForCausalLM",
    "PlamoForCausalLM": "the converter takes only the published hidden size of 5,120",
    "PocketTTSModel": "the converter reads only its makers' format, which has other tensors and no config",
}
# A case is named after its type of model, and its head unless that is the usual one.
HEADS = {
    "LMHeadModel": "",
    "EncoderModel": "-encoder",
    "Model": "-bare",
    "ForMaskedLM": "-masked-lm",
    "ForSequenceClassification": "-classifier",
}

SCALED = {"rope_theta": 5e5, "factor": 8.0, "original_max_position_embeddings": 256}
LLAMA3_ROPE = SCALED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "short_factor": [1 + pair / 16 for pair in range(8)],
    "long_factor": [1.5 + pair for pair in range(8)],
}

NGRAMS = {
    "ple_layer_ids": [2],
    "ple_embed_dim": 128,
    "heads_per_ngram": 2,
    "ngram_vocab_size_base": 60,
    "split_ngram_parts": 2,
    # The config refuses n-grams without it. The tokenizer's id then takes its place.
    "eos_token_id": 0,
}
LABELS = {"id2label": {0: "no", 1: "perhaps", 2: "yes"}}
ONE_SCORE = {"id2label": {0: "LABEL_0"}}

# What a few cases need beyond their config.
ADJUSTMENTS: dict[str, dict[str, Any]] = {
    # Only named labels make the converter write a classifier as llama.cpp reads it.
    "bert-classifier": {"settings": LABELS},
    "distilbert-classifier": {"settings": LABELS},
    "modernbert-classifier": {"settings": LABELS},
    "roberta-classifier": {"settings": LABELS},
    "xlm-roberta-classifier": {"settings": ONE_SCORE},
    # The converter reads one of its slopes, which a lazy tensor does not allow.
    "jais": {"options": ["--no-lazy"]},
    # The converter drops this one's prediction layer, and counts it unless it is told not to.
    "minicpmv4_6": {"options": ["--no-mtp"]},
    "minimax": {"add_files": add_index},
    "muse_glimmer_assistant-bare": {"target_class": "MuseGlimmerForConditionalGeneration", "tokenizer": no_tokenizer},
}
# The converter fails on these, or writes wrong settings, once Transformers 5 has read the config for it.
NEED_TRANSFORMERS_4 = [
    "bailing_hybrid",
    "deepseek_v32",
    "gpt_neox",
    "mimo_v2_flash",
    "minimax_m3_vl",
    "nomic_bert",
    "nomic_bert+experts",
    "qwen4_exp",
    "qwen4_exp_text",
    "step3p7",
]
# Each variant's name is that of its case, a plus, and what is different about it.
VARIANTS: dict[str, dict[str, Any]] = {
    "bert-bare+f32": {"options": ["--outtype", "f32"]},
    "bert-bare+pooling": {"add_files": add_mean_pooling},
    "bert-classifier+one-score": {"settings": ONE_SCORE},
    # llama.cpp knows the model without this rank by its number of layers.
    "deepseek_v2+lite": {"settings": {"q_lora_rank": None, "num_hidden_layers": 27}},
    "cohere2_moe+fuse-gate-up-exps": {"options": ["--fuse-gate-up-exps"]},
    "falcon+multi-query": {"settings": {"new_decoder_architecture": False, "num_kv_heads": 1}},
    "falcon_h1+f32": {"options": ["--outtype", "f32"]},
    "gemma3+mmproj": {"options": ["--mmproj", "--outtype", "f16"], "add_files": add_image_processor},
    "gemma3_text+f16": {"options": ["--outtype", "f16"]},
    "gemma4_text+experts": {"settings": {"enable_moe_block": True, "attention_k_eq_v": True}},
    "glm4_moe+mtp": {"options": ["--mtp"]},
    "glm4_moe+no-mtp": {"options": ["--no-mtp"]},
    "gpt2+f16": {"options": ["--outtype", "f16"]},
    "llama+bf16": {"options": ["--outtype", "bf16"]},
    "llama+biases": {"settings": {"attention_bias": True, "mlp_bias": True}},
    "llama+f16": {"options": ["--outtype", "f16"]},
    "llama+f32": {"options": ["--outtype", "f32"]},
    "llama+fallback-bpe": {"tokenizer": fallback_bpe},
    "llama+fuse-qkv": {"options": ["--fuse-qkv"]},
    "llama+llama3-rope": {"settings": {"rope_parameters": LLAMA3_ROPE, "tie_word_embeddings": True}},
    "llama+lora": {"as_adapter": True},
    "llama+sentencepiece": {"tokenizer": sentencepiece_bpe},
    "llama+split": {"options": ["--split-max-tensors", "16"]},
    "mamba2+f16": {"options": ["--outtype", "f16"]},
    "mistral3+mistral4": {"settings": {"model_type": "mistral4"}},
    "phi3+long-rope": {"settings": {"rope_parameters": LONG_ROPE, "max_position_embeddings": 131072}},
    "qwen2+fuse-qkv": {"options": ["--fuse-qkv"]},
    "qwen2+yarn": {"settings": {"rope_parameters": SCALED | {"rope_type": "yarn"}, "max_position_embeddings": 2048}},
    "qwen3_5+f32": {"options": ["--outtype", "f32"]},
    "qwen3_5+mtp": {"options": ["--mtp"]},
    "qwen3_5+no-mtp": {"options": ["--no-mtp"]},
    "qwen3_5_moe+fuse-gate-up-exps": {"options": ["--fuse-gate-up-exps"]},
    "qwen3_moe+fuse-qkv": {"options": ["--fuse-qkv"]},
    "qwen3_next+no-mtp": {"options": ["--no-mtp"]},
    "qwen4_exp_text+ngrams": {"settings": NGRAMS},
    "stablelm+parallel": {"settings": {"use_parallel_residual": True}},
    "t5+f16": {"options": ["--outtype", "f16"]},
}


def name_of(model_class: str) -> str:
    model_type: str = getattr(transformers, model_class).config_class.model_type
    return model_type + next((word for ending, word in HEADS.items() if model_class.endswith(ending)), "")


def all_cases() -> dict[str, Case]:
    in_both = registered_classes().keys() & set(dir(transformers))
    classes = sorted(in_both.union(PUBLISHED_CLASSES, HOLDERS) - LEFT_OUT.keys())
    cases = {name_of(name): Case(name, PUBLISHED_CLASSES.get(name)) for name in classes}
    cases |= {name: Case(layout.model_class, layout=layout) for name, layout in LAYOUTS.items()}
    cases |= {name: replace(cases[name], needs_transformers_4=True) for name in NEED_TRANSFORMERS_4}
    for name, changes in (ADJUSTMENTS | VARIANTS).items():
        cases[name] = replace(cases[name.partition("+")[0]], **changes)
    return dict(sorted(cases.items()))
