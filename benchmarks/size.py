"""Time, memory and job state for inputs that are large in their number of parts."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import weights
from common import BINARY, Client, heading, once, row, scratch, serving, write_shard


def measure(work: str, arguments: str) -> None:
    state = Path(os.environ["SHARDLENS_STATE_DIR"])
    shutil.rmtree(state, ignore_errors=True)
    timing = once(f"{BINARY} {arguments} --json", statuses=(0, 1, 2))
    kept = sum(path.stat().st_size for path in state.rglob("*") if path.is_file())
    row(work, f"{timing.seconds:.2f} s", f"{timing.megabytes:.0f} MB", f"{kept / 1e6:.1f} MB" if kept else "")


def write_merge(folder: Path, targets: int) -> str:
    """The arguments of `check-merge`. Only the planning matters here, so the merge need not be right."""
    for side in ("base", "merged"):
        weights.write(folder / side, weights.bf16(8, 8), targets)
    factors = {"A": weights.reals("F32", 2, 8), "B": weights.reals("F32", 8, 2)}
    names = {f"base_model.model.layers.{n}.proj.lora_{role}.weight": role for n in range(targets) for role in factors}
    write_shard(folder / "adapter/adapter_model.safetensors", {name: factors[role] for name, role in names.items()})
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 2, "target_modules": ["proj"]}
    (folder / "adapter/adapter_config.json").write_text(json.dumps(config))
    return f"{folder}/base {folder}/merged --adapter {folder}/adapter"


def measure_readers(model: Path) -> None:
    job = json.loads(os.popen(f"{BINARY} scan {model} --json").read())["job"]
    with serving(str(model)) as (url, process), ThreadPoolExecutor(8) as readers:
        sizes = list(readers.map(lambda _: len(Client(url).ask(f"jobs/{job}")), range(8)))
        peak = next(line for line in Path(f"/proc/{process}/status").read_text().splitlines() if "VmHWM" in line)
        row(f"server, eight readers of a {sizes[0] / 1e6:.0f} MB report", "", f"{int(peak.split()[1]) / 977:.0f} MB", "")


with scratch() as root:
    heading("work", "time", "memory", "job state")
    plain = [weights.write(root / name, weights.bf16(16, 32), 140_000) for name in "ab"]
    packed = [weights.write(root / name, weights.nvfp4(16, 32), 140_000 // 3) for name in "cd"]
    for kind, (base, other) in {"BF16": plain, "NVFP4": packed}.items():
        measure(f"scan, 140,000 tensors of {kind}", f"scan {base}")
        measure(f"diff, 140,000 tensors of {kind}", f"diff {base} {other}")
    measure_readers(plain[0])
    for targets in (2_000, 20_000):
        measure(f"check-merge, {targets:,} targets", f"check-merge {write_merge(root / str(targets), targets)}")

    (root / "numbers.json").write_text("[" + "0," * 20_000_000 + "0]")
    measure("show, 40 MB of small values, which is refused", f"show {root}/numbers.json")
    files = [{"path": f"part-{n}.bin", "size": n, "sha256": f"{n:064x}"} for n in range(330_000)]
    size = (root / "files.json").write_text(json.dumps({"files": files}))
    measure(f"show, {size / 1e6:.0f} MB that list files", f"show {root}/files.json")
