"""`preview`, `extract` and `check-merge` beside what they cannot avoid, and how often a transposed tensor is read."""

import json
from pathlib import Path

import numpy as np
import numpy.typing as npt
import weights
from common import BINARY, Stored, cat_on_all_cores, fastest, heading, once, race, row, scratch, write_shard

RANDOM = np.random.default_rng(5)
NAME = "layers.0.proj.weight"
Floats = npt.NDArray[np.float32]


def normal(rows: int, columns: int) -> Floats:
    return RANDOM.standard_normal((rows, columns), np.float32) / np.float32(50)


def to_bf16(values: Floats) -> Floats:
    return ((values.view(np.uint32) + np.uint32(0x8000)) & np.uint32(0xFFFF0000)).view(np.float32)


def as_bf16(values: Floats) -> Stored:
    return Stored("BF16", values.shape, 2 * values.size, values.view(np.uint16)[:, 1::2].tobytes)


def as_f32(values: Floats) -> Stored:
    return Stored("F32", values.shape, values.nbytes, values.tobytes)


def show(name: str, line: str, inputs: list[Path], target: float, more: float = 0.0) -> None:
    """The floor is reading `inputs` on all cores, and `more` seconds."""
    ours, cat = race(line, cat_on_all_cores(inputs))
    floor = cat.seconds + more
    row(
        name,
        f"{ours.seconds:.3f} s",
        f"{floor:.3f} s",
        f"{ours.seconds / floor:.1f}",
        target,
        f"{ours.megabytes:.0f} MB",
    )


def one_weight(root: Path) -> None:
    for name, format, target in [("NVFP4", weights.nvfp4(131_072, 8192), 8), ("BF16", weights.bf16(131_072, 3072), 4)]:
        path = weights.write(root / name, format, 1)
        show(f"preview, {name}", f"{BINARY} preview {path} {NAME} --png {root}/out.png --device cpu", [path], target)
    floats = np.ones((131_072, 3072), np.float32)
    writing = fastest(lambda: np.save(root / "peer.npy", floats))
    show("extract, BF16", f"{BINARY} extract {path} {NAME} --output {root}/out.npy", [path], 1.5, writing)


def merge(root: Path, rank: int) -> None:
    base = to_bf16(normal(8192, 3072))
    left, right = normal(8192, rank), normal(rank, 3072)
    names = [f"model.layers.{n}.mlp.up_proj" for n in range(8)]
    sides = [root / "base/model.safetensors", root / "merged/model.safetensors"]
    for path, values in zip(sides, [base, to_bf16(base + left @ right)]):
        write_shard(path, {f"{name}.weight": as_bf16(values) for name in names})
    factors = {"lora_A": as_f32(right), "lora_B": as_f32(left)}
    stored = {f"base_model.model.{name}.{role}.weight": factor for name in names for role, factor in factors.items()}
    write_shard(root / "adapter/adapter_model.safetensors", stored)
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": ["up_proj"]}
    (root / "adapter/adapter_config.json").write_text(json.dumps(config))
    line = f"{BINARY} check-merge {root}/base {root}/merged --adapter {root}/adapter"
    show(f"check-merge, rank {rank}", line, sides, 2.5, len(names) * fastest(lambda: left @ right))


def bytes_read() -> int:
    """By this process and the children that it has waited for."""
    return int(Path("/proc/self/io").read_text().split()[1])


def transposed(root: Path) -> None:
    values = np.tile(normal(4096, 4096).astype(np.float16), (32, 1))
    for folder, array in [("rows", values), ("columns", np.asfortranarray(values))]:
        (root / folder).mkdir()
        np.save(root / folder / "w.npy", array)
    heading("1 GiB of F16", "by rows", "by columns", "times read", "memory")
    for name, line, files in [
        ("scan", "scan {} --device cpu", 1),
        ("preview", "preview {} --device cpu", 1),
        ("fingerprint", "fingerprint {}", 1),
        ("extract", f"extract {{}} --output {root}/out.npy", 1),
        ("diff against rows", f"diff {root}/rows/w.npy {{}}", 2),
    ]:
        lines = [f"{BINARY} {line.format(root / folder / 'w.npy')}" for folder in ["rows", "columns"]]
        by_rows, by_columns = race(*lines, rounds=3)
        before = bytes_read()
        once(lines[1])
        times = (bytes_read() - before) / files / values.nbytes
        row(
            name,
            f"{by_rows.seconds:.2f} s",
            f"{by_columns.seconds:.2f} s",
            f"{times:.2f}",
            f"{by_columns.megabytes:.0f} MB",
        )


heading("work", "shardlens", "floor", "times the floor", "target", "memory")
with scratch() as folder:
    one_weight(folder)
for rank in [16, 128]:
    with scratch() as folder:
        merge(folder, rank)
with scratch() as folder:
    transposed(folder)
