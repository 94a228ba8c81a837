"""Random weights for the benchmarks of values."""

import torch
from common import Stored

ROWS, COLUMNS = 4096, 7168
DTYPES = {
    torch.uint8: "U8",
    torch.int32: "I32",
    torch.float8_e4m3fn: "F8_E4M3",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.float32: "F32",
}


def stored(dtype: str, tensor: torch.Tensor) -> Stored:
    data = tensor.flatten().view(torch.uint8).numpy().tobytes()
    return Stored(dtype, list(tensor.shape), len(data), lambda: data)


def nvfp4(rows: int = ROWS) -> dict[str, torch.Tensor]:
    scales = (torch.rand(rows, COLUMNS // 16) * 400 + 1).to(torch.float8_e4m3fn)
    codes = torch.randint(0, 256, (rows, COLUMNS // 2), dtype=torch.uint8)
    return {"weight": codes, "weight_scale": scales, "weight_scale_2": torch.tensor(1e-4)}


def awq() -> dict[str, torch.Tensor]:
    def words(rows: int) -> torch.Tensor:
        return torch.randint(-(2**31), 2**31, (rows, ROWS // 8), dtype=torch.int32)

    groups = COLUMNS // 128
    return {"qweight": words(COLUMNS), "qzeros": words(groups), "scales": (torch.rand(groups, ROWS) / 100 + 0.001).half()}


def bf16() -> dict[str, torch.Tensor]:
    return {"weight": (torch.randn(ROWS, COLUMNS) * 0.02).bfloat16()}


def layers(parts: dict[str, torch.Tensor], count: int) -> dict[str, Stored]:
    one = {role: stored(DTYPES[part.dtype], part) for role, part in parts.items()}
    return {f"layers.{layer}.{role}": part for layer in range(count) for role, part in one.items()}
