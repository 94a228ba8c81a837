"""GPT-2 and SmolLM2 through llama.cpp: each file must pass, and fail once two of its weights change places.

Prints the error of each GGUF type on trained weights, from which the bounds of `check-conversion` are set.
"""

import shutil
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import gguf
from common import ROOT, heading, row

from real_models.checker import Checker
from real_models.gguf_tools import convert, measure_importance, quantize
from real_models.sources import GPT2, INSTRUCT, download, gpt2_without_masks
from real_models.workspace import WORK

PLAIN_MIXES = ["Q8_0", "Q6_K", "Q5_K_M", "Q5_1", "Q5_0", "Q4_K_M", "Q4_1", "Q4_0", "Q3_K_M", "Q2_K"]
# These are made with an importance matrix, which gives up error in the weights for less in the outputs.
WEIGHTED_MIXES = ["Q5_K_M", "Q4_K_M", "Q4_0", "Q3_K_M", "Q2_K", "IQ4_NL", "IQ4_XS", "IQ3_XXS"]
WEIGHTED_MIXES += ["IQ2_M", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S"]


@dataclass(frozen=True)
class Model:
    name: str
    source: Path
    # The folder that the converter reads.
    convertible: Path
    # The GGUF and source names of the two weights that change places.
    swapped: Mapping[str, str]
    plain_mixes: Sequence[str]
    weighted_mixes: Sequence[str]


def gpt2() -> Model:
    swapped = {f"blk.{layer}.ffn_up.weight": f"h.{layer}.mlp.c_fc.weight" for layer in (5, 6)}
    return Model("gpt2", download(GPT2), gpt2_without_masks(), swapped, PLAIN_MIXES, WEIGHTED_MIXES)


def smollm() -> Model:
    source = download(INSTRUCT)
    swapped = {f"blk.5.ffn_{part}.weight": f"model.layers.5.mlp.{part}_proj.weight" for part in ("gate", "up")}
    # Most of its rows are no multiple of 256 long, so most mixes fall back to the same few types.
    return Model("smollm", source, source, swapped, ["Q8_0", "Q4_K_M", "Q3_K_M", "Q2_K"], ["Q4_K_M", "IQ2_XXS"])


def ggufs_of(model: Model) -> Iterator[Path]:
    whole = {dtype: convert(f"{model.name}-{dtype}.gguf", model.convertible, dtype) for dtype in ("f32", "bf16", "f16")}
    yield from whole.values()
    for mix in model.plain_mixes:
        yield quantize(f"{model.name}-plain-{mix}.gguf", whole["f16"], mix)
    importance = measure_importance(f"{model.name}-importance.gguf", whole["f16"], ROOT / "LICENSE-APACHE")
    for mix in model.weighted_mixes:
        yield quantize(f"{model.name}-weighted-{mix}.gguf", whole["f16"], mix, "--imatrix", importance)


def check_spoiled_copy(checker: Checker, model: Model, converted: Path) -> None:
    spoiled = Path(shutil.copy(converted, WORK / "spoiled.gguf"))
    first, second = (tensor.data for tensor in gguf.GGUFReader(spoiled, "r+").tensors if tensor.name in model.swapped)
    first[...], second[...] = second.copy(), first.copy()
    wrong = dict.fromkeys(model.swapped.values(), "swapped")
    checker.expect("failed", "check-conversion", model.source, spoiled, wrong=wrong)
    spoiled.unlink()


def check(checker: Checker, names: Sequence[str]) -> None:
    errors_by_type: dict[str, list[float]] = defaultdict(list)
    for name in names:
        model = {"gpt2": gpt2, "smollm": smollm}[name]()
        for converted in ggufs_of(model):
            for tensor in checker.expect("passed", "check-conversion", model.source, converted)["tensors"]:
                if tensor.get("other") and "relative_l2" in tensor and tensor["other"]["format"] != "F32":
                    errors_by_type[tensor["other"]["format"]].append(tensor["relative_l2"])
            check_spoiled_copy(checker, model, converted)

    heading("type", "weights", "median error", "largest error")
    for dtype, errors in sorted(errors_by_type.items(), key=lambda item: statistics.median(item[1])):
        row(dtype, len(errors), f"{statistics.median(errors):.3g}", f"{max(errors):.3g}")
