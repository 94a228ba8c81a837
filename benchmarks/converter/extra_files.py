"""Files that a few cases need beside the model and its tokenizer."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

RANK = 8
ADAPTED = ["q_proj", "k_proj", "v_proj", "down_proj"]


def write_json(file: Path, content: object) -> None:
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(content, indent=2))


def add_image_processor(folder: Path) -> None:
    write_json(folder / "preprocessor_config.json", {"image_mean": [0.5] * 3, "image_std": [0.5] * 3})


def add_index(folder: Path) -> None:
    names = load_file(folder / "model.safetensors")
    write_json(folder / "model.safetensors.index.json", {"weight_map": dict.fromkeys(names, "model.safetensors")})


def add_mean_pooling(folder: Path) -> None:
    """As Sentence Transformers describes an embedding model."""
    modules = {"": "Transformer", "1_Pooling": "Pooling"}
    entries = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in modules.items()]
    write_json(folder / "modules.json", entries)
    write_json(folder / "1_Pooling/config.json", {"pooling_mode_mean_tokens": True})


def write_adapter(base: Path, folder: Path) -> None:
    """A random LoRA for the model in `base`, as PEFT saves one."""
    tensors = {}
    for name, weight in load_file(base / "model.safetensors").items():
        module = name.removesuffix(".weight")
        if module.endswith(tuple(ADAPTED)):
            rows, columns = weight.shape
            tensors[f"base_model.model.{module}.lora_A.weight"] = 0.05 * torch.randn(RANK, columns)
            tensors[f"base_model.model.{module}.lora_B.weight"] = 0.05 * torch.randn(rows, RANK)
    config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": RANK, "lora_alpha": 16, "target_modules": ADAPTED}
    write_json(folder / "adapter_config.json", config)
    save_file(tensors, folder / "adapter_model.safetensors", metadata={"format": "pt"})
