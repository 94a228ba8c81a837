"""`preview`, `scan` and `diff` on the CPU, beside ModelOpt and a PyTorch loop."""

from pathlib import Path

import torch
import weights
from common import BINARY, fastest, heading, race, row, scratch
from safetensors import safe_open

# ModelOpt decorates a function that is not used here with TorchScript, which newer PyTorch lacks.
vars(torch.jit).setdefault("script", lambda function: function)
from modelopt.torch.quantization.qtensor import NVFP4QTensor  # noqa: E402

LAYERS = 64
ROWS, COLUMNS = 4096, 7168


def torch_diff(base: Path, other: Path) -> None:
    with safe_open(base, "pt") as before, safe_open(other, "pt") as after:
        for name in before.keys():
            a, b = before.get_tensor(name).float().flatten(), after.get_tensor(name).float().flatten()
            gap = a - b
            _ = (a != b).sum(), gap.abs().max(), gap.norm() / a.norm(), a.dot(b) / (a.norm() * b.norm())


def modelopt_seconds(path: Path) -> float:
    """For one weight."""
    with safe_open(path, "pt") as file:
        codes, scale, overall = (file.get_tensor(f"layers.0.proj.weight{end}") for end in ("", "_scale", "_scale_2"))
    quantized = NVFP4QTensor(torch.Size([ROWS, COLUMNS]), torch.bfloat16, codes)
    return fastest(lambda: quantized.dequantize(torch.float32, scale=scale, double_scale=overall, block_sizes={-1: 16}))


with scratch() as folder:
    packed = weights.write(folder / "nvfp4", weights.nvfp4(ROWS, COLUMNS), LAYERS)
    base, other = (weights.write(folder / name, weights.bf16(4096, 4096), 32) for name in ("base", "other"))

    heading("work", "shardlens", "peer", "against the peer", "memory")
    [preview] = race(f"{BINARY} preview {packed} layers.0.proj.weight --device cpu --png {folder}/out.png")
    row("preview to PNG, 4096 x 7168 NVFP4", f"{preview.seconds:.3f} s", "", "", f"{preview.megabytes:.0f} MB")
    for name, arguments, peer, seconds in [
        (f"scan, {LAYERS} such weights", f"scan --device cpu {packed}", "ModelOpt", modelopt_seconds(packed) * LAYERS),
        ("diff, 2 x 1 GiB BF16", f"diff {base} {other}", "PyTorch loop", fastest(lambda: torch_diff(base, other))),
    ]:
        [own] = race(f"{BINARY} {arguments}", statuses=(0, 1))
        row(name, f"{own.seconds:.3f} s", f"{peer}, {seconds:.2f} s", f"{seconds / own.seconds:.1f} x", f"{own.megabytes:.0f} MB")
