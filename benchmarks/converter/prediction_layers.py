"""Adds the layers that predict further tokens. Published models have them, but Transformers builds none.

Only their shapes matter here, as all values are drawn later.
"""

import re

import torch

from converter.published import Checkpoint

Tensors = dict[str, torch.Tensor]


def layer_of(model: Checkpoint, number: int) -> tuple[str, Tensors]:
    """What the names of the text model's layers start with, and the tensors of one layer without that."""
    matches = [match for name in model.tensors if (match := re.fullmatch(rf"(.*layers\.){number}\.(.*)", name))]
    return matches[0][1], {match[2]: model.tensors[match[0]] for match in matches}


def joint(model: Checkpoint, projection: str, *norms: str) -> Tensors:
    """The projection that joins a token's embedding to the hidden state, and the norms around it."""
    hidden = model.text_config["hidden_size"]
    tensors = {f"{norm}.weight": torch.ones(hidden) for norm in norms}
    return tensors | {f"{projection}.weight": torch.ones(hidden, 2 * hidden)}


def add(model: Checkpoint, prefix: str, tensors: Tensors) -> None:
    model.tensors |= {prefix + name: tensor for name, tensor in tensors.items()}


def add_as_qwen(model: Checkpoint) -> None:
    _, last = layer_of(model, model.text_config["num_hidden_layers"] - 1)
    add(model, "mtp.layers.0.", last)
    add(model, "mtp.", joint(model, "fc", "pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"))


def add_as_deepseek(model: Checkpoint) -> None:
    layers = model.text_config["num_hidden_layers"]
    prefix, last = layer_of(model, layers - 1)
    table = torch.ones(model.text_config["vocab_size"], model.text_config["hidden_size"])
    own = joint(model, "eh_proj", "enorm", "hnorm", "shared_head.norm")
    add(model, f"{prefix}{layers}.", last | own | {"embed_tokens.weight": table, "shared_head.head.weight": table})


def add_as_mimo(model: Checkpoint) -> None:
    """Always three, each with a sliding window as layer 1 has, and without experts as layer 0 is."""
    (_, dense), (_, sliding) = layer_of(model, 0), layer_of(model, 1)
    layer = dense | {name: tensor for name, tensor in sliding.items() if name.startswith("self_attn.")}
    layer["pre_mlp_layernorm.weight"] = layer.pop("post_attention_layernorm.weight")
    for number in range(3):
        add(model, f"model.mtp.layers.{number}.", layer | joint(model, "eh_proj", "enorm", "hnorm", "final_layernorm"))


def add_prediction_layers(model: Checkpoint) -> None:
    if model.text_config["model_type"] == "mimo_v2_flash":
        add_as_mimo(model)
    elif model.text_config.get("mtp_num_hidden_layers"):
        add_as_qwen(model)
    elif model.text_config.get("num_nextn_predict_layers"):
        add_as_deepseek(model)
