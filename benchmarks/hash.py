"""`hash` beside openssl on all cores and sha256sum: cached, cold, and with slow reads."""

import os
import shutil
import statistics
import subprocess
from pathlib import Path

from common import BINARY, CORES, MIB, ROOT, heading, once, race, row, scratch

CASES = {
    "48 x 64 MiB": [64 * MIB] * 48,
    "1 x 2 GiB": [2048 * MIB],
    "3 unequal (1024, 512, 128 MiB)": [1024 * MIB, 512 * MIB, 128 * MIB],
    "1 GiB among 40 x 1 MiB": [1024 * MIB] + [MIB] * 40,
    "10,000 x 16 KiB": [16 << 10] * 10_000,
}


def write(folder: Path, sizes: list[int]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    block = os.urandom(MIB)
    for number, size in enumerate(sizes):
        with (folder / f"{number:05}").open("wb") as file:
            file.writelines(block[: size - start] for start in range(0, size, MIB))
    os.sync()


def cold(folder: Path, line: str) -> float:
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return once(line).seconds


def on_all_cores(files: Path, count: int, program: str) -> str:
    """Small files go in batches, as starting a process for each would be unfair."""
    return f"cd {files}; ls | xargs -P {CORES} -n {max(1, count // (8 * CORES))} {program}"


with scratch() as folder:
    files = folder / "files"
    ours = f"cd {files}; {BINARY} hash *"
    heading("files, in the page cache", "shardlens", "openssl on all cores", "sha256sum", "against openssl", "memory")
    for name, sizes in CASES.items():
        write(files, sizes)
        own, openssl = race(ours, on_all_cores(files, len(sizes), "openssl dgst -sha256"))
        times = [f"{timing.seconds:.3f} s" for timing in (own, openssl, once(f"cd {files}; sha256sum *"))]
        row(name, *times, f"{openssl.seconds / own.seconds:.2f} x", f"{own.megabytes:.0f} MB")

    sizes = CASES["48 x 64 MiB"]
    write(files, sizes)
    heading("48 x 64 MiB", "rate")
    for kernel in ["single", "sha-ni-x2", "avx512"]:
        is_supported = subprocess.run([BINARY, "hash", "--kernel", kernel, os.devnull], capture_output=True).returncode == 0
        rate = f"{sum(sizes) / race(f'{ours} --kernel {kernel}', rounds=3)[0].seconds / 1e9:.2f} GB/s" if is_supported else "not on this processor"
        row(f"cached, kernel {kernel}", rate)
    for name, line in {"shardlens": ours, "openssl": on_all_cores(files, 1, "openssl dgst -sha256"), "cat": on_all_cores(files, 1, "cat")}.items():
        row(f"cold cache, {name}", f"{sum(sizes) / statistics.median(cold(files, line) for _ in range(3)) / 1e9:.2f} GB/s")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "slow.so", ROOT / "tests/support/faulty_disk.c"], check=True)
    [slow] = race(f"cd {files}; DISK_DELAY_MS=10 LD_PRELOAD={folder}/slow.so {BINARY} hash *", rounds=3)
    row("cached, 10 ms added to every read", f"{sum(sizes) / slow.seconds / 1e9:.2f} GB/s, in {slow.megabytes:.0f} MB")
