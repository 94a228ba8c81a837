"""`check`, beside the slower of `verify` and `scan`, whose work it does in one reading."""

from pathlib import Path

import weights
from common import BINARY, MIB, heading, once, race, row, scratch, write_shard


def write_shards(folder: Path, count: int, size: int) -> None:
    [weight] = weights.bf16(2048, 4096).parts.values()
    for shard in range(count):
        write_shard(folder / f"part{shard}.safetensors", {f"layers.{n}.weight": weight for n in range(size // weight.size)})


with scratch() as root:
    write_shards(root / "many", 32, 64 * MIB)
    write_shards(root / "few", 4, 512 * MIB)
    weights.write_about(root / "one", weights.bf16(4096, 4096), 2048 * MIB)
    weights.write_about(root / "nvfp4", weights.nvfp4(4096, 7168), 1024 * MIB)
    cases = {"many": "32 x 64 MiB of BF16", "few": "4 x 512 MiB of BF16", "one": "2 GiB of BF16", "nvfp4": "1 GiB of NVFP4"}
    heading("files", "verify", "scan", "check", "against the slower", "memory")
    for name, title in cases.items():
        folder = root / name
        once(f"cd {folder} && {BINARY} hash * > ../sums && mv ../sums SHA256SUMS")
        verify, scan, check = race(*(f"{BINARY} {command} {folder}" for command in ["verify", "scan", "check"]))
        times = (f"{timing.seconds:.2f} s" for timing in [verify, scan, check])
        row(title, *times, f"{check.seconds / max(verify.seconds, scan.seconds):.2f}", f"{check.megabytes:.0f} MB")
