"""A 1 GB NVFP4 embedding on the GPU, beside the CPU and PyTorch on the same card."""

import json
import subprocess

import torch
import weights
from common import BINARY, fastest, heading, once, row, scratch, write_shard
from safetensors.torch import load_file

ROWS = 262_144
E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def with_torch(path: str) -> None:
    parts = load_file(path, device="cuda")
    levels = torch.tensor(E2M1 + [-level for level in E2M1], device="cuda")
    for codes, scales in zip(parts["layers.0.weight"].split(16_384), parts["layers.0.weight_scale"].split(16_384)):
        unpacked = levels[torch.stack([codes & 15, codes >> 4], -1).int()].view(*scales.shape, 16)
        values = unpacked * (scales.float() * parts["layers.0.weight_scale_2"]).unsqueeze(-1)
        _ = values.aminmax(), torch.std_mean(values), values.histc(96)
    torch.cuda.synchronize()


with scratch() as folder:
    path = folder / "model.safetensors"
    write_shard(path, weights.layers(weights.nvfp4(ROWS), 1))
    heading("decoded on", "time", "memory", "deviation")
    for device in ["cpu", "gpu"]:
        line = f"{BINARY} preview {path} layers.0.weight --json --device {device}"
        answer, timing = json.loads(subprocess.check_output(line, shell=True)), once(line)
        row(answer["device"], f"{timing.seconds:.2f} s", f"{timing.megabytes:.0f} MB", f"{answer['std']:.8f}")
    if torch.cuda.is_available():
        row(f"PyTorch on {torch.cuda.get_device_name()}", f"{fastest(lambda: with_torch(str(path))):.2f} s", "", "")
