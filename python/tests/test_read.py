import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import shardlens


@pytest.mark.parametrize("case", ["nvfp4_modelopt", "gptq_int4_actorder", "bnb_nf4_nested", "gguf_mixed"])
def test_weights_are_those_of_the_formats_own_library(checkout, case):
    folder = checkout / "tests/fixtures/quant" / case
    for name, expected in load_file(folder / "expected.safetensors").items():
        found = shardlens.read(next(folder.glob("model.*")), name)
        np.testing.assert_array_equal(found, expected, strict=True)


def test_parts_of_a_weight_and_wide_types_are_exact():
    stack, steps = np.arange(24, dtype="f2").reshape(2, 3, 4), np.array([2**60 + 1, -1])
    save_file({"stack": stack, "matrix": stack[0], "steps": steps}, "m.safetensors")
    np.testing.assert_array_equal(shardlens.read("m.safetensors", "steps"), steps, strict=True)
    np.testing.assert_array_equal(shardlens.read("m.safetensors", "stack", expert=1), stack[1])
    part = shardlens.read("m.safetensors", "matrix", rows=range(1, 3), columns=slice(2))
    np.testing.assert_array_equal(part, stack[0, 1:3, :2])
    with pytest.raises(shardlens.InputError, match="step"):
        shardlens.read("m.safetensors", "matrix", rows=slice(0, 3, 2))


def test_a_part_has_the_axes_that_numpy_would_give():
    stack = np.arange(24, dtype="f4").reshape(2, 3, 4)
    save_file({"stack": stack, "vector": stack[0, 0]}, "m.safetensors")
    assert shardlens.read("m.safetensors", "vector", rows=slice(1, 3)).tolist() == [1, 2]
    assert shardlens.read("m.safetensors", "stack", rows=slice(64)).shape == (6, 4)
    assert shardlens.read("m.safetensors", "stack", expert=np.int64(1)).tolist() == stack[1].tolist()
    for rows, cause in [(3, "neither"), (slice(-2, None), "from the end")]:
        with pytest.raises(shardlens.InputError, match=cause):
            shardlens.read("m.safetensors", "stack", rows=rows)


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "f4", "f8"])
def test_fortran_order_is_undone(dtype):
    matrix = np.arange(-3, 9).reshape(3, 4).astype(dtype)
    np.save("a.npy", np.asfortranarray(matrix))
    np.testing.assert_array_equal(shardlens.read("a.npy", "a"), matrix, strict=True)
    np.testing.assert_array_equal(shardlens.read("a.npy", "a", rows=slice(1, 3), columns=slice(1, 3)), matrix[1:3, 1:3])


def test_rows_come_from_the_hub_without_the_rest_of_the_shard(monkeypatch):
    weight = np.random.default_rng(1).random((4096, 1024), "f4")
    save_file({"w": weight}, "model.safetensors")
    content, sent = Path("model.safetensors").read_bytes(), []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            if "/api/" in self.path:
                listing = b'[{"type": "file", "path": "model.safetensors"}]'
                return self.answer(200, listing if "/tree/" in self.path else b'{"sha": "%s"}' % (b"0" * 40), {})
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            sent.append(last + 1 - first)
            self.answer(206, content[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(content)}"})

        def answer(self, status, body, headers):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        np.testing.assert_array_equal(shardlens.read("hf://org/repo", "w", rows=slice(2000, 2008)), weight[2000:2008])
        hub.shutdown()
    assert sum(sent) < len(content) / 100
