"""`check-conversion` of a Llama against GGUF files, beside a script with gguf-py and NumPy."""

import json
import subprocess
from pathlib import Path

import gguf
import numpy as np
from common import BINARY, Stored, fastest, heading, race, row, scratch, write_shard
from numpy.typing import NDArray

LAYERS, HIDDEN, INNER, HEADS, VOCABULARY = 5, 4096, 9216, 32, 21504
GGUF_NAMES = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS)

Shape = tuple[int, ...]


def shapes() -> dict[str, Shape]:
    layer: dict[str, Shape] = {f"self_attn.{part}_proj": (HIDDEN, HIDDEN) for part in "qkvo"}
    layer |= {"mlp.gate_proj": (INNER, HIDDEN), "mlp.up_proj": (INNER, HIDDEN), "mlp.down_proj": (HIDDEN, INNER)}
    layer |= {"input_layernorm": (HIDDEN,), "post_attention_layernorm": (HIDDEN,)}
    modules = {"model.embed_tokens": (VOCABULARY, HIDDEN), "lm_head": (VOCABULARY, HIDDEN), "model.norm": (HIDDEN,)}
    modules |= {f"model.layers.{n}.{module}": shape for n in range(LAYERS) for module, shape in layer.items()}
    return {f"{module}.weight": shape for module, shape in modules.items()}


def gguf_name(name: str) -> str:
    return GGUF_NAMES.get_name(name, try_suffixes=[".weight"]) or name


def as_in_gguf(name: str, values: NDArray[np.generic]) -> NDArray[np.generic]:
    """The converter interleaves the two halves of each head in q and k."""
    if "q_proj" not in name and "k_proj" not in name:
        return values
    return values.reshape(HEADS, 2, -1, values.shape[-1]).swapaxes(1, 2).reshape(values.shape)


def widened(codes: NDArray[np.generic]) -> NDArray[np.float32]:
    return (codes.astype(np.uint32) << 16).view(np.float32)


def write_models(source: Path, converted: Path, matrices: gguf.GGMLQuantizationType = gguf.GGMLQuantizationType.F16) -> None:
    """Weights of one shape are equal, which saves time here and none in the checks."""
    random = np.random.default_rng(0)
    floats = {shape: random.standard_normal(shape, np.float32) * np.float32(0.02) for shape in set(shapes().values())}
    codes = {shape: (values.view(np.uint32) >> 16).astype(np.uint16) for shape, values in floats.items()}
    write_shard(source, {name: Stored("BF16", shape, codes[shape].nbytes, codes[shape].tobytes) for name, shape in shapes().items()})

    writer = gguf.GGUFWriter(converted, "llama")
    writer.add_block_count(LAYERS)
    writer.add_context_length(4096)
    writer.add_embedding_length(HIDDEN)
    writer.add_feed_forward_length(INNER)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    types = {shape: matrices if len(shape) > 1 else gguf.GGMLQuantizationType.F32 for shape in codes}
    stored = {shape: gguf.quantize(widened(own), types[shape]) for shape, own in codes.items()}
    for name, shape in shapes().items():
        writer.add_tensor(gguf_name(name), as_in_gguf(name, stored[shape]), raw_dtype=types[shape])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def script(source: Path, converted: Path) -> None:
    """What a user would write: the relative error of each weight, and nothing else."""
    file = np.memmap(source, np.uint8, "r")
    start = 8 + int.from_bytes(file[:8].tobytes(), "little")
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(converted).tensors}
    for name, entry in json.loads(file[8:start].tobytes()).items():
        first, end = entry["data_offsets"]
        before = as_in_gguf(name, widened(file[start + first : start + end].view(np.uint16)).reshape(entry["shape"]))
        tensor = tensors[gguf_name(name)]
        after = gguf.dequantize(tensor.data, tensor.tensor_type)
        assert np.linalg.norm(after - before) < 0.2 * np.linalg.norm(before), name


def memory_for_huge_weights(folder: Path) -> None:
    """Sparse files, in which one weight alone is larger than all of the model above."""
    shape, halves = (1 << 18, 8192), 2 << 31
    for name, dtype in [("huge-source", "BF16"), ("huge-cast", "F16")]:
        write_shard(folder / f"{name}.safetensors", {f"layers.{n}.weight": Stored(dtype, shape, halves) for n in range(2)})
    [own] = race(f"{BINARY} check-conversion {folder}/huge-source.safetensors {folder}/huge-cast.safetensors", rounds=1)
    row("F16, from 2 weights of 4 GiB", f"{own.seconds:.2f} s", "", "", f"{own.megabytes:.0f} MB")


def main(folder: Path) -> None:
    source, whole, quantized = folder / "model.safetensors", folder / "f16.gguf", folder / "quantized.gguf"
    write_models(source, whole)
    heading("conversion", "shardlens", "script", "against the script", "memory")
    for mix in ["F16", "Q8_0", "Q4_K_M"]:
        converted = whole if mix == "F16" else quantized
        if converted == quantized:
            subprocess.run(["llama-quantize", whole, quantized, mix], check=True, capture_output=True)
        [own], peer = race(f"{BINARY} check-conversion {source} {converted}"), fastest(lambda: script(source, converted), rounds=1)
        row(mix, f"{own.seconds:.2f} s", f"{peer:.2f} s", f"{peer / own.seconds:.1f} x", f"{own.megabytes:.0f} MB")
    memory_for_huge_weights(folder)


if __name__ == "__main__":
    with scratch() as root:
        main(root)
