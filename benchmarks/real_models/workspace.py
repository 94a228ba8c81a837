"""The folder that keeps what the tools write, so that a later run need only check it."""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from common import ROOT

WORK = ROOT / "target/real-models"


def run(*command: object) -> None:
    """Runs a tool, and shows what it said only if it fails."""
    words = [str(word) for word in command]
    ran = subprocess.run(words, capture_output=True, text=True, errors="replace")
    if ran.returncode != 0:
        raise RuntimeError(f"{' '.join(words)} exited with {ran.returncode}: {ran.stderr[-2000:]}")


def made(name: str, write: Callable[[Path], object]) -> Path:
    """The file or folder `name`, which `write` makes unless an earlier run finished it."""
    path, unfinished = WORK / name, WORK / f"unfinished-{name}"
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        if unfinished.is_dir():
            shutil.rmtree(unfinished)
        started = time.monotonic()
        write(unfinished)
        unfinished.rename(path)
        print(f"Made {name} in {time.monotonic() - started:.0f} s", file=sys.stderr)
    return path
