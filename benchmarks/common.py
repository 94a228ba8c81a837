"""What all benchmarks share: the binary, timing, test data and tables."""

import http.client
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

ROOT = Path(__file__).resolve().parent.parent
# Another binary can be measured in its place, such as an earlier release.
BINARY = os.environ.get("SHARDLENS_UNDER_TEST", str(ROOT / "target/release/shardlens"))
CORES = len(os.sched_getaffinity(0))
MIB = 1 << 20


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Stored:
    """A tensor to write. Without data, it is a hole in a sparse file."""

    dtype: str
    shape: Sequence[int]
    size: int
    data: Callable[[], bytes] | None = None


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder on the disk that holds the project, which is also the state folder."""
    (ROOT / "target").mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=ROOT / "target"))
    os.environ["SHARDLENS_STATE_DIR"] = str(folder / "state")
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def once(line: str, statuses: Sequence[int] = (0,)) -> Timing:
    """Times a shell line, and takes the peak memory of its largest process."""
    with tempfile.NamedTemporaryFile("r") as peak:
        started = time.perf_counter()
        ran = subprocess.run(["time", "-qf%M", "-o", peak.name, "sh", "-c", line], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        seconds = time.perf_counter() - started
        if ran.returncode not in statuses:
            raise RuntimeError(f"{line} exited with {ran.returncode}: {ran.stderr.decode()}")
        return Timing(seconds, int(peak.read()) * 1024 / 1e6)


def race(*lines: str, rounds: int = 5, statuses: Sequence[int] = (0,)) -> list[Timing]:
    """The median of each line. They take turns, after one round to warm up."""
    runs = [[once(line, statuses) for line in lines] for _ in range(rounds + 1)][1:]
    return [Timing(statistics.median(run.seconds for run in own), max(run.megabytes for run in own)) for own in zip(*runs)]


def cat_on_all_cores(files: Sequence[Path]) -> str:
    """A shell line in which each core reads its share of each file."""
    shares = {file: file.stat().st_size // (CORES << 17) + 1 for file in files}

    def reader(core: int) -> str:
        return "; ".join(f"dd if={file} of=/dev/null bs=128K count={n} skip={core * n}" for file, n in shares.items())

    return " ".join(f"({reader(core)}) &" for core in range(CORES)) + " wait"


def fastest(work: Callable[[], object], rounds: int = 3) -> float:
    """For a peer that runs in this process, and so pays nothing to start."""

    def timed() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return min(timed() for _ in range(rounds))


def write_shard(path: Path, tensors: Mapping[str, Stored]) -> None:
    header: dict[str, object] = {}
    end = 0
    for name, tensor in tensors.items():
        header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": [end, end + tensor.size]}
        end += tensor.size
    text = json.dumps(header, separators=(",", ":")).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for tensor in tensors.values():
            file.write(tensor.data()) if tensor.data else file.seek(tensor.size, os.SEEK_CUR)
        file.truncate(8 + len(text) + end)


@contextmanager
def serving(*arguments: str) -> Iterator[tuple[str, int]]:
    """The address and process id of a server."""
    command = [BINARY, "serve", "--port", "0", "--no-open", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip(), server.pid
        finally:
            server.terminate()


class Client:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.connection = http.client.HTTPConnection(parts.netloc, timeout=60)
        self.headers = {"Authorization": f"Bearer {parts.query.removeprefix('token=')}", "Content-Type": "application/json"}

    def ask(self, route: str, body: object = None) -> bytes:
        self.connection.request("GET" if body is None else "POST", f"/api/{route}", None if body is None else json.dumps(body), self.headers)
        response = self.connection.getresponse()
        content = response.read()
        if response.status != 200:
            raise OSError(f"HTTP {response.status}")
        return content


def heading(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
