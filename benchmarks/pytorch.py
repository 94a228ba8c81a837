"""`scan` of the same weights as safetensors, as a PyTorch file and as distributed checkpoints."""

import os
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from common import BINARY, heading, race, row, scratch
from safetensors.torch import save_file
from torch.distributed.tensor import DTensor, Shard, init_device_mesh

LAYERS, SIDE, RANKS = 64, 4096, 4
AXES = {"rows": 0, "columns": 1}


def state() -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    weight = (torch.randn(SIDE, SIDE) * 0.02).bfloat16()
    return {f"layers.{layer}.weight": weight for layer in range(LAYERS)}


def save_rank(rank: int, folder: Path) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method=f"file://{folder}/rendezvous", rank=rank, world_size=RANKS)
    mesh = init_device_mesh("cpu", (RANKS,))
    for name, axis in AXES.items():
        own = {key: weight.chunk(RANKS, axis)[rank].contiguous() for key, weight in state().items()}
        dcp.save({key: DTensor.from_local(chunk, mesh, [Shard(axis)]) for key, chunk in own.items()}, checkpoint_id=folder / name)
    dist.destroy_process_group()


def main() -> None:
    with scratch() as folder:
        separate = {key: weight.clone() for key, weight in state().items()}
        save_file(separate, folder / "model.safetensors")
        torch.save(separate, folder / "model.pt")
        del separate
        torch.multiprocessing.spawn(save_rank, args=(folder,), nprocs=RANKS)

        kinds = {"model.safetensors": "safetensors", "model.pt": "`torch.save`"}
        kinds |= {name: f"distributed, {RANKS} ranks, cut by {name}" for name in AXES}
        timings = race(*(f"{BINARY} scan --device cpu {folder / name}" for name in kinds))
        heading("2 GiB of BF16", "time", "against safetensors", "memory")
        for kind, timing in zip(kinds.values(), timings):
            row(kind, f"{timing.seconds:.3f} s", f"{timing.seconds / timings[0].seconds:.2f}", f"{timing.megabytes:.0f} MB")


# Each rank imports this file again.
if __name__ == "__main__":
    main()
