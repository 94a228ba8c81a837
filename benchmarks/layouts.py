"""`scan` of ZeRO ranks and of ONNX against the same bytes as safetensors, and of a run against its checkpoints."""

import io
import pickle
import sys
import types
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from common import BINARY, Stored, heading, race, row, scratch, write_shard
from numpy.typing import NDArray

LAYERS, SHAPE, RANKS, STEPS = 48, (2816, 2048), 8, 4
Weights = dict[str, NDArray[np.float32]]


def torch_name(module: str, name: str) -> type:
    """What pickles as a name of PyTorch's, which is too large to install for this."""
    stand_in = type(name, (), {"__module__": module})
    setattr(sys.modules.setdefault(module, types.ModuleType(module)), name, stand_in)
    return stand_in


STORAGE, REBUILD = torch_name("torch", "FloatStorage"), torch_name("torch._utils", "_rebuild_tensor_v2")


def torch_save(state: dict[str, Any], path: Path) -> None:
    vectors: list[NDArray[np.float32]] = []

    class Pickler(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if not isinstance(value, np.ndarray):
                return NotImplemented
            vectors.append(value)
            return REBUILD, (("storage", STORAGE, str(len(vectors) - 1), "cpu", value.size), 0, value.shape, (1,), False, {})

        def persistent_id(self, value: Any) -> Any:
            is_storage = isinstance(value, tuple) and len(value) == 5 and value[1] is STORAGE
            return list(value) if is_storage else None

    pickled = io.BytesIO()
    Pickler(pickled, protocol=2).dump(state)
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickled.getvalue())
        for key, vector in enumerate(vectors):
            archive.writestr(f"archive/data/{key}", vector.tobytes())


def save_zero(weights: Weights, folder: Path, stage: int) -> None:
    record = {"param_shapes": [{name: SHAPE for name in weights}], "dp_world_size": RANKS, "module": {"buffer": np.ones(2, np.float32)}}
    flat = np.stack([weight.ravel() for weight in weights.values()])
    for rank in range(RANKS):
        if stage == 3:
            state = {"fp32_flat_groups": [np.split(flat, RANKS, axis=1)[rank].ravel()]}
        else:
            state = {"single_partition_of_fp32_groups": [np.split(flat.ravel(), RANKS)[rank]]}
        torch_save({"optimizer_state_dict": state}, folder / f"zero_pp_rank_{rank}_mp_rank_00_optim_states.pt")
        torch_save(record, folder / (f"zero_pp_rank_{rank}_" * (stage == 3) + "mp_rank_00_model_states.pt"))


def save_onnx(weights: Weights, path: Path) -> None:
    names = [f"onnx::MatMul_{n}" for n in range(LAYERS)]
    tensors = [onnx.numpy_helper.from_array(weight.T, name) for name, weight in zip(names, weights.values())]
    nodes = [onnx.helper.make_node("MatMul", ["x", name], [f"y{n}"], f"/layers.{n}/up_proj/MatMul") for n, name in enumerate(names)]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, "model", [], [], tensors)), path)


def save_safetensors(weights: Weights, path: Path) -> None:
    write_shard(path, {name: Stored("F32", SHAPE, weight.nbytes, weight.tobytes) for name, weight in weights.items()})


def main() -> None:
    first = np.random.default_rng(0).standard_normal(SHAPE, np.float32) * np.float32(0.02)

    def at_step(step: int) -> Weights:
        return {f"layers.{n}.up_proj.weight": first * np.float32(1 + n / 100 + step / 1000) for n in range(LAYERS)}

    with scratch() as folder:
        for step in range(STEPS):
            save_safetensors(at_step(step), folder / f"run/checkpoint-{step}/model.safetensors")
        save_zero(at_step(0), folder / "zero2", stage=2)
        save_zero(at_step(0), folder / "zero3", stage=3)
        save_onnx(at_step(0), folder / "model.onnx")

        def scan(name: str) -> str:
            return f"{BINARY} scan --device cpu {folder / name}"

        one, each = scan("run/checkpoint-0"), " && ".join(scan(f"run/checkpoint-{step}") for step in range(STEPS))
        heading("1.1 GB of F32", "time", "as safetensors", "ratio", "memory")
        for label, name, peer in [
            (f"ZeRO 2, {RANKS} ranks", "zero2", one),
            (f"ZeRO 3, {RANKS} ranks", "zero3", one),
            ("ONNX", "model.onnx", one),
            (f"a run of {STEPS} such checkpoints", "run", each),
        ]:
            own, plain = race(scan(name), peer)
            row(label, f"{own.seconds:.3f} s", f"{plain.seconds:.3f} s", f"{own.seconds / plain.seconds:.2f}", f"{own.megabytes:.0f} MB")


main()
