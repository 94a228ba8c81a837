"""200 readers at once while the server hashes, and saves that are killed halfway."""

import http.client
import json
import os
import random
import signal
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import MIB, Client, heading, row, scratch, serving

READERS, SECONDS, KILLS = 200, 30, 30


def megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def load(folder: Path) -> None:
    for name in "abcd":
        with (folder / name).open("wb") as file:
            file.truncate(100_000 * MIB)
    (folder / "SHA256SUMS").write_text("".join(f"{'0' * 64}  {name}\n" for name in "abcd"))
    with serving(str(folder)) as (url, pid):
        job = json.loads(Client(url).ask("jobs", {"kind": "verify", "source": str(folder / "SHA256SUMS")}))["id"]
        routes = ["health", f"jobs/{job}", f"read?at={folder}/a&end=65536", f"locate?at={folder}/a"]
        deadline = time.monotonic() + SECONDS
        waits: list[float] = []
        errors: list[Exception] = []

        def read() -> None:
            client = Client(url)
            while (started := time.monotonic()) < deadline:
                try:
                    client.ask(random.choice(routes))
                    waits.append(time.monotonic() - started)
                except (OSError, http.client.HTTPException) as error:
                    errors.append(error)

        memory: list[str] = []
        with ThreadPoolExecutor(READERS) as pool:
            for _ in range(READERS):
                pool.submit(read)
            for _ in range(5):
                time.sleep(SECONDS / 5 - 0.2)
                memory.append(f"{megabytes(pid):.0f}")
        assert json.loads(Client(url).ask(f"jobs/{job}"))["state"] == "running"
    heading("readers", "answers", "errors", "99th percentile", "memory, every 6 s")
    row(READERS, f"{len(waits):,}", len(errors), f"{statistics.quantiles(waits, n=100)[-1] * 1000:.0f} ms", f"{', '.join(memory)} MB")


def kills() -> None:
    # Only a manifest that is understood is saved. The first save is undisturbed, and shows what whole means.
    sums = "".join(f"{number:064x}  shard-{number}.bin\n" for number in range(1, 25_000))
    report = {"name": "SHA256SUMS", "manifest": sums}
    with serving() as (url, _):
        Client(url).ask("reports", report)
        [first] = json.loads(Client(url).ask("reports"))
        expected = Client(url).ask(f"saved/{first['id']}")
    assert len(expected) > 1_000_000
    for _ in range(KILLS):
        with serving() as (url, pid):
            threading.Timer(random.uniform(0.1, 0.5), os.kill, [pid, signal.SIGKILL]).start()
            try:
                while True:
                    Client(url).ask("reports", report)
            except (OSError, http.client.HTTPException):
                pass
    with serving() as (url, _):
        listed = json.loads(Client(url).ask("reports"))
        whole = sum(Client(url).ask(f"saved/{saved['id']}") == expected for saved in listed)
    heading("kills while saving", "reports listed", "of those, whole")
    row(KILLS, len(listed), whole)


with scratch() as folder:
    load(folder)
    kills()
