"""`fingerprint` and `manifest --tensors` of one large file, beside openssl."""

import weights
from common import BINARY, MIB, heading, race, row, scratch

with scratch() as root:
    path = weights.write_about(root / "model", weights.bf16(4096, 4096), 2048 * MIB)
    (path.parent / "README.md").write_text("A model has small files too.\n")
    lines = {
        "openssl dgst -sha256": f"openssl dgst -sha256 {path}",
        "fingerprint": f"{BINARY} fingerprint {path}",
        "manifest --tensors": f"{BINARY} manifest {path.parent} --tensors",
    }
    timings = race(*lines.values())
    heading("2 GiB in 64 tensors", "time", "against openssl", "memory")
    for name, timing in zip(lines, timings):
        row(name, f"{timing.seconds:.2f} s", f"{timings[0].seconds / timing.seconds:.2f} x", f"{timing.megabytes:.0f} MB")
