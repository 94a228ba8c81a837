"""Holds each case's right file, and a spoiled copy, against its source."""

import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

import gguf
from common import heading, row
from real_models.checker import Report, alarms_in, report_of

from converter.architectures import listed_architectures
from converter.folders import WORK, right_files
from converter.spoil import spoil

# Of a listed architecture, these have weights that the converter changes or drops by a rule of its own, or a tokenizer
# in a format that is not read. The last are files that hold only a part of their model.
NOT_PROVED = """
    apertus bailing_moe+norm-head chameleon jais kimi_k3 kimi_k3+mxfp4 qwen4_exp_text+ngrams sarvam_moe
    plamo2 plamo3 rwkv6 rwkv7 rwkv7+fla rwkv7+fla-fused
    glm4_moe+mtp qwen3_5+mtp
""".split()


def described(report: Report) -> str:
    alarms = alarms_in(report)
    more = f" (and {len(alarms) - 1} more)" if len(alarms) > 1 else ""
    return f"{report['status']}: {alarms[0]}{more}" if alarms else report["status"]


def check_case(name: str, listed: Collection[str], seed: int) -> list[str]:
    """Prints its row of the table, and returns its surprises."""
    source, files = WORK / name / "source", right_files(WORK / name)
    fields = gguf.GGUFReader(files[0]).fields
    architecture = fields["general.architecture"].contents()
    # An adapter has its base model's architecture, and may be left not checked as a tower may.
    must_pass = architecture in listed and fields["general.type"].contents() == "model" and name not in NOT_PROVED

    peek = report_of("peek", files[0])
    right = report_of("check-conversion", source, files[0])
    with tempfile.TemporaryDirectory(dir=WORK, prefix=".spoiled-") as folder:
        damage = spoil(files, Path(folder), f"{name} {seed}")
        spoiled = report_of("check-conversion", source, Path(folder, files[0].name))
    label = architecture if architecture in listed else f"{architecture} (unlisted)"
    row(name, label, peek["status"], right["status"], len(alarms_in(right)) or "", spoiled["status"])

    surprises = []
    if peek["status"] not in ("passed", "incomplete"):
        surprises.append(f"{name}: peek of the right file is {described(peek)}")
    if right["status"] not in (["passed"] if must_pass else ["passed", "incomplete"]):
        surprises.append(f"{name}: the right file is {described(right)}")
    if spoiled["status"] not in ("failed", "incomplete"):
        surprises.append(f"{name}: with {damage}, it is {described(spoiled)}")
    return surprises


def check_cases(names: Sequence[str], seed: int) -> list[str]:
    listed = listed_architectures()
    heading("case", "architecture", "peek", "right file", "its alarms", "spoiled copy")
    return [surprise for name in names for surprise in check_case(name, listed, seed)]
