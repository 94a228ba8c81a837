"""`preview`, `scan` and `diff` on the CPU, beside ModelOpt, a PyTorch loop and cat."""

from pathlib import Path

import torch
import weights
from common import BINARY, fastest, heading, race, row, scratch, write_shard
from safetensors import safe_open

# ModelOpt decorates a function that is not used here with TorchScript, which newer PyTorch lacks.
vars(torch.jit).setdefault("script", lambda function: function)
from modelopt.torch.quantization.qtensor import NVFP4QTensor  # noqa: E402

LAYERS = 64
ELEMENTS = weights.ROWS * weights.COLUMNS


def torch_diff(base: Path, other: Path) -> None:
    with safe_open(base, "pt") as before, safe_open(other, "pt") as after:
        for name in before.keys():
            a, b = before.get_tensor(name).float().flatten(), after.get_tensor(name).float().flatten()
            gap = a - b
            _ = (a != b).sum(), gap.abs().max(), gap.norm() / a.norm(), a.dot(b) / (a.norm() * b.norm())


with scratch() as folder:
    packed, base, other = (folder / f"{name}.safetensors" for name in ("nvfp4", "base", "other"))
    parts = weights.nvfp4()
    write_shard(packed, weights.layers(parts, LAYERS))
    plain = torch.randn(4096, 4096) * 0.02
    write_shard(base, weights.layers({"weight": plain.bfloat16()}, 32))
    write_shard(other, weights.layers({"weight": (plain + torch.randn_like(plain) * 0.001).bfloat16()}, 32))

    quantized = NVFP4QTensor(torch.Size([weights.ROWS, weights.COLUMNS]), torch.bfloat16, parts["weight"])
    scales = {"scale": parts["weight_scale"], "double_scale": parts["weight_scale_2"], "block_sizes": {-1: 16}}
    modelopt = fastest(lambda: quantized.dequantize(torch.float32, **scales))

    heading("work", "shardlens", "peer", "against the peer", "cat", "times cat", "memory")
    [preview] = race(f"{BINARY} preview {packed} layers.0.weight --device cpu --png {folder}/out.png")
    row("preview to PNG, 4096 x 7168 NVFP4", f"{preview.seconds:.3f} s", "", "", "", "", f"{preview.megabytes:.0f} MB")
    for name, arguments, files, peer in [
        (f"scan, {LAYERS} such weights", "scan --device cpu", f"{packed}", ("ModelOpt", modelopt * LAYERS)),
        ("scan, 1 GiB BF16", "scan --device cpu", f"{base}", None),
        ("diff, 2 x 1 GiB BF16", "diff", f"{base} {other}", ("PyTorch loop", fastest(lambda: torch_diff(base, other)))),
    ]:
        own, cat = race(f"{BINARY} {arguments} {files}", f"cat {files}", statuses=(0, 1))
        against = (f"{peer[0]}, {peer[1]:.2f} s", f"{peer[1] / own.seconds:.1f} x") if peer else ("", "")
        row(name, f"{own.seconds:.3f} s", *against, f"{cat.seconds:.3f} s", f"{own.seconds / cat.seconds:.1f}", f"{own.megabytes:.0f} MB")
