"""llama.cpp's converter and quantizer. Each function returns the file `name`, and writes it if it is missing."""

import os
import sys
from pathlib import Path

from real_models.workspace import made, run


def threads() -> str:
    """llama.cpp takes every core unless its arguments say otherwise, so pass on the limit that PyTorch obeys."""
    return os.environ.get("OMP_NUM_THREADS", str(os.cpu_count()))


def convert(name: str, folder: Path, dtype: str) -> Path:
    converter = Path(os.environ["LLAMA_SOURCE"]) / "convert_hf_to_gguf.py"
    return made(name, lambda out: run(sys.executable, converter, folder, "--outtype", dtype, "--outfile", out))


def measure_importance(name: str, model: Path, text: Path, *options: object) -> Path:
    return made(name, lambda out: run("llama-imatrix", "-m", model, "-f", text, "-o", out, "-t", threads(), *options))


def quantize(name: str, model: Path, mix: str, *options: object) -> Path:
    return made(name, lambda out: run("llama-quantize", *options, model, out, mix, threads()))
