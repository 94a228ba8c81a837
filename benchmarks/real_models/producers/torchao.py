"""Checkpoints from torchao, which quantizes a model while Transformers loads it."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torchao.quantization import Float8WeightOnlyConfig, Int8WeightOnlyConfig, IntxWeightOnlyConfig, PerGroup
from transformers import TorchAoConfig

from real_models.pretrained import load, save
from real_models.workspace import made

CONFIGS = {
    "FP8": Float8WeightOnlyConfig(),
    "INT8": Int8WeightOnlyConfig(version=2),
    "INT4": IntxWeightOnlyConfig(weight_dtype=torch.int4, granularity=PerGroup(64)),  # type: ignore[attr-defined]
}


def write(config: Any, out: Path) -> None:
    save(load(quantization_config=TorchAoConfig(config), device_map="cpu"), out)


if __name__ == "__main__":
    for name, config in CONFIGS.items():
        made(f"torchao-{name}", partial(write, config))
