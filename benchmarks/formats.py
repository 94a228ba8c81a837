"""`scan` and `diff` on the CPU beside `cat` on all cores, and GGUF beside ggml's own dequantizer."""

import ctypes
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import weights
from common import BINARY, CORES, MIB, ROOT, cat_on_all_cores, fastest, heading, race, row, scratch

SIDE, SIZE = 4096, 512 * MIB
GGML = ctypes.CDLL(str(ROOT / "target/tools/llama/lib/libggml-base.so"))
# Few enough that they stay in the cache, and enough that Python's share of each call is small.
VALUES_AT_ONCE = 1 << 16


def with_ggml(name: str, block: weights.Block, data: bytes, layers: int) -> float:
    """Only decodes, from memory: it reads no file and gathers no statistics."""
    dequantize = getattr(GGML, f"dequantize_row_{name.lower().replace('_k', '_K')}")
    dequantize.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64]
    stored = ctypes.create_string_buffer(data, len(data))

    def decode_layer(_: int) -> None:
        values = (ctypes.c_float * VALUES_AT_ONCE)()
        for offset in range(0, len(data), VALUES_AT_ONCE // block.values * block.size):
            dequantize(ctypes.addressof(stored) + offset, values, VALUES_AT_ONCE)

    with ThreadPoolExecutor(CORES) as threads:
        return fastest(lambda: list(threads.map(decode_layer, range(layers))))


def measure(work: str, arguments: str, files: list[Path], target: float, peer: str = "") -> None:
    own, cat = race(f"{BINARY} {arguments} --json", cat_on_all_cores(files), rounds=7, statuses=(0, 1))
    row(work, f"{own.seconds:.3f} s", f"{cat.seconds:.3f} s", f"{own.seconds / cat.seconds:.1f}", target, peer)


with scratch() as root:
    folder = root / "model"
    heading("work", "shardlens", "cat", "times cat", "target", "ggml")
    for name, make in weights.SAFETENSORS.items():
        path = weights.write_about(folder, make(SIDE, SIDE), SIZE)
        target = {"BF16": 2.5, "FP8": 4, "NVFP4": 4, "MXFP4": 4}.get(name, 6)
        measure(f"scan, {name}", f"scan {folder} --device cpu", [path], target)
        shutil.rmtree(folder)
    for name, block in weights.GGUF.items():
        data = block.random(SIDE * SIDE // block.values)
        path = weights.write_gguf(folder, data, block, SIDE, layers := SIZE // len(data))
        measure(f"scan, {name}", f"scan {path} --device cpu", [path], 6, f"{with_ggml(name, block, data, layers):.3f} s")

    same, other = weights.bf16(SIDE, SIDE), weights.bf16(SIDE, SIDE)
    base, copy, changed = (weights.write_about(root / name, it, SIZE) for name, it in zip("abc", (same, same, other)))
    measure("diff, equal BF16", f"diff {base} {copy}", [base, copy], 1.5)
    measure("diff, different BF16", f"diff {base} {changed}", [base, changed], 3)
