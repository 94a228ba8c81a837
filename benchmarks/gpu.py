"""`preview` and `scan` on the GPU, beside the CPU and PyTorch on the same card."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import torch
import weights
from common import BINARY, Client, fastest, heading, race, row, scratch, serving, write_shard
from safetensors import safe_open

EMBEDDING_ROWS = 262_144
ROWS_AT_ONCE = 16_384
E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
DEVICES = ["cpu", "gpu", "auto"]
TENSOR = "layers.0.weight"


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


def with_torch(path: Path, draws: bool) -> str:
    def work() -> None:
        for values in decoded(path):
            _ = values.aminmax(), torch.std_mean(values), values.count_nonzero(), values.isfinite().all()
            if draws:
                _ = values.histc(96), values.abs().view(-1, 512, 512, 14).amax((1, 3))
        torch.cuda.synchronize()

    return f"{fastest(work):.2f} s" if torch.cuda.is_available() else "no CUDA"


def command(work: str, arguments: str, peer: str = "") -> None:
    lines = [f"{BINARY} {arguments} --json --device {device}" for device in DEVICES]
    cpu, gpu, auto = race(*lines, rounds=3)
    chosen = json.loads(subprocess.check_output(lines[-1], shell=True))["device"]
    row(work, f"{cpu.seconds:.2f} s", f"{gpu.seconds:.2f} s", f"{auto.seconds:.2f} s, on {chosen}", peer, f"{gpu.megabytes:.0f} MB")


def served(path: Path, device: str) -> tuple[str, str]:
    """The time of a preview, and the device that it names."""
    with serving(str(path), "--device", device) as (url, _):
        client, request = Client(url), {"source": str(path), "tensor": TENSOR}
        chosen = json.loads(client.ask("preview", request))["device"]
        return f"{fastest(lambda: client.ask('preview', request)):.2f} s", chosen


with scratch() as folder:
    path = folder / "model.safetensors"
    write_shard(path, weights.layers(weights.nvfp4(1), 1))
    _, adapter = served(path, "gpu")
    if "llvmpipe" in adapter:
        raise SystemExit(f"The only adapter is {adapter}, which is software. This needs a GPU.")
    print(f"The adapter is {adapter}, and PyTorch is {torch.__version__}.")
    heading("work", *DEVICES, "PyTorch", "memory with gpu")
    command("preview of one row, which is start-up", f"preview {path} {TENSOR}")
    write_shard(path, weights.layers(weights.nvfp4(EMBEDDING_ROWS), 1))
    command("preview of a 1 GB NVFP4 embedding", f"preview {path} {TENSOR}")
    (cpu, _), (gpu, _), (auto, chosen) = (served(path, device) for device in DEVICES)
    row("the same, from a running server", cpu, gpu, f"{auto}, on {chosen}", with_torch(path, draws=True), "")
    for name, parts, count in [("NVFP4", weights.nvfp4(), 512), ("AWQ", weights.awq(), 256), ("BF16", weights.bf16(), 128)]:
        write_shard(path, weights.layers(parts, count))
        peer = with_torch(path, draws=False) if "weight" in parts else ""
        command(f"scan, {path.stat().st_size / 1e9:.1f} GB of {name}", f"scan {path}", peer)
