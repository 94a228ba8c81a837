"""Where the cases are kept, so that a later run need only check them."""

from pathlib import Path

from common import ROOT

WORK = ROOT / "target/converter"


def right_files(folder: Path) -> list[Path]:
    """`right.gguf`, or its parts in their order."""
    return sorted(folder.glob("right*.gguf"))


def made_cases() -> list[str]:
    return sorted(folder.name for folder in WORK.glob("[!.]*") if right_files(folder))
