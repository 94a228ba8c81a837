"""Holds each export against the fine-tune that it was made from, and against the base model.

An export is any file or folder in the workspace whose name starts with its producer's.
"""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from common import heading, row

from real_models.checker import Checker, alarms_in, report_of
from real_models.sources import CUT, CUT_LAYERS, base, instruct
from real_models.workspace import WORK

# Each has a file in producers/, with an underscore for the hyphen.
PRODUCERS = ["llama-cpp", "llm-compressor", "bitsandbytes", "mlx", "modelopt", "torchao"]
PROOFS = ["equal", "rounded", "close"]


def make_exports(producer: str) -> None:
    module = "real_models.producers." + producer.replace("-", "_")
    # What the producers print must stay out of the table.
    subprocess.run([sys.executable, "-m", module], stdout=sys.stderr, check=True)


def check_exports(checker: Checker, producers: Sequence[str]) -> None:
    heading("export", "against its source", *PROOFS, "against the base")
    for producer in producers:
        exports = sorted(WORK.glob(f"{producer}-*"), key=lambda export: export.stem)
        if not exports:
            checker.surprises.append(f"{producer} has no exports in {WORK}")
        for export in exports:
            check_export(checker, producer, export)


def check_export(checker: Checker, producer: str, export: Path) -> None:
    cut = export.stem.endswith(CUT)
    against_source = report_of("check-conversion", instruct(cut=cut), export)
    against_base = report_of("check-conversion", base(cut=cut), export)
    if against_source["status"] not in ("passed", "incomplete"):
        checker.surprises.append(f"{export} is sound, but {against_source['status']}: {alarms_in(against_source)[:3]}")
    if against_base["status"] not in ("failed", "incomplete"):
        checker.surprises.append(f"{export} is not made from the base model, but {against_base['status']} against it")

    variant = export.stem.removeprefix(f"{producer}-").replace(CUT, f" (first {CUT_LAYERS} layers)")
    counts = [against_source.get("proof", {}).get(proof, "") for proof in PROOFS]
    # The base's norms differ too, and would fail it whatever the codes say.
    by_codes = any(finding["code"] == "other-source" for finding in against_base["findings"])
    verdict_on_base = "other source" if by_codes else against_base["status"]
    row(f"{producer} {variant}", against_source["status"], *counts, verdict_on_base)
