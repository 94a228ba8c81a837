"""These tests run on the installed wheel, outside the checkout, which they need only for its fixtures and docs."""

import os
import subprocess
import sysconfig
from pathlib import Path

import pytest


@pytest.fixture
def checkout():
    return Path(os.environ["SHARDLENS_CHECKOUT"])


@pytest.fixture(autouse=True)
def in_demo(tmp_path, monkeypatch):
    """A folder with the examples of `shardlens demo`, cut off from the user's settings and the network."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SHARDLENS_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:1")
    binary = Path(sysconfig.get_path("scripts"), "shardlens")
    subprocess.run([binary, "demo", "--no-serve", "--dir", "."], check=True, capture_output=True)
