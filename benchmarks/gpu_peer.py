"""The work of `scan` and `preview` in PyTorch, on the same card."""

from collections.abc import Iterator
from pathlib import Path

import torch
from common import fastest
from safetensors import safe_open

ROWS_AT_ONCE = 16_384
E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def decoded(path: Path) -> Iterator[torch.Tensor]:
    """The values of the NVFP4 and BF16 weights in a file, in pieces on the card."""
    levels = torch.tensor(E2M1 + [-level for level in E2M1], device="cuda")
    with safe_open(path, "pt", device="cuda") as file:
        for name in (name for name in file.keys() if name.endswith(".weight")):
            stored = file.get_tensor(name)
            if stored.is_floating_point():
                yield stored.float()
                continue
            blocks, overall = file.get_tensor(f"{name}_scale"), file.get_tensor(f"{name}_scale_2")
            for codes, scales in zip(stored.split(ROWS_AT_ONCE), blocks.split(ROWS_AT_ONCE)):
                unpacked = levels[torch.stack([codes & 15, codes >> 4], -1).int()].view(*scales.shape, 16)
                yield (unpacked * (scales.float() * overall).unsqueeze(-1)).flatten(1)


def time(path: Path, draws: bool) -> str:
    def work() -> None:
        for values in decoded(path):
            _ = values.aminmax(), torch.std_mean(values), values.count_nonzero(), values.isfinite().all()
            if draws:
                _ = values.histc(96), values.abs().view(-1, 512, 512, 14).amax((1, 3))
        torch.cuda.synchronize()

    return f"{fastest(work):.2f} s" if torch.cuda.is_available() else "no CUDA"
