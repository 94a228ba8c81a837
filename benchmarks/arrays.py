"""100 weights as float32 arrays in Python, beside `safe_open` for BF16 and gguf-py for Q4_K."""

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from common import Stored, heading, row, scratch, write_shard
from safetensors import safe_open

import shardlens

NAMES = [f"blk.{layer}.ffn_up.weight" for layer in range(100)]
SHAPES = [(256, 256), (1024, 1024), (2048, 4096)]
ROUNDS = 5

# Opens a file and gives each of its weights in turn.
Reader = Callable[[Path], Iterator[Any]]


def write_bf16(path: Path, shape: tuple[int, int]) -> None:
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    data = (values.view(np.uint32) >> 16).astype(np.uint16).tobytes()
    write_shard(path, dict.fromkeys(NAMES, Stored("BF16", shape, len(data), lambda: data)))


def write_q4_k(path: Path, shape: tuple[int, int]) -> None:
    """Random codes, after two sound scales in each block."""
    blocks = np.random.default_rng(0).integers(0, 256, (shape[0], shape[1] // 256, 144), np.uint8)
    blocks[..., :4] = np.array([0.001, 0.002], np.float16).view(np.uint8)
    writer = gguf.GGUFWriter(path, "llama")
    for name in NAMES:
        writer.add_tensor(name, blocks.reshape(shape[0], -1), raw_dtype=gguf.GGMLQuantizationType.Q4_K)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def by_safe_open(path: Path) -> Iterator[Any]:
    with safe_open(path, framework="pt") as file:
        yield from (file.get_tensor(name).to(torch.float32).numpy() for name in NAMES)


def by_gguf_py(path: Path) -> Iterator[Any]:
    return (gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in gguf.GGUFReader(path).tensors)


def by_open(path: Path) -> Iterator[Any]:
    return map(shardlens.open(path).read, NAMES)


def by_read(path: Path) -> Iterator[Any]:
    return (shardlens.read(path, name) for name in NAMES)


def seconds(reader: Reader, path: Path) -> float:
    started = time.perf_counter()
    for _ in reader(path):
        pass
    return time.perf_counter() - started


def compare(title: str, path: Path, peer: Reader) -> None:
    readers = [peer, by_open, by_read]
    # This also warms them up.
    for expected, *found in zip(*(reader(path) for reader in readers), strict=True):
        assert all(np.array_equal(own, expected) for own in found), f"{title}: the values differ from the peer's"
    rounds = [[seconds(reader, path) for reader in readers] for _ in range(ROUNDS)]
    of_peer, *ours = map(statistics.median, zip(*rounds, strict=True))
    row(title, f"{of_peer:.3f} s", *(f"{own:.3f} s ({own / of_peer:.2f})" for own in ours))


def main() -> None:
    kinds = [
        ("BF16", "model.safetensors", write_bf16, "`safe_open`, then PyTorch's `float()`", by_safe_open),
        ("Q4_K", "model.gguf", write_q4_k, "gguf-py", by_gguf_py),
    ]
    for kind, file_name, write, peer_name, peer in kinds:
        heading(f"100 weights of {kind}", peer_name, "`open` (times the peer)", "`read` (times the peer)")
        for shape in SHAPES:
            with scratch() as folder:
                write(folder / file_name, shape)
                compare(f"{shape[0]} x {shape[1]}", folder / file_name, peer)


main()
