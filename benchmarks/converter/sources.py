"""Writes the folder that a case converts: a tiny random model with its tokenizer."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file

from converter.cases import Case
from converter.configs import set_token_ids, small_config, text_part
from converter.own_code.layout import Layout
from converter.prediction_layers import add_prediction_layers
from converter.published import Checkpoint, restore_form, restore_names
from converter.tokenizer_files import writer_for

CONFIG, WEIGHTS = "config.json", "model.safetensors"
MOST_PARAMETERS = 20_000_000


def refuse_large(model_class: Any, config: Any) -> None:
    """A size that no rule knows could fill the memory, so the model is first built without any."""
    with torch.device("meta"):
        sizes = {name: parameter.numel() for name, parameter in model_class(config).named_parameters()}
    if sum(sizes.values()) > MOST_PARAMETERS:
        raise ValueError(f"it has {sum(sizes.values()):,} parameters, most in {max(sizes, key=sizes.__getitem__)}")


def random_like(name: str, tensor: torch.Tensor) -> torch.Tensor:
    """Transformers starts norms and biases as constants, which would hide any mix-up between them."""
    if not tensor.is_floating_point():
        return tensor.clone()
    noise = torch.randn(tensor.shape)
    if "norm" in name.lower() or tensor.numel() == 1:
        return (1 + 0.25 * noise).bfloat16()
    return (noise * (0.05 if tensor.dim() > 1 else 0.5)).bfloat16()


def laid_out(layout: Layout, folder: Path) -> Checkpoint:
    tokenizer = layout.tokenizer(folder)
    ids = {name: getattr(tokenizer, name, None) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    config = {"architectures": [layout.model_class], "torch_dtype": "bfloat16"} | layout.config
    config |= {name: number for name, number in ids.items() if number is not None}
    model = Checkpoint(
        config, {name: random_like(name, torch.empty(shape)) for name, shape in layout.tensors().items()}
    )
    if layout.finish:
        layout.finish(model)
    return model


def built(case: Case, folder: Path) -> Checkpoint:
    model_class = getattr(transformers, case.model_class)
    config = small_config(model_class.config_class, case.settings)
    text_type = text_part(config).model_type
    set_token_ids(config, (case.tokenizer or writer_for(text_type))(folder))
    refuse_large(model_class, config)
    model_class(config).to(torch.bfloat16).save_pretrained(folder)

    model = Checkpoint(json.loads((folder / CONFIG).read_text()), load_file(folder / WEIGHTS))
    model.config["architectures"] = [case.published_class or case.model_class]
    restore_names(model, text_type)
    add_prediction_layers(model)
    model.tensors = {name: random_like(name, tensor) for name, tensor in model.tensors.items()}
    restore_form(model, text_type)
    (folder / WEIGHTS).unlink()
    return model


def write_source(case: Case, folder: Path) -> None:
    torch.manual_seed(0)
    folder.mkdir(parents=True)
    model = laid_out(case.layout, folder) if case.layout else built(case, folder)
    save_file(model.tensors, folder / WEIGHTS, metadata={"format": "pt"})
    (folder / CONFIG).write_text(json.dumps(model.config, indent=2))
    if case.add_files:
        case.add_files(folder)
