"""What the checks of loading and of health add to `peek` and `scan`.

Each checkpoint is written twice. One copy has no config, and for `scan` names that no rule knows, so the same
headers and values are read, and the checks have nothing to do.
"""

import json
from pathlib import Path

import numpy as np
from common import BINARY, Stored, heading, race, row, scratch, write_shard

HIDDEN, EXPERT_SIZE, VOCABULARY = 1024, 512, 4096
RANDOM = np.random.default_rng(1)


def bf16(rows: int, columns: int, has_values: bool) -> Stored:
    def values() -> bytes:
        floats = RANDOM.standard_normal(rows * columns, dtype=np.float32) / 50
        return (floats.view(np.uint32) >> 16).astype(np.uint16).tobytes()

    return Stored("BF16", [rows, columns] if columns > 1 else [rows], 2 * rows * columns, values if has_values else None)


def write_mixture(folder: Path, layers: int, experts: int, *, has_values: bool, is_known: bool) -> int:
    """A shard for each layer, with an index. Returns the number of tensors."""
    role = "weight" if is_known or not has_values else "values"
    weight_map: dict[str, str] = {}
    for layer in range(layers):
        shapes = {f"self_attn.{name}_proj": (HIDDEN, HIDDEN) for name in "qkvo"} | {"mlp.gate": (experts, HIDDEN)}
        shapes["input_layernorm"] = (HIDDEN, 1)
        for expert in range(experts):
            shapes |= {f"mlp.experts.{expert}.{name}_proj": (EXPERT_SIZE, HIDDEN) for name in ("gate", "up")}
            shapes[f"mlp.experts.{expert}.down_proj"] = (HIDDEN, EXPERT_SIZE)
        shapes = {f"model.layers.{layer}.{module}": shape for module, shape in shapes.items()}
        if layer == 0:
            shapes |= {"model.embed_tokens": (VOCABULARY, HIDDEN), "model.norm": (HIDDEN, 1)}
        shard = {f"{module}.{role}": bf16(*shape, has_values) for module, shape in shapes.items()}
        name = f"model-{layer + 1:05}-of-{layers:05}.safetensors"
        write_shard(folder / name, shard)
        weight_map |= dict.fromkeys(shard, name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    if is_known:
        config = {
            "architectures": ["Qwen3MoeForCausalLM"],
            "num_hidden_layers": layers,
            "num_experts": experts,
            "hidden_size": HIDDEN,
            "moe_intermediate_size": EXPERT_SIZE,
            "num_attention_heads": 8,
            "num_key_value_heads": 8,
            "vocab_size": VOCABULARY,
        }
        (folder / "config.json").write_text(json.dumps(config))
    return len(weight_map)


with scratch() as root:
    heading("command", "tensors", "with nothing to check", "with the checks", "added")
    for command, layers, experts in [("peek", 61, 768), ("scan --device cpu", 8, 32)]:
        folders = {is_known: root / f"{layers}-{is_known}" for is_known in (False, True)}
        for is_known, folder in folders.items():
            count = write_mixture(folder, layers, experts, has_values=command != "peek", is_known=is_known)
        bare, checked = race(*(f"{BINARY} {command} {folder} --json --strict" for folder in folders.values()), rounds=15)
        row(command.split()[0], f"{count:,}", f"{bare.seconds:.3f} s", f"{checked.seconds:.3f} s", f"{checked.seconds / bare.seconds - 1:.0%}")
