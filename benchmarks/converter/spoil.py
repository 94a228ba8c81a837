"""Spoils a copy of a GGUF, by swapping two rows of one tensor."""

import random
import shutil
from collections.abc import Sequence
from pathlib import Path

import gguf
import numpy as np

# Rows that are nearly alike could be swapped within the error of rounding.
LEAST_DIFFERENCE = 0.1


def spoil(files: Sequence[Path], folder: Path, seed: str) -> str:
    """Copies the parts of a GGUF into `folder`, and spoils them there. Returns what was done."""
    choose = random.Random(seed)
    copies = [shutil.copy(file, folder) for file in files]
    tensors = [tensor for copy in copies for tensor in gguf.GGUFReader(copy, "r+").tensors]
    for tensor in choose.sample(tensors, len(tensors)):
        # Each value of a vector counts as a row. Vectors are never quantized.
        rows = tensor.data.reshape(-1, tensor.data.shape[-1] if tensor.data.ndim > 1 else 1)
        if len(rows) < 2:
            continue
        pair = choose.sample(range(len(rows)), 2)
        first, second = rows[pair] if rows.dtype != np.uint8 else gguf.dequantize(rows[pair], tensor.tensor_type)
        if np.linalg.norm(first - second) > LEAST_DIFFERENCE * np.linalg.norm(first):
            rows[pair] = rows[pair[::-1]]
            return f"rows {pair[0]} and {pair[1]} of {tensor.name} swapped"
    raise ValueError(f"{files[0]} has no two rows that differ")
