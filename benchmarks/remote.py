"""Checks of many small weights on a server that takes 50 ms over every answer, beside hashing the same bytes."""

import hub
import weights
from common import BINARY, heading, once, race, row, scratch

with scratch() as folder, hub.serve(folder / "remote", delay=0.05) as server:
    path = weights.write(folder / "remote", weights.nvfp4(512, 512), 2048)
    url = f"{server.url}/{path.name}"
    heading(f"2,048 NVFP4 weights, {path.stat().st_size / 1e6:.0f} MB", "time", "requests")
    lines = {
        "hash": f"hash {url}",
        "scan": f"scan {url}",
        "fingerprint": f"fingerprint {url}",
        "diff": f"diff {url} {path}",
        "diff --sample": f"diff {url} {path} --sample",
    }
    commands = [f"{BINARY} {line} --json" for line in lines.values()]
    for name, command, timing in zip(lines, commands, race(*commands, statuses=(0, 2))):
        server.asked.clear()
        once(command, statuses=(0, 2))
        row(name, f"{timing.seconds:.2f} s", len(server.asked))
