"""A sparse checkpoint shaped like a large NVFP4 conversion, served as a slow Hub on loopback."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from common import Stored, write_shard

SHARDS = 48
COMMIT = "0" * 40


def write_checkpoint(folder: Path, tensors: int) -> int:
    """Returns how many tensors it came to."""
    weight_map: dict[str, str] = {}
    for number in range(1, SHARDS + 1):
        shard = {f"layers.{number}.attn.weight": Stored("BF16", [4096, 4096], 2 * 4096 * 4096)}
        for expert in range(0 if number in (1, SHARDS) else round(tensors / (SHARDS - 2) / 12)):
            for module in (f"layers.{number}.ffn.experts.{expert}.w{n}" for n in (1, 2, 3)):
                shard[f"{module}.weight"] = Stored("U8", [2048, 2048], 2048 * 2048)
                shard[f"{module}.weight_scale"] = Stored("F8_E4M3", [2048, 256], 2048 * 256)
                shard[f"{module}.weight_scale_2"] = shard[f"{module}.input_scale"] = Stored("F32", [], 4)
        name = f"model-{number:05}-of-{SHARDS:05}.safetensors"
        write_shard(folder / name, shard)
        weight_map |= dict.fromkeys(shard, name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": weight_map}, indent=2, sort_keys=True))
    (folder / "config.json").write_text(json.dumps({"quantization_config": {"quant_method": "modelopt"}}))
    return len(weight_map)


class Hub(ThreadingHTTPServer):
    request_queue_size = 256
    folder: Path
    delay: float
    asked: list[str]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Hub

    def do_GET(self) -> None:
        self.server.asked.append(self.path)
        time.sleep(self.server.delay)
        path = self.server.folder / self.path.split("?")[0].rsplit("/", 1)[1]
        if "/revision/" in self.path:
            self.answer(200, json.dumps({"sha": COMMIT}).encode(), {})
        elif "/tree/" in self.path:
            files = [{"type": "file", "path": file.name, "size": file.stat().st_size} for file in self.server.folder.iterdir()]
            self.answer(200, json.dumps(files).encode(), {})
        elif not path.is_file():
            self.answer(404, b"", {"X-Error-Code": "EntryNotFound"})
        else:
            size, wanted = path.stat().st_size, self.headers["Range"]
            first, last = (wanted or "bytes=0-").removeprefix("bytes=").split("-")
            start, end = int(first), min(int(last or size) + 1, size)
            with path.open("rb") as file:
                file.seek(start)
                headers = {"ETag": f'"{sha1(path.name.encode()).hexdigest()}"', "Content-Range": f"bytes {start}-{end - 1}/{size}"}
                self.answer(206 if wanted else 200, file.read(end - start), headers)

    do_HEAD = do_GET

    def answer(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body)), "X-Repo-Commit": COMMIT}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


@contextmanager
def serve(folder: Path, delay: float) -> Iterator[Hub]:
    with Hub(("127.0.0.1", 0), Handler) as hub:
        hub.folder, hub.delay, hub.asked = folder, delay, []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        yield hub
        hub.shutdown()
