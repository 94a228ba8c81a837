"""The GGUF architectures that Shardlens knows."""

import re
import sys

from common import ROOT

TABLE = ROOT / "shared/check/src/llama_cpp/architectures.rs"


def listed_architectures() -> set[str]:
    """Each entry of the table starts a line with its name."""
    if not TABLE.is_file():
        sys.exit(f"The table of architectures is missing: {TABLE}")
    return set(re.findall(r'^ {4}\("([^"]+)", &\[', TABLE.read_text(), re.MULTILINE))
