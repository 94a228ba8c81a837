"""Checkpoints from MLX, by way of mlx-lm's converter."""

from functools import partial
from pathlib import Path
from typing import Any

from mlx_lm.convert import convert

from real_models.sources import instruct
from real_models.workspace import made

SETTINGS: dict[str, dict[str, Any]] = {
    "affine-4": {"q_mode": "affine", "q_bits": 4},
    "affine-8": {"q_mode": "affine", "q_bits": 8},
    "MXFP4": {"q_mode": "mxfp4"},
    "NVFP4": {"q_mode": "nvfp4"},
    "MXFP8": {"q_mode": "mxfp8"},
}


def write(settings: dict[str, Any], out: Path) -> None:
    convert(str(instruct()), str(out), quantize=True, **settings)


if __name__ == "__main__":
    for name, settings in SETTINGS.items():
        made(f"mlx-{name}", partial(write, settings))
