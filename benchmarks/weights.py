"""Random weights for the benchmarks of values."""

import torch
from common import Stored

ROWS, COLUMNS = 4096, 7168


def stored(dtype: str, tensor: torch.Tensor) -> Stored:
    data = tensor.flatten().view(torch.uint8).numpy().tobytes()
    return Stored(dtype, list(tensor.shape), len(data), lambda: data)


def nvfp4(rows: int = ROWS) -> dict[str, torch.Tensor]:
    scales = (torch.rand(rows, COLUMNS // 16) * 400 + 1).to(torch.float8_e4m3fn)
    codes = torch.randint(0, 256, (rows, COLUMNS // 2), dtype=torch.uint8)
    return {"weight": codes, "weight_scale": scales, "weight_scale_2": torch.tensor(1e-4)}


def layers(parts: dict[str, torch.Tensor], count: int) -> dict[str, Stored]:
    names = {torch.uint8: "U8", torch.float8_e4m3fn: "F8_E4M3", torch.float32: "F32", torch.bfloat16: "BF16"}
    one = {role: stored(names[part.dtype], part) for role, part in parts.items()}
    return {f"layers.{layer}.{role}": part for layer in range(count) for role, part in one.items()}
