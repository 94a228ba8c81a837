"""Checkpoints of random codes in each format. They need nothing beyond Python itself."""

import json
import math
import random
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from common import MIB, Stored, write_shard

RANDOM = random.Random(1)
ELEMENT_BYTES = {"U8": 1, "F8_E4M3": 1, "F16": 2, "BF16": 2, "F32": 4, "I32": 4, "U32": 4, "I64": 8}


@dataclass(frozen=True)
class Format:
    """The stored tensors of one weight, by role, and the config that goes with them."""

    parts: Mapping[str, Stored]
    config: Mapping[str, object] = field(default_factory=dict)


def repeated(dtype: str, shape: list[int], pattern: bytes) -> Stored:
    size = math.prod(shape) * ELEMENT_BYTES[dtype]
    return Stored(dtype, shape, size, lambda: (pattern * (size // len(pattern) + 1))[:size])


def codes(dtype: str, *shape: int, among: range = range(256)) -> Stored:
    to_allowed = bytes(among[byte % len(among)] for byte in range(256))
    return repeated(dtype, list(shape), RANDOM.randbytes(4 * MIB + 64).translate(to_allowed))


def reals(dtype: str, *shape: int, mean: float = 0.003, deviation: float = 0.0004) -> Stored:
    values = [RANDOM.gauss(mean, deviation) for _ in range(min(math.prod(shape), 100_003))]
    if dtype == "BF16":
        return repeated(dtype, list(shape), b"".join(struct.pack("<f", value)[2:] for value in values))
    return repeated(dtype, list(shape), struct.pack(f"<{len(values)}{'e' if dtype == 'F16' else 'f'}", *values))


def integers(dtype: str, values: list[int]) -> Stored:
    return repeated(dtype, [len(values)], b"".join(value.to_bytes(ELEMENT_BYTES[dtype], "little") for value in values))


def bf16(rows: int, columns: int) -> Format:
    return Format({"weight": reals("BF16", rows, columns, mean=0, deviation=0.02)})


def fp8(rows: int, columns: int) -> Format:
    parts = {"weight": codes("F8_E4M3", rows, columns, among=range(0, 256, 2))}
    parts["weight_scale_inv"] = reals("F32", rows // 128, columns // 128)
    return Format(parts, {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}})


def nvfp4(rows: int, columns: int) -> Format:
    parts = {"weight": codes("U8", rows, columns // 2)}
    parts["weight_scale"] = codes("F8_E4M3", rows, columns // 16, among=range(64, 120))
    return Format(parts | {"weight_scale_2": reals("F32", mean=1e-4, deviation=0)})


def compressed_tensors(name: str, kind: str, group: int) -> dict[str, object]:
    weights = {"num_bits": 4, "type": kind, "symmetric": True, "strategy": "group", "group_size": group}
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quantization_config": {"quant_method": "compressed-tensors", "format": name, "config_groups": groups}}


def mxfp4(rows: int, columns: int) -> Format:
    parts = {"weight_packed": codes("U8", rows, columns // 2)}
    parts["weight_scale"] = codes("U8", rows, columns // 32, among=range(117, 123))
    return Format(parts, compressed_tensors("mxfp4-pack-quantized", "float", 32))


def int4(rows: int, columns: int) -> Format:
    parts = {"weight_packed": codes("I32", rows, columns // 8), "weight_scale": reals("F16", rows, columns // 128)}
    parts["weight_shape"] = integers("I64", [rows, columns])
    return Format(parts, compressed_tensors("pack-quantized", "int", 128))


def gptq(rows: int, columns: int, is_shuffled: bool = False) -> Format:
    groups = [column // 128 for column in range(columns)]
    parts = {"qweight": codes("I32", columns // 8, rows), "scales": reals("F16", columns // 128, rows)}
    parts["qzeros"] = repeated("I32", [columns // 128, rows // 8], b"\x77")
    parts["g_idx"] = integers("I32", RANDOM.sample(groups, columns) if is_shuffled else groups)
    config = {"quant_method": "gptq", "bits": 4, "group_size": 128, "desc_act": is_shuffled}
    return Format(parts, {"quantization_config": config})


def awq(rows: int, columns: int) -> Format:
    parts = {"qweight": codes("I32", columns, rows // 8), "qzeros": codes("I32", columns // 128, rows // 8)}
    parts["scales"] = reals("F16", columns // 128, rows)
    return Format(parts, {"quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 128}})


def nf4(rows: int, columns: int) -> Format:
    state = json.dumps({"quant_type": "nf4", "blocksize": 64, "dtype": "float16", "shape": [rows, columns]})
    parts = {"weight": codes("U8", rows * columns // 2, 1), "weight.absmax": reals("F32", rows * columns // 64)}
    parts["weight.quant_map"] = reals("F32", 16, mean=0, deviation=0.5)
    parts["weight.quant_state.bitsandbytes__nf4"] = integers("U8", list(state.encode()))
    return Format(parts, {"quantization_config": {"quant_method": "bitsandbytes", "load_in_4bit": True}})


def mlx(rows: int, columns: int) -> Format:
    parts = {"weight": codes("U32", rows, columns // 8), "scales": reals("F16", rows, columns // 64)}
    parts["biases"] = reals("F16", rows, columns // 64, mean=-0.0225, deviation=0.003)
    return Format(parts, {"quantization": {"bits": 4, "group_size": 64}})


SAFETENSORS = {
    "BF16": bf16,
    "FP8": fp8,
    "NVFP4": nvfp4,
    "MXFP4": mxfp4,
    "INT4": int4,
    "GPTQ": gptq,
    "GPTQ, act-order": lambda rows, columns: gptq(rows, columns, is_shuffled=True),
    "AWQ": awq,
    "NF4": nf4,
    "MLX": mlx,
}


def write(folder: Path, format: Format, layers: int) -> Path:
    path = folder / "model.safetensors"
    write_shard(path, {f"layers.{n}.proj.{role}": part for n in range(layers) for role, part in format.parts.items()})
    if format.config:
        (folder / "config.json").write_text(json.dumps(format.config))
    return path


def write_about(folder: Path, format: Format, size: int) -> Path:
    """As many layers as fit in `size` bytes."""
    return write(folder, format, size // sum(part.size for part in format.parts.values()))


@dataclass(frozen=True)
class Block:
    """A GGUF type. `scales` has the offsets of its half-precision numbers."""

    type_id: int
    values: int
    size: int
    scales: tuple[int, ...]

    def random(self, count: int) -> bytes:
        blocks = bytearray(RANDOM.randbytes(count * self.size))
        for offset in self.scales:
            # The high byte of a half sets its sign and size.
            blocks[offset + 1 :: self.size] = b"\x09" * count
        return bytes(blocks)


GGUF = {
    "Q8_0": Block(8, 32, 34, (0,)),
    "Q4_K": Block(12, 256, 144, (0, 2)),
    "Q6_K": Block(14, 256, 210, (208,)),
    "IQ4_XS": Block(23, 256, 136, (0,)),
}


def write_gguf(folder: Path, data: bytes, block: Block, side: int, layers: int) -> Path:
    """`data` holds one square matrix, which each layer repeats."""
    header = struct.pack("<4sIQQ", b"GGUF", 3, layers, 0)
    for n in range(layers):
        name = f"layers.{n}.proj.weight".encode()
        header += struct.pack(f"<Q{len(name)}sI2QIQ", len(name), name, 2, side, side, block.type_id, n * len(data))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "model.gguf"
    path.write_bytes(header + bytes(-len(header) % 32) + data * layers)
    return path
