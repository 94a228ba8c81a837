"""Checkpoints from bitsandbytes, which quantizes a model while Transformers loads it."""

from functools import partial
from pathlib import Path
from typing import Any

from transformers import BitsAndBytesConfig

from real_models.pretrained import load, save
from real_models.workspace import made

SETTINGS: dict[str, dict[str, Any]] = {
    "NF4": {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"},
    "NF4-nested": {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True},
    "FP4": {"load_in_4bit": True, "bnb_4bit_quant_type": "fp4"},
    "INT8": {"load_in_8bit": True},
}


def write(settings: dict[str, Any], out: Path) -> None:
    config = BitsAndBytesConfig(**settings)  # type: ignore[no-untyped-call]
    save(load(quantization_config=config, device_map="cpu"), out)


if __name__ == "__main__":
    for name, settings in SETTINGS.items():
        made(f"bitsandbytes-{name}", partial(write, settings))
